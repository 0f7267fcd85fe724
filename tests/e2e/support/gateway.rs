//! A running `headstall serve`.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{Client, Postgres, World, json};

pub struct Gateway {
    pub url: String,
    process: Child,
    stdout: Lines<BufReader<ChildStdout>>,
    log: NamedTempFile,
}

impl World {
    pub fn on(self, database: &Postgres) -> Self {
        self.with(json!({ "storage": { "url": database.url } }))
    }

    pub fn serve(&self) -> Gateway {
        self.serve_with(|command| command)
    }

    pub fn serve_with(&self, change: impl FnOnce(&mut Command) -> &mut Command) -> Gateway {
        Gateway::start(change(&mut self.command(&["serve", "--listen", "0"])))
    }

    /// Adds a tenant, and returns its token.
    pub fn add_tenant(&self, name: &str) -> String {
        self.headstall(&["tenant", "add", name]).succeeded().trim().into()
    }

    pub fn operator_token(&self) -> String {
        self.headstall(&["tenant", "operator-token"]).succeeded().trim().into()
    }
}

impl Gateway {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut process =
            command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let stdout = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut gateway = Self { url: String::new(), process, stdout, log };
        gateway.url = gateway.next_address("listening");
        gateway
    }

    /// The address on the next line that it prints, which must be for this `purpose`.
    pub fn next_address(&mut self, purpose: &str) -> String {
        let line = self.stdout.next().expect("it did not start").unwrap();
        line.strip_prefix(&format!("{purpose} on ")).unwrap().into()
    }

    /// The `/proc` folders of its children, and of theirs.
    pub fn descendants(&self) -> Vec<PathBuf> {
        let (mut family, mut visited) = (vec![self.details()], 0);
        while let Some(parent) = family.get(visited) {
            let threads = parent.join("task").read_dir().into_iter().flatten().flatten();
            let lists =
                threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
            let ids = String::from_iter(lists);
            family.extend(ids.split_whitespace().map(|id| Path::new("/proc").join(id)));
            visited += 1;
        }
        family.split_off(1)
    }

    /// Its folder in `/proc`.
    pub fn details(&self) -> PathBuf {
        format!("/proc/{}", self.process.id()).into()
    }

    pub fn peak_memory_mib(&self) -> u64 {
        let status = fs::read_to_string(self.details().join("status")).unwrap();
        status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            >> 10
    }

    pub fn client(&self, token: &str) -> Client {
        Client::new(&self.url, token)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<i32> {
        self.process.wait().unwrap().code()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

/// As by `kill -9`.
impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

//! A running `headstall serve`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{Client, Postgres, World, json};

pub struct Gateway {
    pub url: String,
    process: Child,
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
        let process = command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let (mut gateway, mut line) = (Self { url: String::new(), process, log }, String::new());
        BufReader::new(gateway.process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        gateway.url = line.trim().strip_prefix("listening on ").expect("it did not start").into();
        gateway
    }

    /// Its folder in `/proc`.
    pub fn details(&self) -> PathBuf {
        format!("/proc/{}", self.process.id()).into()
    }

    pub fn peak_memory_mib(&self) -> u64 {
        let status = std::fs::read_to_string(self.details().join("status")).unwrap();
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
        std::fs::read_to_string(&self.log).unwrap()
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

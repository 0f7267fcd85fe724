//! A `headstall` process, while it runs and after.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::thread::JoinHandle;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::assert_has;

#[derive(Debug)]
pub struct Finished {
    /// Absent if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A tool's result, as the model reads it.
#[derive(Debug)]
pub struct Called {
    pub text: String,
    pub is_error: bool,
}

/// Killed when dropped.
pub struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
    seen: String,
    stderr: Option<JoinHandle<String>>,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Finished {
    pub fn json(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.json().into_iter().filter(|event| event["type"] == kind).collect()
    }

    #[track_caller]
    pub fn result(&self) -> Value {
        let last = self.json().pop().unwrap_or_default();
        assert_eq!(last["type"], "result", "{self:#?}");
        last
    }

    /// Asserts that the turn completed.
    #[track_caller]
    pub fn answer(&self) -> String {
        let result = self.result();
        assert_eq!((self.status, &result["status"]), (Some(0), &"completed".into()), "{result}");
        result["text"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn assert_failed(&self, status: i32, code: &str, says: &[&str]) {
        let result = self.result();
        assert_eq!(
            (self.status, &result["error"]["code"]),
            (Some(status), &code.into()),
            "{result}"
        );
        assert_has(result["error"]["message"].as_str().unwrap(), says);
    }

    /// Asserts that the command succeeded, and returns what it printed.
    #[track_caller]
    pub fn succeeded(&self) -> &str {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout.trim()
    }

    /// Asserts that a command other than `run` failed.
    #[track_caller]
    pub fn assert_refused(&self, status: i32, says: &[&str]) {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        assert_has(&self.stderr, says);
    }

    /// The lines that the plugin with this id has logged.
    pub fn log_of(&self, plugin: &str) -> Vec<&str> {
        let end = format!("\" plugin={plugin}");
        self.stderr
            .lines()
            .filter_map(|line| Some(line.strip_suffix(&end)?.split_once('"')?.1))
            .collect()
    }

    pub fn notices(&self) -> String {
        self.events("notice")
            .iter()
            .map(|notice| format!("{}\n", notice["message"].as_str().unwrap()))
            .collect()
    }

    /// The results of the turn's calls, in the order in which they reached the hooks.
    pub fn calls(&self) -> Vec<Called> {
        self.results_of(self.events("tool_call"))
    }

    /// The calls of a turn that has them all in one reply, in that reply's order. A vendor's
    /// program may start them in any.
    pub fn asked_together(&self) -> Vec<Value> {
        let mut calls = self.events("tool_call");
        // A scripted call's id is `c` and its place in the reply.
        calls.sort_by_key(|call| call["id"].as_str()?.strip_prefix('c')?.parse::<usize>().ok());
        calls
    }

    pub fn results_of(&self, calls: Vec<Value>) -> Vec<Called> {
        let results = self.events("tool_result");
        let result_of = |call: Value| {
            let result = results.iter().find(|result| result["call_id"] == call["id"]).unwrap();
            Called {
                text: result["text"].as_str().unwrap().into(),
                is_error: result["is_error"] == true,
            }
        };
        calls.into_iter().map(result_of).collect()
    }
}

impl Called {
    /// Asserts that the call succeeded.
    #[track_caller]
    pub fn output(&self) -> &str {
        assert!(!self.is_error, "{}", self.text);
        &self.text
    }

    #[track_caller]
    pub fn assert_refused(&self, says: &[&str]) {
        assert!(self.is_error, "the call succeeded: {}", self.text);
        assert_has(&self.text, says);
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let stderr = std::thread::spawn(|| std::io::read_to_string(stderr).unwrap());
        Self { child, stdout: BufReader::new(stdout), seen: String::new(), stderr: Some(stderr) }
    }

    /// Reads up to the next event of this kind.
    #[track_caller]
    pub fn wait_for(&mut self, kind: &str) -> Value {
        self.wait_for_any(&[kind])
    }

    #[track_caller]
    pub fn wait_for_any(&mut self, kinds: &[&str]) -> Value {
        loop {
            let mut line = String::new();
            assert!(
                self.stdout.read_line(&mut line).unwrap() > 0,
                "no {kinds:?} in:\n{}",
                self.seen
            );
            self.seen += &line;
            let event: Value = serde_json::from_str(&line).unwrap();
            if kinds.iter().any(|kind| event["type"] == *kind) {
                return event;
            }
        }
    }

    pub fn interrupt(self) -> Finished {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
        self.finish()
    }

    pub fn kill(mut self) -> Finished {
        self.child.kill().unwrap();
        self.finish()
    }

    pub fn finish(mut self) -> Finished {
        self.stdout.read_to_string(&mut self.seen).unwrap();
        Finished {
            status: self.child.wait().unwrap().code(),
            stdout: std::mem::take(&mut self.seen),
            stderr: self.stderr.take().unwrap().join().unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

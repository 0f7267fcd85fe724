//! A command that an agent has started, as a call of the host's `exec`.

use std::cell::RefCell;
use std::rc::Rc;

use agent_client_protocol_schema::v1::{
    TerminalExitStatus as ExitStatus, TerminalOutputResponse, WaitForTerminalExitResponse,
};
use futures_util::FutureExt;
use futures_util::future::{AbortHandle, LocalBoxFuture, Shared, abortable};
use headstall_sdk::{Result, ToolCall, ToolResult, tools};
use serde_json::{Value, json};

/// Linux's first signals, in the order of their numbers.
const SIGNALS: [&str; 15] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM",
];
/// A shell, and so the jail, reports a signal as its number plus this.
const SIGNAL_BASE: u32 = 128;

#[derive(Clone)]
pub struct Terminal {
    pub id: String,
    /// `None` if it was killed.
    pub ending: Shared<LocalBoxFuture<'static, Option<Result<ToolResult>>>>,
    killer: AbortHandle,
    output_limit: usize,
    /// The command's output when the agent last asked for it.
    seen: Rc<RefCell<String>>,
}

impl Terminal {
    pub fn start(command: &str, output_limit: usize) -> Self {
        let id = format!("terminal-{:016x}", headstall_sdk::random::next_u64());
        let call = ToolCall::fresh("exec", json!({ "command": command, "sessionId": id }));
        let (ending, killer) = abortable(tools::call(call));
        let ending = ending.map(Result::ok).boxed_local().shared();
        Self { id, ending, killer, output_limit, seen: Rc::default() }
    }

    pub fn kill(&self) {
        self.killer.abort();
    }

    pub async fn exit_status(self) -> Value {
        json!(WaitForTerminalExitResponse::new(self.conclusion(&self.ending.clone().await).1))
    }

    pub async fn output(self) -> Result<Value> {
        if self.ending.peek().is_none() {
            self.catch_up().await?;
        }
        let (all, status) = self.ending.peek().map(|ending| self.conclusion(ending)).unzip();
        let all = all.unwrap_or_else(|| self.seen.borrow().clone());
        let start = all.ceil_char_boundary(all.len().saturating_sub(self.output_limit));
        let truncated = start > 0 || all.starts_with("[This is the end of ");
        Ok(json!(TerminalOutputResponse::new(&all[start..], truncated).exit_status(status)))
    }

    /// Fetches the output so far. An agent that may not use `process` gets the output only at the
    /// end.
    async fn catch_up(&self) -> Result<()> {
        let log = json!({ "action": "log", "sessionId": self.id });
        let result = tools::call(ToolCall::fresh("process", log)).await?;
        if !result.is_error {
            self.seen.replace(without_last_line(&result.text()).0.into());
        }
        Ok(())
    }

    /// Its output, and its exit status.
    fn conclusion(&self, ending: &Option<Result<ToolResult>>) -> (String, ExitStatus) {
        let Some(Ok(result)) = ending else {
            return (self.seen.borrow().clone(), ExitStatus::new().signal("SIGKILL"));
        };
        let text = result.text();
        if !result.is_error {
            let output = if text == "(no output)" { String::new() } else { text };
            return (output, ExitStatus::new().exit_code(0));
        }
        let (output, verdict) = without_last_line(&text);
        match failure_status(verdict) {
            Some(status) => (output.into(), status),
            // A limit or a hook stopped it, and the agent should read why.
            None if verdict.starts_with("The command was killed") => {
                (text, ExitStatus::new().signal("SIGKILL"))
            }
            None => (text, ExitStatus::new().exit_code(1)),
        }
    }
}

/// Splits off the command's status, which the host's tools put after the output and an empty line.
fn without_last_line(text: &str) -> (&str, &str) {
    text.rsplit_once("\n\n").unwrap_or(("", text))
}

fn failure_status(verdict: &str) -> Option<ExitStatus> {
    let (kind, number) = verdict.strip_prefix("The command failed with ")?.split_once(": ")?;
    let number: u32 = number.split([' ', '.']).next()?.parse().ok()?;
    let name = |signal: u32| Some(format!("SIG{}", SIGNALS.get(signal.checked_sub(1)? as usize)?));
    Some(match kind {
        "signal" => ExitStatus::new().signal(name(number).unwrap_or(number.to_string())),
        _ => ExitStatus::new()
            .exit_code(number)
            .signal(number.checked_sub(SIGNAL_BASE).and_then(name)),
    })
}

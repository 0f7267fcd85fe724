//! `process`: reads, writes to and stops the commands that `exec` has left in the background.

use std::sync::Arc;
use std::time::Duration;

use headstall_types::{Content, text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::background::{Process, Status};
use super::{MAX_OUTPUT_BYTES, Tool, ToolContext, ToolError};

/// Both are as in OpenClaw.
const MAX_POLL: Duration = Duration::from_secs(30);
const LOG_LINES: usize = 200;

pub struct ProcessTool;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Arguments {
    action: Action,
    /// From exec. Every action but list needs it.
    session_id: Option<String>,
    /// For poll: milliseconds to wait for output or the end, up to 30000.
    timeout: Option<u64>,
    /// For log: the first line, from 0.
    offset: Option<usize>,
    /// For log: how many lines.
    limit: Option<usize>,
    /// For write.
    data: Option<String>,
    /// For write: close stdin afterwards.
    #[serde(default)]
    eof: bool,
    /// For paste.
    text: Option<String>,
    /// For send-keys: text to type before the keys.
    literal: Option<String>,
    /// For send-keys: characters, Enter, Space, Tab, C-d or C-c.
    #[serde(default)]
    keys: Vec<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
enum Action {
    List,
    Poll,
    Log,
    Write,
    SendKeys,
    Submit,
    Paste,
    Kill,
    Clear,
    Remove,
}

/// What a call sends to a command. With no terminal, `C-d` closes its stdin and `C-c` kills it.
#[derive(Default)]
pub struct Input {
    pub text: String,
    closes: bool,
    kills: bool,
}

impl Tool for ProcessTool {
    const NAME: &str = "process";
    const DESCRIPTION: &str = "Manage the commands that exec started with background: true. \
        poll shows new output and any exit code, and log shows earlier output. write, paste, \
        send-keys and submit (a newline) go to its stdin, which is no terminal. kill stops it, \
        clear forgets one that has ended, and remove does both.";
    type Arguments = Arguments;

    async fn call(
        &self,
        given: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let process = given.process(context);
        let in_foreground = || context.processes.shared_output(given.session_id.as_ref()?);
        let answer = match given.action {
            Action::Log if let Some(output) = in_foreground() => {
                with_footer(&output, Status::Running.to_string())
            }
            Action::List => list(&context.processes.list().await?),
            Action::Poll => poll(&*process.await?, given.timeout.unwrap_or_default()).await,
            Action::Log => log(&*process.await?, given.offset, given.limit),
            Action::Write | Action::SendKeys | Action::Submit | Action::Paste => {
                send(&*process.await?, given.input()?).await?
            }
            Action::Kill => kill(&*process.await?).await,
            Action::Clear | Action::Remove => {
                let process = process.await?;
                if matches!(given.action, Action::Clear) && process.is_running() {
                    return Err(ToolError::new("It is still running. Use kill or remove."));
                }
                process.kill().await;
                context.processes.remove(&process.id);
                format!("Removed {}.", process.id)
            }
        };
        Ok(vec![answer.into()])
    }
}

impl Arguments {
    pub async fn process(&self, context: &ToolContext) -> Result<Arc<Process>, ToolError> {
        let id = self.session_id.as_ref().ok_or_else(|| ToolError::new("Give the `sessionId`."))?;
        Ok(context.processes.get(id).await?)
    }

    /// Empty for an action that sends nothing.
    pub fn input(&self) -> Result<Input, ToolError> {
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        let mut input = Input::default();
        match self.action {
            Action::Write => (input.text, input.closes) = (text(&self.data), self.eof),
            Action::Paste => input.text = text(&self.text),
            Action::Submit => input.text.push('\n'),
            Action::SendKeys => {
                input.text = text(&self.literal);
                self.keys.iter().try_for_each(|key| input.press(key))?;
            }
            _ => {}
        }
        Ok(input)
    }
}

impl Input {
    fn press(&mut self, key: &str) -> Result<(), ToolError> {
        match &*key.to_lowercase() {
            "enter" | "return" => self.text.push('\n'),
            "space" => self.text.push(' '),
            "tab" => self.text.push('\t'),
            "c-d" => self.closes = true,
            "c-c" => self.kills = true,
            _ if key.chars().count() == 1 => self.text += key,
            _ => {
                return Err(ToolError::new(format!(
                    "The command has no terminal, and so no key `{}`. Use write.",
                    text::clip(key, 100)
                )));
            }
        }
        Ok(())
    }
}

fn list(processes: &[Arc<Process>]) -> String {
    if processes.is_empty() {
        return "There are no background commands.".into();
    }
    let line = |one: &Arc<Process>| format!("{}  {}  {}\n", one.id, one.status(), one.name);
    processes.iter().map(line).collect()
}

async fn poll(process: &Process, wait_ms: u64) -> String {
    let timeout = Duration::from_millis(wait_ms).min(MAX_POLL);
    let _ = tokio::time::timeout(timeout, process.wait_for_news()).await;
    // Read the status first, so that a command that is reported as ended has no output still to
    // come.
    let status = process.status();
    match process.output().take_unread(MAX_OUTPUT_BYTES) {
        (news, 0) => with_footer(&news, status.to_string()),
        (news, skipped) => with_footer(
            &news,
            format!("{status} {skipped} bytes before this are skipped; see log."),
        ),
    }
}

fn log(process: &Process, offset: Option<usize>, limit: Option<usize>) -> String {
    let (mut footer, output) = (process.status().to_string(), process.output());
    let (kept, dropped) = output.kept();
    let lines = Vec::from_iter(kept.split_inclusive('\n'));
    let start = offset.unwrap_or(lines.len().saturating_sub(limit.unwrap_or(LOG_LINES)));
    let wanted =
        String::from_iter(lines.iter().copied().skip(start).take(limit.unwrap_or(usize::MAX)));
    let page = &wanted[..wanted.floor_char_boundary(MAX_OUTPUT_BYTES)];
    if page.len() < kept.len() {
        let (count, total) = (page.lines().count(), lines.len());
        footer += &format!(" These are {count} of {total} lines, from offset {start}.");
    }
    if dropped > 0 {
        footer += &format!(" Its first {dropped} bytes are no longer kept.");
    }
    with_footer(page, footer)
}

async fn send(process: &Process, input: Input) -> Result<String, ToolError> {
    if input.kills {
        return Ok(kill(process).await);
    }
    if input.text.is_empty() && !input.closes {
        return Err(ToolError::new("There is nothing to send. Use write, with `data`."));
    }
    process.write(&input.text, input.closes)?;
    let closed = if input.closes { ", and closed its stdin" } else { "" };
    Ok(format!("Wrote {} bytes to {}{closed}.", input.text.len(), process.id))
}

async fn kill(process: &Process) -> String {
    process.kill().await;
    process.status().to_string()
}

/// The output is left exact, for a harness that passes it on.
fn with_footer(output: &str, footer: String) -> String {
    if output.is_empty() { footer } else { format!("{output}\n\n{footer}") }
}

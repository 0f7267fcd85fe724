//! The files and terminals that an agent asks its client for, as calls of the host's tools.

use std::collections::BTreeMap;
use std::path::Path;

use agent_client_protocol_schema::v1::{self as acp, ErrorCode};
use backend::calls::within;
use backend::{Watch, text};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, ready};
use headstall_sdk::{Result, ToolCall, ToolResult, tools};
use serde_json::{Value, from_value, json};

use crate::terminal::Terminal;

/// The inner error is for the agent: its code and its message.
pub type Answer = LocalBoxFuture<'static, Result<Result<Value, (ErrorCode, String)>>>;

pub struct Services<'a> {
    workspace: &'a str,
    terminals: BTreeMap<String, Terminal>,
}

impl<'a> Services<'a> {
    pub fn new(workspace: &'a str) -> Self {
        Self { workspace, terminals: BTreeMap::new() }
    }

    /// Answers a file or terminal request. `None` for any other method.
    pub fn answer(&mut self, method: &str, params: Value, watch: &mut Watch) -> Option<Answer> {
        let answer = match method {
            "fs/read_text_file" => from_value(params).map(|request| self.read(request)),
            "fs/write_text_file" => from_value(params).map(|request| self.write(request)),
            "terminal/create" => from_value(params).map(|request| self.start(&request, watch)),
            _ => {
                return self
                    .control(method.strip_prefix("terminal/")?, text(&params["terminalId"]));
            }
        };
        Some(
            answer.unwrap_or_else(|cause| {
                at_once(Err((ErrorCode::InvalidParams, cause.to_string())))
            }),
        )
    }

    /// Stops the commands that are still running.
    pub fn end(&mut self) {
        self.terminals.clear();
    }

    fn read(
        &self,
        acp::ReadTextFileRequest { path, line, limit, .. }: acp::ReadTextFileRequest,
    ) -> Answer {
        let skipped = line.unwrap_or(1).saturating_sub(1) as usize;
        let wanted = limit.map_or(usize::MAX, |count| count as usize);
        call("read", json!({ "path": self.relative(&path), "whole": true }), move |whole| {
            let lines = whole.split_inclusive('\n').skip(skipped).take(wanted);
            json!(acp::ReadTextFileResponse::new(String::from_iter(lines)))
        })
    }

    fn write(
        &self,
        acp::WriteTextFileRequest { path, content, .. }: acp::WriteTextFileRequest,
    ) -> Answer {
        let arguments = json!({ "path": self.relative(&path), "content": content });
        call("write", arguments, |_| json!(acp::WriteTextFileResponse::new()))
    }

    fn start(&mut self, request: &acp::CreateTerminalRequest, watch: &mut Watch) -> Answer {
        let output_limit = request.output_byte_limit.and_then(|limit| limit.try_into().ok());
        let terminal = Terminal::start(&self.command(request), output_limit.unwrap_or(usize::MAX));
        watch.start(terminal.ending.clone().map(|ending| ending.transpose().map(drop)));
        let id = terminal.id.clone();
        self.terminals.insert(id.clone(), terminal);
        at_once(Ok(json!(acp::CreateTerminalResponse::new(id))))
    }

    fn control(&mut self, verb: &str, id: &str) -> Option<Answer> {
        let Some(terminal) = self.terminals.get(id).cloned() else {
            let why = "there is no such terminal in this turn".into();
            return Some(at_once(Err((ErrorCode::ResourceNotFound, why))));
        };
        Some(match verb {
            "output" => terminal.output().map(|output| output.map(Ok)).boxed_local(),
            "wait_for_exit" => terminal.exit_status().map(|status| Ok(Ok(status))).boxed_local(),
            "kill" | "release" => {
                terminal.kill();
                self.terminals.retain(|other, _| verb == "kill" || other != id);
                at_once(Ok(json!({})))
            }
            _ => return None,
        })
    }

    /// With no `args`, agents give a whole shell line as the `command`.
    fn command(&self, request: &acp::CreateTerminalRequest) -> String {
        let folder = request.cwd.as_ref().map(|folder| self.relative(folder));
        let folder = folder.filter(|folder| !folder.is_empty());
        let change = folder.map(|folder| format!("cd {} || exit; ", quoted(&folder)));
        let variables = request.env.iter().map(|acp::EnvVariable { name, value, .. }| {
            format!("export {}; ", quoted(&format!("{name}={value}")))
        });
        let line = match &request.args[..] {
            [] => request.command.clone(),
            arguments => {
                shell_line([&request.command].into_iter().chain(arguments).map(String::as_str))
            }
        };
        change.into_iter().chain(variables).chain([line]).collect()
    }

    fn relative(&self, path: &Path) -> String {
        within(self.workspace, &path.to_string_lossy()).to_string_lossy().into()
    }
}

fn at_once(outcome: Result<Value, (ErrorCode, String)>) -> Answer {
    ready(Ok(outcome)).boxed_local()
}

fn call(tool: &str, arguments: Value, shape: impl FnOnce(String) -> Value + 'static) -> Answer {
    let answer = |result: ToolResult| match result.text() {
        text if !result.is_error => Ok(shape(text)),
        // This code tells agents that they may create the file. The errors are ENOENT and ENOTDIR.
        why if why.contains("(os error 2).") || why.contains("(os error 20).") => {
            Err((ErrorCode::ResourceNotFound, why))
        }
        why => Err((ErrorCode::InternalError, why)),
    };
    tools::call(ToolCall::fresh(tool, arguments)).map(|result| result.map(answer)).boxed_local()
}

/// Quotes and joins `words` into a shell line.
pub fn shell_line<'a>(words: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(words.map(quoted)).join(" ")
}

/// A plain word stays as it is, so that rules match it.
fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:,+@".contains(&byte));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

//! The files and terminals that an agent asks its client for, as calls of the host's tools.

use std::collections::BTreeMap;

use backend::calls::within;
use backend::{Watch, items, text};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, ready};
use headstall_sdk::{Result, ToolCall, ToolResult, tools};
use serde_json::{Value, json};

use crate::terminal::Terminal;

const INTERNAL_ERROR: i32 = -32603;
const RESOURCE_NOT_FOUND: i32 = -32002;

/// The inner error is for the agent: its code and its message.
pub type Answer = LocalBoxFuture<'static, Result<Result<Value, (i32, String)>>>;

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
        let path = within(self.workspace, text(&params["path"]));
        let result = match method {
            "fs/read_text_file" => {
                let count =
                    |key| params[key].as_u64().and_then(|count| usize::try_from(count).ok());
                let (skipped, wanted) = (
                    count("line").unwrap_or(1).saturating_sub(1),
                    count("limit").unwrap_or(usize::MAX),
                );
                return Some(call(
                    "read",
                    json!({ "path": path, "whole": true }),
                    move |whole| json!({ "content": String::from_iter(whole.split_inclusive('\n').skip(skipped).take(wanted)) }),
                ));
            }
            "fs/write_text_file" => {
                return Some(call(
                    "write",
                    json!({ "path": path, "content": params["content"] }),
                    |_| json!({}),
                ));
            }
            "terminal/create" => Ok(self.start(&params, watch)),
            _ => match (
                method.strip_prefix("terminal/")?,
                self.terminals.get(text(&params["terminalId"])),
            ) {
                (_, None) => {
                    Err((RESOURCE_NOT_FOUND, "there is no such terminal in this turn".into()))
                }
                ("output", Some(terminal)) => {
                    return Some(
                        terminal.clone().output().map(|output| output.map(Ok)).boxed_local(),
                    );
                }
                ("wait_for_exit", Some(terminal)) => {
                    return Some(
                        terminal.clone().exit_status().map(|status| Ok(Ok(status))).boxed_local(),
                    );
                }
                (verb @ ("kill" | "release"), Some(terminal)) => {
                    terminal.kill();
                    self.terminals.retain(|id, _| verb == "kill" || params["terminalId"] != **id);
                    Ok(json!({}))
                }
                _ => return None,
            },
        };
        Some(ready(Ok(result)).boxed_local())
    }

    /// Stops the commands that are still running.
    pub fn end(&mut self) {
        self.terminals.clear();
    }

    fn start(&mut self, params: &Value, watch: &mut Watch) -> Value {
        let output_limit = params["outputByteLimit"]
            .as_u64()
            .and_then(|limit| limit.try_into().ok())
            .unwrap_or(usize::MAX);
        let terminal = Terminal::start(&self.command(params), output_limit);
        watch.start(terminal.ending.clone().map(|ending| ending.transpose().map(drop)));
        let id = terminal.id.clone();
        self.terminals.insert(id.clone(), terminal);
        json!({ "terminalId": id })
    }

    /// With no `args`, agents give a whole shell line as the `command`.
    fn command(&self, params: &Value) -> String {
        let folder = within(self.workspace, text(&params["cwd"])).to_string_lossy();
        let change = (!folder.is_empty()).then(|| format!("cd {} || exit; ", quoted(&folder)));
        let variables = items(&params["env"]).iter().map(|one| {
            format!(
                "export {}; ",
                quoted(&format!("{}={}", text(&one["name"]), text(&one["value"])))
            )
        });
        let line = match items(&params["args"]) {
            [] => text(&params["command"]).into(),
            arguments => format!("{} {}", quoted(text(&params["command"])), shell_line(arguments)),
        };
        change.into_iter().chain(variables).chain([line]).collect()
    }
}

fn call(tool: &str, arguments: Value, shape: impl FnOnce(String) -> Value + 'static) -> Answer {
    let answer = |result: ToolResult| match result.text() {
        text if !result.is_error => Ok(shape(text)),
        // This code tells agents that they may create the file. The errors are ENOENT and ENOTDIR.
        why if why.contains("(os error 2).") || why.contains("(os error 20).") => {
            Err((RESOURCE_NOT_FOUND, why))
        }
        why => Err((INTERNAL_ERROR, why)),
    };
    tools::call(ToolCall::fresh(tool, arguments)).map(|result| result.map(answer)).boxed_local()
}

/// Quotes and joins `words` into a shell line.
pub fn shell_line(words: &[Value]) -> String {
    Vec::from_iter(words.iter().map(|word| quoted(text(word)))).join(" ")
}

/// A plain word stays as it is, so that rules match it.
fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:,+@".contains(&byte));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

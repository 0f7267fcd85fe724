//! Converts between Codex's tool calls and the form that hooks see.

use std::path::Path;

use backend::calls::{call, is_confined, within};
use backend::{text, text_of};
use headstall_sdk::ToolCall;
use serde_json::{Value, json};

use super::patch;

/// One of Codex's hook events about a tool.
pub struct ToolEvent<'a> {
    pub event: &'a Value,
    pub workspace: &'a str,
}

impl ToolEvent<'_> {
    pub fn call(&self) -> ToolCall {
        let input = &self.event["tool_input"];
        let (name, mut arguments) = match text(&self.event["tool_name"]) {
            "Bash" => ("exec", json!({ "command": input["command"] })),
            "apply_patch" => ("apply_patch", json!({ "input": input["command"] })),
            "view_image" => ("read", input.clone()),
            "request_user_input" => ("ask_user", input.clone()),
            name if input.is_object() => (name, input.clone()),
            name => (name, json!({ "input": input })),
        };
        if matches!(name, "exec" | "apply_patch") && self.folder() != Path::new("") {
            arguments["workdir"] = json!(self.folder());
        }
        call(name, &arguments)
    }

    pub fn effects(&self, call: &ToolCall) -> Vec<ToolCall> {
        let arguments: Value = call.parse().unwrap_or_default();
        let patch = if call.name == "apply_patch" { text(&arguments["input"]) } else { "" };
        let effects =
            patch::effects(patch, self.folder()).into_iter().map(|(name, mut arguments)| {
                arguments["path"] = json!(within(self.workspace, text(&arguments["path"])));
                ToolCall::new(&call.id, name, arguments.to_string())
            });
        effects.collect()
    }

    /// The hook response that lets `call` run, with any change that a hook has made to the `asked`
    /// arguments.
    pub fn answer(&self, asked: &Value, call: &ToolCall) -> Result<Value, &'static str> {
        let given: Value = call.parse().unwrap_or_default();
        let command = |key| {
            let fits = given[key].is_string() && given["workdir"] == asked["workdir"];
            fits.then(|| json!({ "command": given[key] }))
        };
        let input = match text(&self.event["tool_name"]) {
            _ if given == *asked => return Ok(json!({})),
            "Bash" => command("command"),
            "apply_patch" => command("input"),
            _ => Some(given.clone()),
        };
        let input = input.ok_or("A hook rewrote the call in a way that Codex cannot follow.")?;
        let output = json!({ "hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": input });
        Ok(json!({ "hookSpecificOutput": output }))
    }

    fn folder(&self) -> &Path {
        within(self.workspace, text(&self.event["cwd"]))
    }
}

/// Restricts Codex's file tools to paths that hooks and Codex read the same way, and keeps patches
/// away from Codex's own files.
pub fn check_paths(call: &ToolCall, effects: &[ToolCall]) -> Result<(), &'static str> {
    effects.iter().chain([call].into_iter().filter(|call| call.name == "read")).try_for_each(
        |one| {
            let arguments: Value = one.parse().unwrap_or_default();
            let path = text(&arguments["path"]);
            // Codex drops tabs and line breaks from a path after the hooks have seen it.
            if path.contains(char::is_control) {
                return Err("A path may not hold a tab or another control character.");
            }
            match is_confined(path, &["/tmp"]) || one.name == "read" {
                true => Ok(()),
                false => Err("A patch may change only the workspace and /tmp."),
            }
        },
    )
}

/// The call that an item stands for, if it is one of Codex's own.
pub fn call_of_item(item: &Value) -> Option<ToolCall> {
    Some(match text(&item["type"]) {
        "commandExecution" => call("exec", &json!({ "command": item["command"] })),
        "fileChange" => call("apply_patch", &json!({ "changes": item["changes"] })),
        "mcpToolCall" => {
            let name = format!("mcp__{}__{}", text(&item["server"]), text(&item["tool"]));
            call(&name, &item["arguments"].as_object().cloned().unwrap_or_default().into())
        }
        "webSearch" => call("web_search", &json!({ "query": item["query"] })),
        _ => return None,
    })
}

/// The text of a completed item's result, and whether it failed.
pub fn outcome_of_item(item: &Value) -> (String, bool) {
    let status = text(&item["status"]);
    let said = [&item["aggregatedOutput"], &item["error"]["message"], &item["result"]].map(text_of);
    let said = said.into_iter().find(|said| !said.is_empty());
    (
        said.unwrap_or_else(|| format!("({})", item["status"].as_str().unwrap_or("completed"))),
        matches!(status, "failed" | "declined"),
    )
}

//! Between Codex's names for its tools, and those that hooks know.

use std::path::{Component, Path};

use headstall_sdk::ToolCall;
use serde_json::{Value, json};

use super::patch;
use crate::{items, text};

const MAX_NAME_CHARACTERS: usize = 64;

/// One of Codex's hook events about a tool.
pub struct ToolEvent<'a> {
    pub event: &'a Value,
    pub workspace: &'a str,
}

impl ToolEvent<'_> {
    pub fn call(&self, id: String) -> ToolCall {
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
        call(id, name, &arguments)
    }

    pub fn effects(&self, call: &ToolCall) -> Vec<ToolCall> {
        let arguments: Value = call.parse().unwrap_or_default();
        let patch = if call.name == "apply_patch" { text(&arguments["input"]) } else { "" };
        let effects =
            patch::effects(patch, self.folder()).into_iter().map(|(name, mut arguments)| {
                arguments["path"] = json!(self.within(text(&arguments["path"])));
                ToolCall::new(&call.id, name, arguments.to_string())
            });
        effects.collect()
    }

    /// What lets `call` run, with any change that a hook has made to the `asked` arguments.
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
        self.within(text(&self.event["cwd"]))
    }

    fn within<'p>(&self, path: &'p str) -> &'p Path {
        Path::new(path).strip_prefix(self.workspace).unwrap_or(Path::new(path))
    }
}

/// Holds Codex's file tools to paths that hooks read as Codex does, and away from its own files.
pub fn check_paths(call: &ToolCall, effects: &[ToolCall]) -> Result<(), &'static str> {
    effects.iter().chain([call].into_iter().filter(|call| call.name == "read")).try_for_each(
        |one| {
            let arguments: Value = one.parse().unwrap_or_default();
            let path = text(&arguments["path"]);
            // Codex drops tabs and line breaks from a path, once the hooks have seen it.
            if path.contains(char::is_control) {
                return Err("A path may not hold a tab or another control character.");
            }
            let mut steps = Path::new(path.strip_prefix("/tmp/").unwrap_or(path)).components();
            let depth = steps.try_fold(0_usize, |depth, step| match step {
                Component::Normal(_) => Some(depth + 1),
                Component::CurDir => Some(depth),
                Component::ParentDir => depth.checked_sub(1),
                Component::RootDir | Component::Prefix(_) => None,
            });
            match depth.is_some() || one.name == "read" {
                true => Ok(()),
                false => Err("A patch may change only the workspace and /tmp."),
            }
        },
    )
}

/// The call that an item stands for, if it is one of Codex's own.
pub fn call_of_item(id: String, item: &Value) -> Option<ToolCall> {
    Some(match text(&item["type"]) {
        "commandExecution" => call(id, "exec", &json!({ "command": item["command"] })),
        "fileChange" => call(id, "apply_patch", &json!({ "changes": item["changes"] })),
        "mcpToolCall" => {
            let name = format!("mcp__{}__{}", text(&item["server"]), text(&item["tool"]));
            call(id, &name, &item["arguments"].as_object().cloned().unwrap_or_default().into())
        }
        "webSearch" => call(id, "web_search", &json!({ "query": item["query"] })),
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

/// What a model would read in a tool's response, without any image's data.
pub fn text_of(response: &Value) -> String {
    match (response, &response["content"]) {
        (Value::Null, _) => String::new(),
        (Value::String(text), _) => text.clone(),
        (Value::Array(_), _) | (_, Value::Array(_)) => {
            let blocks = items(response).iter().chain(items(&response["content"]));
            let texts = blocks.map(|block| block["text"].as_str().unwrap_or("(not text)"));
            texts.collect::<Vec<_>>().join("\n")
        }
        _ if response.get("image_url").is_some() => "(an image)".into(),
        _ => response.to_string(),
    }
}

pub fn call(id: String, name: &str, arguments: &Value) -> ToolCall {
    let plain =
        |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    ToolCall::new(
        id,
        String::from_iter(name.chars().map(plain).take(MAX_NAME_CHARACTERS)),
        arguments.to_string(),
    )
}

//! Between Codex's names for its tools, and those that hooks know.

use std::path::Path;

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

    /// The `tool_input` for arguments that a hook has rewritten, if Codex can take them.
    pub fn input_for(&self, asked: &Value, rewritten: Value) -> Option<Value> {
        let command = match text(&self.event["tool_name"]) {
            "Bash" => &rewritten["command"],
            "apply_patch" => &rewritten["input"],
            _ => return Some(rewritten),
        };
        (command.is_string() && rewritten["workdir"] == asked["workdir"])
            .then(|| json!({ "command": command }))
    }

    fn folder(&self) -> &Path {
        self.within(text(&self.event["cwd"]))
    }

    fn within<'p>(&self, path: &'p str) -> &'p Path {
        Path::new(path).strip_prefix(self.workspace).unwrap_or(Path::new(path))
    }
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

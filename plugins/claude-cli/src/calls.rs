//! Claude Code's own tool calls, under the names that hooks know.

use std::path::Path;

use backend::calls::{self, Open, is_confined, refuse, verdict, within};
use backend::{items, mcp, text};
use headstall_sdk::native::{self, Consent};
use headstall_sdk::program::ChildInfo;
use headstall_sdk::{Result, ToolCall};
use serde_json::{Value, json};

/// One of Claude Code's tools, and the host's equivalent.
pub struct ToolMapping {
    pub native: &'static str,
    pub host: &'static str,
}

/// The only native tools that Claude Code is given. Its others would run turns outside the host's
/// control, or need a network.
pub const TOOL_MAPPINGS: [ToolMapping; 4] = [
    ToolMapping { native: "Bash", host: "exec" },
    ToolMapping { native: "Read", host: "read" },
    ToolMapping { native: "Write", host: "write" },
    ToolMapping { native: "Edit", host: "edit" },
];

pub struct Calls<'a> {
    pub child: &'a ChildInfo,
    pub open: Open,
}

impl Calls<'_> {
    /// Answers `PreToolUse`.
    pub async fn before(&self, event: &Value) -> Result<Value> {
        // The host runs the hooks for its own tools.
        let is_hosts = event["mcp_server"] == json!({ "name": mcp::NAME, "source": "sdk" });
        let admitted = if is_hosts {
            Ok(event["tool_input"].clone())
        } else {
            verdict(self.admit(event).await)?
        };
        let mut output = match admitted {
            Ok(input) => json!({ "permissionDecision": "allow", "updatedInput": input }),
            Err(reason) => {
                json!({ "permissionDecision": "deny", "permissionDecisionReason": reason })
            }
        };
        output["hookEventName"] = "PreToolUse".into();
        Ok(json!({ "hookSpecificOutput": output }))
    }

    /// Answers `can_use_tool`, which follows the hook for a call that Claude Code considers risky.
    pub async fn permit(&self, request: &Value) -> Result<Value> {
        let why = request["decision_reason"]
            .as_str()
            .unwrap_or("this needs approval under Claude Code's own policy");
        let consent = match self.open.get(text(&request["tool_use_id"])) {
            Some(call) => native::approve(call, why.into()).await?,
            None => Consent::Refused,
        };
        Ok(match consent {
            Consent::Given => json!({ "behavior": "allow", "updatedInput": request["input"] }),
            _ => {
                json!({ "behavior": "deny", "message": "It needs approval, which was not given." })
            }
        })
    }

    /// Takes the results from a message that the model is about to read.
    pub async fn after(&self, message: &Value) -> Result<()> {
        for block in items(&message["content"]) {
            if let Some(call) = self.open.take(text(&block["tool_use_id"])) {
                calls::finish(call, backend::text_of(&block["content"]), block["is_error"] == true)
                    .await?;
            }
        }
        Ok(())
    }

    /// Runs the hooks on a call, and returns the input to run it with.
    async fn admit(&self, event: &Value) -> Result<Value> {
        let (tool, input) = (text(&event["tool_name"]), &event["tool_input"]);
        let mut call = self.shown(tool, input);
        call.arguments = native::screen(call.clone()).await?;
        let input = match native::standing_of(&call.name)?.is_filtered {
            true => {
                Err("A hook must see this tool's result first, which Claude Code cannot wait for.")
            }
            false => self.followed(tool, input, call.parse()?),
        };
        let input = match input {
            Ok(input) => input,
            Err(reason) => return Err(refuse(call, reason).await),
        };
        native::admit(call.id.clone(), Vec::new(), None).await?;
        self.open.add(text(&event["tool_use_id"]), call);
        Ok(input)
    }

    fn shown(&self, tool: &str, input: &Value) -> ToolCall {
        let path = within(&self.child.workspace, text(&input["file_path"]));
        let mut arguments = match tool {
            "Bash" => json!({ "command": input["command"] }),
            "Read" => json!({ "path": path }),
            "Write" => json!({ "path": path, "content": input["content"] }),
            "Edit" => {
                json!({ "path": path, "edits": [{ "oldText": input["old_string"], "newText": input["new_string"] }] })
            }
            _ => input.as_object().cloned().unwrap_or_default().into(),
        };
        if tool == "Edit" && input["replace_all"] == true {
            arguments["edits"][0]["replaceAll"] = true.into();
        }
        calls::call(
            TOOL_MAPPINGS
                .iter()
                .find(|mapping| mapping.native == tool)
                .map_or(tool, |mapping| mapping.host),
            &arguments,
        )
    }

    /// Updates `input` to match the arguments that the hooks have `passed`.
    fn followed(&self, tool: &str, input: &Value, passed: Value) -> Result<Value, &'static str> {
        let changes = match (tool, items(&passed["edits"])) {
            ("Bash", _) => vec![("command", passed["command"].clone())],
            ("Read", _) => vec![("file_path", self.path_to_read(&passed)?)],
            ("Write", _) => vec![
                ("file_path", self.path(&passed, &["/tmp"])?),
                ("content", passed["content"].clone()),
            ],
            ("Edit", [edit]) => vec![
                ("file_path", self.path(&passed, &["/tmp"])?),
                ("old_string", edit["oldText"].clone()),
                ("new_string", edit["newText"].clone()),
            ],
            ("Edit", _) => Vec::new(),
            _ => return Ok(passed),
        };
        if changes.is_empty() || !changes.iter().all(|(_, value)| value.is_string()) {
            return Err("A hook rewrote the call in a way that Claude Code cannot follow.");
        }
        let mut input = input.as_object().cloned().unwrap_or_default();
        if let Some(everywhere) = input.get_mut("replace_all") {
            *everywhere = (passed["edits"][0]["replaceAll"] == true).into();
        }
        input.extend(changes.into_iter().map(|(key, value)| (key.into(), value)));
        Ok(input.into())
    }

    /// Like `path`, but reading may also reach Claude Code's home and the folders of the user's
    /// skills.
    fn path_to_read(&self, passed: &Value) -> Result<Value, &'static str> {
        let extra = self.child.extra.as_deref().and_then(|extra| serde_json::from_str(extra).ok());
        let extra: Value = extra.unwrap_or_default();
        let skills = items(&extra["readableFolders"]).iter().filter_map(Value::as_str);
        self.path(passed, &Vec::from_iter(skills.chain(["/tmp", &self.child.home])))
    }

    /// The absolute path, so that Claude Code has nothing to expand after the hooks have seen it.
    fn path(&self, passed: &Value, folders: &[&str]) -> Result<Value, &'static str> {
        let path = within(&self.child.workspace, text(&passed["path"])).to_string_lossy();
        if path != path.trim() || path.contains(char::is_control) {
            return Err("A path may not end in a space, or hold a control character.");
        }
        match is_confined(&path, folders) {
            true => Ok(json!(Path::new(&self.child.workspace).join(&*path))),
            false => Err("This tool reaches only the workspace and /tmp."),
        }
    }
}

//! Background commands, for a backend that has a shell of its own.

use headstall_sdk::ToolSpec;
use serde_json::json;

/// Describes the host's `exec` as being only for what the backend's shell cannot do. False if the
/// turn has no background commands.
pub fn narrow_exec(tools: &mut [ToolSpec]) -> bool {
    let has_process = tools.iter().any(|tool| tool.name == "process");
    let Some(exec) = tools.iter_mut().find(|tool| has_process && tool.name == "exec") else {
        return false;
    };
    exec.description = "Start a command that must keep running after this turn, such as a dev \
        server. Your own shell reaches it on localhost, and the process tool reads and stops it. \
        Use your own shell for every other command."
        .into();
    let properties = json!({
        "command": { "type": "string", "description": "The command, for bash." },
        "background": { "type": "boolean", "description": "Must be true." },
    });
    let required = ["command", "background"];
    exec.parameters =
        json!({ "type": "object", "properties": properties, "required": required }).to_string();
    true
}

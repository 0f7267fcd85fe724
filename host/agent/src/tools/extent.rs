//! What a tool call may change in the workspace, and so what must be recorded for `/undo`.

use std::path::PathBuf;

use headstall_types::ToolCall;
use serde_json::Value;

/// The host's and the backends' tools that change no file. A generated image is kept, as an upload is.
const READ_ONLY: [&str; 28] = [
    "agents_list",
    "ask_user",
    "cron",
    "find",
    "grep",
    "heartbeat_respond",
    "image_generate",
    "ls",
    "memory_get",
    "memory_search",
    "message",
    "music_generate",
    "pdf",
    "read",
    "request_permissions",
    "session_status",
    "sessions_history",
    "sessions_list",
    "sessions_send",
    "sessions_spawn",
    "sessions_yield",
    "subagents",
    "tool_search",
    "tts",
    "update_plan",
    "video_generate",
    "web_fetch",
    "web_search",
];

/// What a call may change.
pub enum Extent {
    File(PathBuf),
    Workspace,
    /// The call starts or drives something that keeps running after it.
    WorkspaceUntilTurnEnds,
}

impl Extent {
    /// For one of the host's own tools, or a backend's.
    pub fn of(call: &ToolCall) -> Option<Self> {
        let arguments = || serde_json::from_str::<Value>(&call.arguments).unwrap_or_default();
        Some(match &*call.name {
            name if READ_ONLY.contains(&name) => return None,
            "write" | "edit" if let Some(path) = arguments()["path"].as_str() => {
                Self::File(path.into())
            }
            "exec" if arguments()["background"] == true => Self::WorkspaceUntilTurnEnds,
            "process" if arguments()["action"] == "list" => return None,
            "process" => Self::WorkspaceUntilTurnEnds,
            _ => Self::Workspace,
        })
    }
}

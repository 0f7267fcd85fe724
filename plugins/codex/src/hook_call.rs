//! One run of a Codex hook, as the relay delivers it: a command's stdin, or a call to an MCP server.

use backend::mcp;
use headstall_sdk::program::RelayedCall;
use serde_json::{Value, json};

/// The tool that hooks call. The server does not list it, so no model can call it.
pub const TOOL: &str = "hook";

/// Dropping it unanswered fails the hook.
pub struct HookCall {
    call: RelayedCall,
    /// The id of the MCP request, until that is answered.
    request: Option<Value>,
}

impl HookCall {
    /// The call and its event. Any other message to the MCP server is answered here.
    pub fn read(call: RelayedCall) -> Option<(Self, Value)> {
        let mut message: Value = serde_json::from_str(&call.input()).unwrap_or_default();
        if message.get("jsonrpc").is_none() {
            return Some((Self { call, request: None }, message));
        }
        if message["method"] == "tools/call" && message["params"]["name"] == TOOL {
            let request = Some(message["id"].take());
            return Some((Self { call, request }, message["params"]["arguments"].take()));
        }
        let answer = mcp::answer_without_tools(&message);
        call.answer(&answer.map(|answer| answer.to_string()).unwrap_or_default());
        None
    }

    pub fn answer(mut self, output: Value) {
        let output = match self.request.take() {
            Some(id) => {
                let content = json!([{ "type": "text", "text": output.to_string() }]);
                mcp::response(&id, Ok(json!({ "content": content })))
            }
            None => output,
        };
        self.call.answer(&output.to_string());
    }
}

impl Drop for HookCall {
    fn drop(&mut self) {
        // Unlike a command, the server would stay silent, and Codex would wait.
        if let Some(id) = &self.request {
            let failure = mcp::response(id, Err((-32603, "Headstall did not decide")));
            self.call.answer(&failure.to_string());
        }
    }
}

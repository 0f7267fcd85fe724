//! The host's tools, as an MCP server.

use headstall_sdk::native::{self, Consent};
use headstall_sdk::{Part, Result, ToolCall, ToolSpec, tools};
use serde_json::{Value, json};

use crate::{background, base64, text};

pub const NAME: &str = "headstall";
/// The supported protocol versions. Their differences do not affect a server that has only tools.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub struct Server {
    tools: Vec<ToolSpec>,
    pub asks_before_commands: bool,
}

impl Server {
    /// Serves the host's tools except those in `own`, which the backend has itself. `exec` is kept
    /// for background commands.
    pub fn new(own: &[&str]) -> Result<Self> {
        let mut tools = tools::list()?;
        let keeps_exec = own.contains(&"exec") && background::narrow_exec(&mut tools);
        tools.retain(|tool| !own.contains(&&*tool.name) || keeps_exec && tool.name == "exec");
        Ok(Self { tools, asks_before_commands: false })
    }

    pub fn has(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }

    /// A hash of the tool list. A client asks for the list once, so it must be restarted when this
    /// changes.
    pub fn fingerprint(&self) -> u64 {
        let specs = self.tools.iter().map(|tool| [&tool.name, &tool.description, &tool.parameters]);
        crate::fingerprint(&Vec::from_iter(specs))
    }

    /// The response to a request, or `None` for any other message.
    pub async fn answer(&self, message: &Value) -> Result<Option<Value>> {
        let params = &message["params"];
        let outcome = match text(&message["method"]) {
            _ if message["id"].is_null() => return Ok(None),
            "tools/list" => {
                Ok(json!({ "tools": self.tools.iter().map(describe).collect::<Result<Value>>()? }))
            }
            "tools/call" if self.has(text(&params["name"])) => Ok(self.call(params).await?),
            _ => return Ok(answer_without_tools(message)),
        };
        Ok(Some(response(&message["id"], outcome)))
    }

    async fn call(&self, params: &Value) -> Result<Value> {
        let arguments = params["arguments"].as_object().cloned().unwrap_or_default();
        let call = ToolCall::fresh(text(&params["name"]), Value::from(arguments));
        let sends_input = call.name == "process"
            && matches!(text(&params["arguments"]["action"]), "write" | "paste" | "send-keys");
        if self.asks_before_commands
            && (call.name == "exec" || sends_input)
            && native::approve(call.clone(), "the agent would run a command".into()).await?
                != Consent::Given
        {
            let denial = Part::Text("Denied: the call needs approval, which was not given.".into());
            return Ok(json!({ "isError": true, "content": blocks(&[denial]) }));
        }
        let result = tools::call(call).await?;
        Ok(json!({ "isError": result.is_error, "content": blocks(&result.content) }))
    }
}

/// How a server that lists no tools answers a request. `None` for any other message.
pub fn answer_without_tools(message: &Value) -> Option<Value> {
    let (id, params) = (&message["id"], &message["params"]);
    let outcome = match text(&message["method"]) {
        method if method.is_empty() || id.is_null() => return None,
        "initialize" => Ok(json!({
            "protocolVersion": VERSIONS.iter().find(|known| params["protocolVersion"] == **known).unwrap_or(&VERSIONS[0]),
            "capabilities": { "tools": {} },
            "serverInfo": { "name": NAME, "version": env!("CARGO_PKG_VERSION") },
        })),
        "ping" => Ok(json!({})),
        "tools/list" => Ok(json!({ "tools": [] })),
        "tools/call" => Err((-32602, "there is no such tool")),
        _ => Err((-32601, "there is no such method")),
    };
    Some(response(id, outcome))
}

/// A failure is a code and a message.
pub fn response(id: &Value, outcome: Result<Value, (i32, &str)>) -> Value {
    match outcome {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err((code, why)) => {
            json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": why } })
        }
    }
}

fn describe(tool: &ToolSpec) -> Result<Value> {
    let schema: Value = serde_json::from_str(&tool.parameters)?;
    Ok(json!({ "name": tool.name, "description": tool.description, "inputSchema": schema }))
}

/// Text and images as MCP's content blocks, which ACP also uses.
pub fn blocks(parts: &[Part]) -> Vec<Value> {
    let blocks = parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(json!({ "type": "text", "text": text })),
        Part::Image(image) => {
            Some(json!({ "type": "image", "mimeType": image.media_type, "data": base64(image) }))
        }
        _ => None,
    });
    blocks.collect()
}

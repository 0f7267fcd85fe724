//! A scripted reply, as each API streams it.

use headstall_types::ids::random_hex;
use serde_json::{Value, json};

/// Not zero, which would mean that the provider does not count.
const INPUT_TOKENS: u32 = 100;
const OUTPUT_TOKENS: u32 = 10;

type Events = fn(&Reply) -> Vec<Value>;

pub const APIS: [(&str, Events); 3] =
    [("/v1/chat/completions", chat), ("/v1/responses", responses), ("/v1/messages", anthropic)];

pub enum Reply {
    Text(String),
    Call { id: String, namespace: Option<String>, name: String, arguments: String },
}

/// A tool in a request.
pub struct Offered<'a> {
    pub name: &'a str,
    pub parameters: &'a Value,
    namespace: Option<&'a str>,
}

impl Reply {
    /// A call to the tool `name`, with the prefix or namespace under which the request offers it.
    pub fn call(request: &Value, name: &str, arguments: &Value) -> Self {
        let tools = offered_tools(request);
        let tool = tools.iter().filter(|tool| tool.is(name)).min_by_key(|tool| tool.name.len());
        Self::Call {
            id: format!("call_{}", random_hex()),
            namespace: tool.and_then(|tool| tool.namespace).map(Into::into),
            name: tool.map_or(name, |tool| tool.name).into(),
            arguments: arguments.to_string(),
        }
    }
}

impl Offered<'_> {
    pub fn is(&self, name: &str) -> bool {
        self.name
            .strip_suffix(name)
            .is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('_'))
    }
}

pub fn offered_tools(holder: &Value) -> Vec<Offered<'_>> {
    let namespace = holder["name"].as_str();
    let tools = holder["tools"].as_array().into_iter().flatten().flat_map(|tool| {
        if tool["type"] == "namespace" {
            return offered_tools(tool);
        }
        let own = tool.get("function").unwrap_or(tool);
        let name = own["name"].as_str().or(own["type"].as_str()).unwrap_or_default();
        vec![Offered {
            name,
            parameters: own.get("parameters").unwrap_or(&own["input_schema"]),
            namespace,
        }]
    });
    tools.collect()
}

pub fn stream(events: Vec<Value>) -> String {
    let frame = |event: Value| match (event.as_str(), event["type"].as_str()) {
        (Some(last), _) => format!("data: {last}\n\n"),
        (_, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
        _ => format!("data: {event}\n\n"),
    };
    events.into_iter().map(frame).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(' ')
}

fn chat(reply: &Reply) -> Vec<Value> {
    let (deltas, reason) = match reply {
        Reply::Text(text) => (words(text).map(|word| json!({ "content": word })).collect(), "stop"),
        Reply::Call { id, name, arguments, .. } => {
            let function = json!({ "name": name, "arguments": arguments });
            let call = json!({ "index": 0, "id": id, "type": "function", "function": function });
            (vec![json!({ "tool_calls": [call] })], "tool_calls")
        }
    };
    let usage = json!({ "prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS });
    let last = json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }], "usage": usage });
    let chunks =
        deltas.into_iter().map(|delta| json!({ "choices": [{ "index": 0, "delta": delta }] }));
    chunks.chain([last, "[DONE]".into()]).collect()
}

fn responses(reply: &Reply) -> Vec<Value> {
    let id = random_hex();
    let (item, deltas) = match reply {
        Reply::Text(text) => (
            json!({ "type": "message", "id": id, "role": "assistant", "content": [{ "type": "output_text", "text": text }] }),
            words(text).map(|word| json!({ "type": "response.output_text.delta", "output_index": 0, "item_id": id, "delta": word })).collect(),
        ),
        Reply::Call { id: call_id, namespace, name, arguments } => (
            json!({
                "type": "function_call", "id": id, "call_id": call_id,
                "namespace": namespace, "name": name, "arguments": arguments,
            }),
            Vec::new(),
        ),
    };
    let mut empty = item.clone();
    empty["content"] = json!([]);
    let usage = json!({
        "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    let opening = [
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.added", "output_index": 0, "item": empty }),
    ];
    let closing = [
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }),
    ];
    opening.into_iter().chain(deltas).chain(closing).collect()
}

fn anthropic(reply: &Reply) -> Vec<Value> {
    let (block, deltas, reason) = match reply {
        Reply::Text(text) => (
            json!({ "type": "text", "text": "" }),
            words(text).map(|word| json!({ "type": "text_delta", "text": word })).collect(),
            "end_turn",
        ),
        Reply::Call { id, name, arguments, .. } => (
            json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
            vec![json!({ "type": "input_json_delta", "partial_json": arguments })],
            "tool_use",
        ),
    };
    let message = json!({
        "id": format!("msg_{}", random_hex()), "type": "message", "role": "assistant", "content": [],
        "usage": { "input_tokens": INPUT_TOKENS, "output_tokens": 0 },
    });
    let opening = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
    ];
    let deltas = deltas
        .into_iter()
        .map(|delta| json!({ "type": "content_block_delta", "index": 0, "delta": delta }));
    let closing = [
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": OUTPUT_TOKENS } }),
        json!({ "type": "message_stop" }),
    ];
    opening.into_iter().chain(deltas).chain(closing).collect()
}

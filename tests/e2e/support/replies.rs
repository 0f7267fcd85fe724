//! Scripted replies, and how each API streams them.

use serde_json::{Value, json};

#[derive(Clone)]
pub enum Reply {
    Whole(Vec<Part>),
    /// The connection closes cleanly before the reply's end.
    Cut(Vec<Part>),
    /// Nothing follows these parts, and the connection stays open.
    Stalled(Vec<Part>),
    /// A stream that repeats this text for ever, with a millisecond between.
    Endless(String),
    /// The body of an event stream.
    Raw(String),
    Status {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
}

#[derive(Clone)]
pub enum Part {
    Text(String),
    /// Sealed with `seal`, where the API has seals.
    Reasoning(&'static str),
    Call {
        name: String,
        arguments: String,
    },
    /// An item of the Responses API, which the others leave out.
    Item(Value),
}

pub fn say(text: &str) -> Reply {
    Reply::Whole(vec![Part::Text(text.into())])
}

pub fn call(name: &str, arguments: Value) -> Reply {
    Reply::Whole(vec![Part::call(name, arguments)])
}

impl Part {
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::Call { name: name.into(), arguments: arguments.to_string() }
    }
}

impl Reply {
    pub fn status(status: u16, body: impl ToString) -> Self {
        Self::Status { status, headers: Vec::new(), body: body.to_string() }
    }

    /// A stream of exactly these events. A string stands for itself.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        Self::Raw(frame(events))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Api {
    Chat,
    Responses,
    Anthropic,
}

pub const APIS: [Api; 3] = [Api::Chat, Api::Responses, Api::Anthropic];

impl Api {
    pub fn name(self) -> &'static str {
        ["openai-completions", "openai-responses", "anthropic-messages"][self as usize]
    }

    pub fn route(self) -> &'static str {
        ["/v1/chat/completions", "/v1/responses", "/v1/messages"][self as usize]
    }

    /// Every reply costs 100 tokens of input, 30 of them cached, and 7 of output.
    pub fn stream(self, parts: &[Part]) -> String {
        self.unfinished_stream(parts) + &frame(self.closing())
    }

    pub fn unfinished_stream(self, parts: &[Part]) -> String {
        let usage =
            json!({ "input_tokens": 70, "cache_read_input_tokens": 30, "output_tokens": 1 });
        let (opening, render): (_, fn(usize, &Part) -> Vec<Value>) = match self {
            Self::Chat => {
                (json!({ "choices": [{ "index": 0, "delta": { "role": "assistant" } }] }), chat)
            }
            Self::Responses => (json!({ "type": "response.created", "response": {} }), responses),
            Self::Anthropic => {
                let message = json!({ "id": unique("msg"), "role": "assistant", "content": [], "usage": usage });
                (json!({ "type": "message_start", "message": message }), anthropic)
            }
        };
        let events = parts.iter().enumerate().flat_map(|(index, part)| render(index, part));
        frame(std::iter::once(opening).chain(events))
    }

    fn closing(self) -> Vec<Value> {
        let cached = json!({ "cached_tokens": 30 });
        match self {
            Self::Chat => vec![
                json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": "stop" }] }),
                json!({ "choices": [], "usage": {
                    "prompt_tokens": 100, "prompt_tokens_details": cached, "completion_tokens": 7,
                } }),
                json!("[DONE]"),
            ],
            Self::Responses => {
                vec![json!({ "type": "response.completed", "response": { "id": "r", "usage": {
                "input_tokens": 100, "input_tokens_details": cached, "output_tokens": 7, "total_tokens": 107,
            } } })]
            }
            Self::Anthropic => vec![
                json!({
                    "type": "message_delta",
                    "delta": { "stop_reason": "end_turn" },
                    "usage": { "output_tokens": 7 },
                }),
                json!({ "type": "message_stop" }),
            ],
        }
    }
}

fn frame(events: impl IntoIterator<Item = Value>) -> String {
    let data = |event: Value| event.as_str().map_or_else(|| event.to_string(), String::from);
    events.into_iter().map(|event| format!("data: {}\n\n", data(event))).collect()
}

fn unique(prefix: &str) -> String {
    format!("{prefix}_{:x}", fastrand::u64(..))
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn chat(index: usize, part: &Part) -> Vec<Value> {
    let deltas = match part {
        Part::Item(_) => return Vec::new(),
        Part::Text(text) => halves(text).map(|half| json!({ "content": half })),
        Part::Reasoning(text) => halves(text).map(|half| json!({ "reasoning_content": half })),
        Part::Call { name, arguments } => {
            let [start, end] = halves(arguments);
            let opening = json!({ "name": name, "arguments": start });
            let id = format!("c{index}");
            [
                json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": opening }] }),
                json!({ "tool_calls": [{ "index": index, "function": { "arguments": end } }] }),
            ]
        }
    };
    deltas.map(|delta| json!({ "choices": [{ "index": 0, "delta": delta }] })).into()
}

fn responses(index: usize, part: &Part) -> Vec<Value> {
    let (kind, text, mut item) = match part {
        Part::Item(item) => {
            return vec![json!({ "type": "response.output_item.done", "item": item })];
        }
        Part::Text(text) => (
            "output_text",
            text.as_str(),
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] }),
        ),
        Part::Reasoning(text) => {
            let summary = json!([{ "type": "summary_text", "text": text }]);
            (
                "reasoning_summary_text",
                *text,
                json!({ "type": "reasoning", "summary": summary, "encrypted_content": "seal" }),
            )
        }
        Part::Call { name, arguments } => (
            "function_call_arguments",
            arguments.as_str(),
            json!({
                "type": "function_call",
                "call_id": format!("c{index}"),
                "name": name,
                "arguments": arguments,
            }),
        ),
    };
    item["id"] = format!("item{index}").into();
    let deltas =
        halves(text).map(|half| json!({ "type": format!("response.{kind}.delta"), "delta": half }));
    let mut empty = item.clone();
    (empty["content"], empty["summary"]) = (json!([]), json!([]));
    std::iter::once(json!({ "type": "response.output_item.added", "item": empty }))
        .chain(deltas)
        .chain([json!({ "type": "response.output_item.done", "item": item })])
        .collect()
}

fn anthropic(index: usize, part: &Part) -> Vec<Value> {
    let (block, deltas): (_, Vec<_>) = match part {
        Part::Item(_) => return Vec::new(),
        Part::Text(text) => (
            json!({ "type": "text", "text": "" }),
            halves(text).map(|half| json!({ "type": "text_delta", "text": half })).into(),
        ),
        Part::Reasoning(text) => (
            json!({ "type": "thinking", "thinking": "" }),
            vec![
                json!({ "type": "thinking_delta", "thinking": text }),
                json!({ "type": "signature_delta", "signature": "seal" }),
            ],
        ),
        Part::Call { name, arguments } => (
            json!({ "type": "tool_use", "id": format!("c{index}"), "name": name, "input": {} }),
            halves(arguments)
                .map(|half| json!({ "type": "input_json_delta", "partial_json": half }))
                .into(),
        ),
    };
    let mut events =
        vec![json!({ "type": "content_block_start", "index": index, "content_block": block })];
    events.extend(
        deltas
            .iter()
            .map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
    );
    events.push(json!({ "type": "content_block_stop", "index": index }));
    events
}

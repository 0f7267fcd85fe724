//! A turn, as a completion or as its chunks.

use headstall_agent::{Event, Outcome};
use headstall_types::ids::random_hex;
use headstall_types::{Error, ErrorCode, Usage};
use serde_json::{Value, json};

use super::request::ChatRequest;
use crate::feed::Item;

pub struct Completion {
    id: String,
    created: i64,
    model: String,
    includes_usage: bool,
    /// The text streamed so far of the current reply, which may turn out to be the answer.
    streamed: String,
    /// What goes before the next reply's text.
    gap: &'static str,
}

impl Completion {
    pub fn new(request: &ChatRequest) -> Self {
        Self {
            id: format!("chatcmpl-{}", random_hex()),
            created: jiff::Timestamp::now().as_second(),
            model: request.model.clone(),
            includes_usage: request
                .stream_options
                .as_ref()
                .is_some_and(|own| own.include_usage == Some(true)),
            streamed: String::new(),
            gap: "",
        }
    }

    pub fn whole(&self, text: &str, usage: Usage) -> Value {
        let choice = json!({ "index": 0, "message": { "role": "assistant", "content": text }, "finish_reason": "stop" });
        self.object("chat.completion", json!([choice]), Some(usage))
    }

    pub fn opening(&self) -> String {
        self.chunk(json!({ "role": "assistant", "content": "" }), None)
    }

    /// Converts `item` to the data of zero or more server-sent events.
    pub fn chunks(&mut self, item: Item) -> Vec<String> {
        let result = match item {
            Item::Result(result) => result,
            Item::Event(_, Event::Text { text, .. }) => return vec![self.say(&text)],
            // This API cannot take text back, so the next reply starts a paragraph of its own.
            Item::Event(
                _,
                Event::ToolCall(_)
                | Event::Retry { .. }
                | Event::Fallback { .. }
                | Event::Revision { .. },
            ) => {
                self.end_reply();
                return Vec::new();
            }
            Item::Event(..) => return Vec::new(),
        };
        let Outcome::Completed { text } = &result.outcome else {
            return vec![failure(&cause_of(&result.outcome)).to_string()];
        };
        // A hook may have held back or changed the answer, or a slow client missed its end.
        if !text.starts_with(&self.streamed) {
            self.end_reply();
        }
        let rest = Some(&text[self.streamed.len()..])
            .filter(|rest| !rest.is_empty())
            .map(|rest| self.say(rest));
        let usage = self.includes_usage.then(|| {
            self.object("chat.completion.chunk", json!([]), Some(result.usage)).to_string()
        });
        rest.into_iter()
            .chain([self.chunk(json!({}), Some("stop"))])
            .chain(usage)
            .chain(["[DONE]".into()])
            .collect()
    }

    fn say(&mut self, text: &str) -> String {
        self.streamed += text;
        let gap = std::mem::take(&mut self.gap);
        self.chunk(json!({ "content": format!("{gap}{text}") }), None)
    }

    fn end_reply(&mut self) {
        if !std::mem::take(&mut self.streamed).is_empty() {
            self.gap = "\n\n";
        }
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> String {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish_reason });
        self.object("chat.completion.chunk", json!([choice]), None).to_string()
    }

    fn object(&self, kind: &str, choices: Value, usage: Option<Usage>) -> Value {
        let usage = usage.map(|Usage { input, output, cache_read, .. }| {
            json!({
                "prompt_tokens": input,
                "completion_tokens": output,
                "total_tokens": input + output,
                "prompt_tokens_details": { "cached_tokens": cache_read },
            })
        });
        json!({ "id": self.id, "object": kind, "created": self.created, "model": self.model, "choices": choices, "usage": usage })
    }
}

pub fn cause_of(outcome: &Outcome) -> Error {
    match outcome {
        Outcome::Failed { error } => error.clone(),
        _ => Error::new(ErrorCode::Cancelled, "the turn was interrupted"),
    }
}

pub fn failure(error: &Error) -> Value {
    json!({ "error": { "code": error.code(), "type": error.code(), "message": error.to_string() } })
}

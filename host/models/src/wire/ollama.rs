//! Ollama's own API. Its OpenAI-compatible API cannot choose a window, and silently truncates a
//! prompt that does not fit.

use headstall_types::message::unknown_variant;
use headstall_types::{Content, Message, Reply, ReplyPart, Result, ToolCall};
use serde_json::{Value, json};

use super::{
    Decoder, arguments_text, items, position, replay, set, text, tool_names, valid_arguments,
};
use crate::draft::{Draft, Stop};
use crate::{Model, Request};

/// Reasoning carries this mark, since reasoning with an empty `carry` is not sent back.
const THINKING: &str = "ollama_thinking";

pub fn encode(model: &Model, request: &Request) -> Value {
    let names = tool_names(request);
    let system = Some(&*request.system).filter(|system| !system.is_empty());
    let system = system.map(|text| json!({ "role": "system", "content": text }));
    let conversation = request.messages.iter().filter_map(|message| match &**message {
        Message::User { content, .. } => Some(input("user", content)),
        Message::Assistant(reply) => Some(assistant(reply, model)),
        Message::Tool(result) => {
            let mut message = input("tool", &result.content);
            message["tool_call_id"] = result.call_id.as_str().into();
            set(&mut message, "tool_name", names.get(&*result.call_id).copied());
            Some(message)
        }
        Message::Compaction(_) => None,
        _ => unknown_variant(),
    });
    // Without truncation, a prompt that is too long is refused, and so gets compacted.
    let mut body = json!({ "truncate": false, "shift": false, "options": {} });
    body["messages"] = system.into_iter().chain(conversation).collect();
    set(&mut body["options"], "num_ctx", model.context_window);
    set(&mut body["options"], "num_predict", request.max_tokens);
    let is_on = model.level().map(|_| Value::from(true));
    set(&mut body, "think", model.effort().map(Value::from).or(is_on));
    body
}

fn input(role: &str, content: &[Content]) -> Value {
    let texts = content.iter().filter_map(Content::text);
    let images = Vec::from_iter(content.iter().filter_map(Content::image).map(|own| &*own.data));
    let mut message = json!({ "role": role, "content": Vec::from_iter(texts).join("\n") });
    set(&mut message, "images", Some(images).filter(|images| !images.is_empty()));
    message
}

fn assistant(reply: &Reply, model: &Model) -> Value {
    let mut message = json!({ "role": "assistant", "content": reply.text() });
    let mut calls = Vec::new();
    for (part, _) in replay(reply, model, &[THINKING]) {
        match part {
            ReplyPart::Text { .. } => {}
            ReplyPart::Reasoning { text } => message["thinking"] = text.as_str().into(),
            ReplyPart::ToolCall(call) => {
                let arguments: Value =
                    serde_json::from_str(valid_arguments(call)).unwrap_or_default();
                let function = json!({ "name": call.name, "arguments": arguments });
                calls.push(json!({ "id": call.id, "function": function }));
            }
            _ => unknown_variant(),
        }
    }
    set(&mut message, "tool_calls", Some(calls).filter(|calls| !calls.is_empty()));
    message
}

/// Where the text and the reasoning are in the draft. Calls arrive whole.
#[derive(Default)]
pub struct Events {
    text: Option<usize>,
    reasoning: Option<usize>,
}

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<()> {
        let message = &event["message"];
        let thought = text(&message["thinking"]);
        if !thought.is_empty() {
            let at =
                position(&mut self.reasoning, draft, ReplyPart::Reasoning { text: String::new() })?;
            draft.blocks[at].carry.insert(THINKING.into(), true.into());
            draft.extend(at, thought);
        }
        let words = text(&message["content"]);
        if !words.is_empty() {
            let at = position(&mut self.text, draft, ReplyPart::Text { text: String::new() })?;
            draft.extend(at, words);
        }
        for call in items(&message["tool_calls"]) {
            let (id, name) = (text(&call["id"]), text(&call["function"]["name"]));
            let at = draft.push(ReplyPart::ToolCall(ToolCall::new(id, name, "")))?;
            draft.extend(at, &arguments_text(&call["function"]["arguments"]));
        }
        if event["done"] == true {
            draft.usage.input = event["prompt_eval_count"].as_u64().unwrap_or_default();
            draft.usage.output = event["eval_count"].as_u64().unwrap_or_default();
            draft.stop = (event["done_reason"] == "length").then_some(Stop::Length);
            draft.close();
        }
        Ok(())
    }
}

//! OpenAI Chat Completions, and the many servers that imitate it.

use serde_json::{Value, json};

use super::{
    Decoder, Piece, arguments_text, carry, data_url, is_object, items, max_tokens, merged,
    openai_usage, pieces, replay, set, sound_arguments, text, text_or_parts, thinking,
};
use crate::models::draft::{Draft, Stop};
use crate::models::{Model, Request, failure};
use crate::{Error, ErrorCode, Message, Reply, ReplyPart, Result, ToolCall};

/// Servers differ in what they call reasoning, and want it back under the same name.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
/// Gemini signs a call here.
const SIGNATURE: &str = "extra_content";

pub fn encode(model: &Model, request: &Request) -> Value {
    let mut body = json!({ "stream_options": { "include_usage": true } });
    body["messages"] = messages(model, request).into();
    set(&mut body, "tool_choice", request.demands_a_call().then_some("required"));
    set(&mut body, "reasoning_effort", thinking(model).map(|level| level.to_string()));

    // OpenAI's reasoning models refuse `max_tokens`, and strict imitations refuse its newer fields.
    let host =
        model.endpoint().ok().and_then(|endpoint| endpoint.url.host_str()).unwrap_or_default();
    let is_openai = host.ends_with("api.openai.com") || host.ends_with(".openai.azure.com");
    set(
        &mut body,
        if is_openai { "max_completion_tokens" } else { "max_tokens" },
        max_tokens(model, request),
    );
    set(&mut body, "prompt_cache_key", is_openai.then_some(&*request.cache_key));
    body
}

fn messages(model: &Model, request: &Request) -> Vec<Value> {
    let user = |pieces: &[Piece]| json!({ "role": "user", "content": text_or_parts(pieces, part) });
    let mut messages = Vec::new();
    if !request.system.is_empty() {
        messages.push(json!({ "role": "system", "content": &*request.system }));
    }
    let is_result = |message: &Message| matches!(message, Message::Tool(_));
    for run in request.messages.chunk_by(|one, next| is_result(one) && is_result(next)) {
        // A result can only hold text, so its images follow the whole run of results.
        let mut images = Vec::new();
        messages.extend(run.iter().filter_map(|message| match &**message {
            Message::User { content } => Some(user(&pieces(content, model))),
            Message::Assistant(reply) => Some(assistant(reply, model)),
            Message::Tool(result) => {
                let mut pieces = pieces(&result.content, model);
                for piece in pieces.iter_mut().filter(|piece| matches!(piece, Piece::Image(_))) {
                    images.push(std::mem::replace(piece, Piece::Text("[The image follows.]")));
                }
                Some(json!({
                    "role": "tool",
                    "tool_call_id": result.call_id,
                    "content": text_or_parts(&pieces, part),
                }))
            }
            Message::Compaction(_) => None,
        }));
        if !images.is_empty() {
            images.insert(0, Piece::Text("The images from the tool results above:"));
            messages.push(user(&images));
        }
    }
    messages
}

fn part(piece: &Piece) -> Value {
    match piece {
        Piece::Text(text) => json!({ "type": "text", "text": text }),
        Piece::Image(image) => {
            json!({ "type": "image_url", "image_url": { "url": data_url(image) } })
        }
    }
}

fn assistant(reply: &Reply, model: &Model) -> Value {
    let mut message = json!({ "role": "assistant", "content": reply.text() });
    let mut calls = Vec::new();
    for (part, carried) in replay(reply, model, &["field", SIGNATURE]) {
        match part {
            ReplyPart::Text { .. } => {}
            ReplyPart::Reasoning { text: reasoning } => {
                message[text(&carried["field"])] = reasoning.as_str().into()
            }
            ReplyPart::ToolCall(call) => {
                let function = json!({ "name": call.name, "arguments": sound_arguments(call) });
                calls.push(merged(
                    json!({ "id": call.id, "type": "function", "function": function }),
                    carried,
                ));
            }
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
        if message["content"] == "" {
            message["content"] = Value::Null;
        }
    }
    message
}

/// Where each part of the reply is in the draft.
#[derive(Default)]
pub struct Events {
    text: Option<usize>,
    reasoning: Option<usize>,
    /// With the `index` that the server gave it, if any.
    calls: Vec<(Option<u64>, usize)>,
}

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<()> {
        if event["usage"].is_object() {
            draft.usage = openai_usage(&event["usage"], "prompt_tokens", "completion_tokens");
        }
        let choice = &event["choices"][0];
        let delta = &choice["delta"];
        if let Some(field) =
            REASONING_FIELDS.into_iter().find(|field| !text(&delta[field]).is_empty())
        {
            let at =
                position(&mut self.reasoning, draft, ReplyPart::Reasoning { text: String::new() })?;
            draft.blocks[at].carry.insert("field".into(), field.into());
            draft.extend(at, text(&delta[field]));
        }
        let parts = items(&delta["content"]).iter().map(|part| text(&part["text"]));
        for words in parts.chain([text(&delta["content"]), text(&delta["refusal"])]) {
            if !words.is_empty() {
                let at = position(&mut self.text, draft, ReplyPart::Text { text: String::new() })?;
                draft.extend(at, words);
            }
        }
        for fragment in items(&delta["tool_calls"]) {
            self.call_fragment(fragment, draft)?;
        }
        match text(&choice["finish_reason"]) {
            "" => {}
            "error" => return Err(failure::from_event(&choice["error"])),
            // vLLM's and DeepSeek's words for giving up halfway.
            reason @ ("abort" | "insufficient_system_resource") => {
                return Err(Error::new(ErrorCode::StreamCut, format!("broke off: {reason}")));
            }
            "length" => draft.stop = Some(Stop::Length),
            "content_filter" => draft.stop = Some(Stop::Refusal),
            _ => draft.stop = Some(Stop::Finished),
        }
        Ok(())
    }

    /// Some servers never give a finish reason.
    fn done(&mut self, draft: &mut Draft) {
        draft.close();
    }
}

impl Events {
    fn call_fragment(&mut self, fragment: &Value, draft: &mut Draft) -> Result<()> {
        let (index, id) = (fragment["index"].as_u64(), text(&fragment["id"]));
        let name = text(&fragment["function"]["name"]);
        let arguments = arguments_text(&fragment["function"]["arguments"]);
        let continued = self.continued_call(index, id, name, draft);
        let is_other = |at: &usize| {
            draft.blocks[*at]
                .call()
                .is_some_and(|call| is_another_whole_call(name, &arguments, call))
        };
        let at = match continued.filter(|at| !is_other(at)) {
            Some(at) => at,
            None => {
                let at = draft.push(ReplyPart::ToolCall(ToolCall::default()))?;
                self.calls.push((index, at));
                at
            }
        };
        if let ReplyPart::ToolCall(call) = &mut draft.blocks[at].part {
            for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
                if field.is_empty() {
                    field.push_str(value);
                }
            }
        }
        draft.blocks[at].carry.extend(carry(fragment, &[SIGNATURE]));
        draft.extend(at, &arguments);
        Ok(())
    }

    /// The call that a fragment belongs to. Some servers give no index, and some give every call
    /// the index 0, so a name under a new id, or under no id and no index, starts a new call.
    fn continued_call(
        &self,
        index: Option<u64>,
        id: &str,
        name: &str,
        draft: &Draft,
    ) -> Option<usize> {
        let calls = self.calls.iter().rev().filter(|(known, _)| index.is_none() || *known == index);
        let mut calls = calls.filter_map(|&(_, at)| Some((at, draft.blocks[at].call()?)));
        if let Some((at, _)) = calls.clone().find(|(_, call)| !id.is_empty() && call.id == id) {
            return Some(at);
        }
        let (at, latest) = calls.next()?;
        let is_new =
            !name.is_empty() && !latest.name.is_empty() && (!id.is_empty() || index.is_none());
        (!is_new).then_some(at)
    }
}

/// Servers that send each call in one piece may give them all one index and one id. A mere
/// repeat of `call` is no new call, or its tool would run twice.
fn is_another_whole_call(name: &str, arguments: &str, call: &ToolCall) -> bool {
    !name.is_empty()
        && call.arguments.ends_with('}')
        && is_object(arguments)
        && (name, arguments) != (&call.name, &call.arguments)
}

/// The position in `slot`, where `empty` is added to the draft first if there is none.
fn position(slot: &mut Option<usize>, draft: &mut Draft, empty: ReplyPart) -> Result<usize> {
    match *slot {
        Some(at) => Ok(at),
        None => Ok(*slot.insert(draft.push(empty)?)),
    }
}

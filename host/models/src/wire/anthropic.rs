//! Anthropic Messages.

use std::collections::HashMap;

use headstall_types::message::unknown_variant;
use headstall_types::thinking::Thinking;
use headstall_types::{Block, Message, ReplyPart, Result, ToolCall};
use serde_json::{Value, json};

use super::{
    Decoder, Piece, cache_mark, carry, is_unlisted, merged, pieces, replay, set, text,
    valid_arguments,
};
use crate::draft::{Draft, Stop};
use crate::{Model, Request};

/// The protocol requires an output limit, and every model that uses it allows this one.
const SAFE_MAX_TOKENS: u32 = 4_096;
const MIN_THINKING_BUDGET: u32 = 1_024;
/// A thinking block has a signature, and a redacted one has data.
const SIGNATURE_FIELDS: [&str; 2] = ["signature", "data"];

pub fn encode(model: &Model, request: &Request) -> Value {
    let max_tokens = request.max_tokens.unwrap_or(SAFE_MAX_TOKENS);
    let mut body = json!({ "max_tokens": max_tokens });
    if !request.system.is_empty() {
        body["system"] =
            json!([{ "type": "text", "text": &*request.system, "cache_control": cache_mark() }]);
    }
    let messages = messages(model, request);
    // A model that is made to call a tool cannot think first.
    let thinking = match model.level() {
        _ if request.require_tool => json!({ "tool_choice": { "type": "any" } }),
        level if model.quirks.force_adaptive_thinking => adaptive_thinking(model, level),
        Some(level) if opens_with_thinking(&messages) => budgeted_thinking(level, max_tokens),
        _ => json!({}),
    };
    body["messages"] = messages.into();
    merged(body, thinking)
}

fn adaptive_thinking(model: &Model, level: Option<Thinking>) -> Value {
    let mut fields = json!({});
    // Without `display`, models from Opus 4.7 on stream no reasoning, only its signature.
    let thinks = level.is_some() || model.quirks.thinks_by_default;
    set(
        &mut fields,
        "thinking",
        thinks.then(|| json!({ "type": "adaptive", "display": "summarized" })),
    );
    set(&mut fields, "output_config", model.effort().map(|effort| json!({ "effort": effort })));
    fields
}

/// Whether the tool loop in progress, if any, started with thinking, as a thinking budget requires.
/// It did not if another model started it, or if that thinking could not be sent back.
fn opens_with_thinking(messages: &[Value]) -> bool {
    let kind = |message: &Value| text(&message["content"][0]["type"]).to_owned();
    let rounds = messages.rchunks_exact(2).take_while(|round| kind(&round[1]) == "tool_result");
    rounds.last().is_none_or(|first| kind(&first[0]).ends_with("thinking"))
}

fn budgeted_thinking(level: Thinking, max_tokens: u32) -> Value {
    let wanted = match level {
        Thinking::Off | Thinking::Minimal => MIN_THINKING_BUDGET,
        Thinking::Low => 2_048,
        Thinking::Medium => 8_192,
        Thinking::High | Thinking::Xhigh | Thinking::Max => 16_384,
    };
    // The budget comes out of `max_tokens`, and the answer needs room too.
    match wanted.min(max_tokens / 4 * 3) {
        budget @ MIN_THINKING_BUDGET.. => {
            json!({ "thinking": { "type": "enabled", "budget_tokens": budget } })
        }
        _ => json!({}),
    }
}

fn messages(model: &Model, request: &Request) -> Vec<Value> {
    let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
    let mut marks_left = 2;
    let runs = request.messages.chunk_by(|one, next| is_reply(one) == is_reply(next));
    let mut messages: Vec<_> = runs
        .rev()
        .map(|run| {
            let role = if is_reply(&run[0]) { "assistant" } else { "user" };
            let mut content: Vec<_> =
                run.iter().flat_map(|message| blocks(message, model)).collect();
            // The last mark writes this request to the cache, and the one before it reads the
            // previous request from the cache.
            if let Some(last) = content.last_mut().filter(|_| role == "user" && marks_left > 0) {
                last["cache_control"] = cache_mark();
                marks_left -= 1;
            }
            json!({ "role": role, "content": content })
        })
        .collect();
    messages.reverse();
    messages
}

fn blocks(message: &Message, model: &Model) -> Vec<Value> {
    let content = |content| pieces(content).iter().map(input_block).collect::<Vec<_>>();
    match message {
        Message::User { content: prompt, .. } => content(prompt),
        Message::Assistant(reply) => {
            replay(reply, model, &SIGNATURE_FIELDS).map(output_block).collect()
        }
        Message::Tool(result) => vec![json!({
            "type": "tool_result",
            "tool_use_id": result.call_id,
            "content": content(&result.content),
            "is_error": result.is_error,
        })],
        Message::Compaction(_) => Vec::new(),
        _ => unknown_variant(),
    }
}

fn input_block(piece: &Piece) -> Value {
    match piece {
        Piece::Text(text) => json!({ "type": "text", "text": text }),
        Piece::Image(image) => json!({
            "type": "image",
            "source": { "type": "base64", "media_type": image.media_type, "data": image.data },
        }),
    }
}

fn output_block((part, seal): (&ReplyPart, Value)) -> Value {
    match part {
        ReplyPart::Text { text } => json!({ "type": "text", "text": text }),
        ReplyPart::Reasoning { .. } if seal["data"].is_string() => {
            merged(json!({ "type": "redacted_thinking" }), seal)
        }
        ReplyPart::Reasoning { text } => {
            merged(json!({ "type": "thinking", "thinking": text }), seal)
        }
        ReplyPart::ToolCall(call) => {
            let input = serde_json::from_str(valid_arguments(call)).unwrap_or_else(|_| json!({}));
            json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input })
        }
        _ => unknown_variant(),
    }
}

#[derive(Default)]
pub struct Events {
    /// From the server's index of a block to its position in the draft.
    positions: HashMap<Option<u64>, usize>,
    /// The server's `input_tokens` leaves out what the cache read or wrote.
    uncached_input: u64,
}

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<()> {
        let (index, delta) = (event["index"].as_u64(), &event["delta"]);
        match text(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"], draft),
            "content_block_start" => self.start(index, &event["content_block"], draft)?,
            "content_block_delta" => {
                let Some(&at) = self.positions.get(&index) else { return Ok(()) };
                for field in ["text", "thinking", "partial_json"] {
                    draft.extend(at, text(&delta[field]));
                }
                draft.blocks[at].carry.extend(carry(delta, &["signature"]));
            }
            "message_delta" => {
                self.count(&event["usage"], draft);
                draft.explanation = delta["stop_details"]["explanation"].as_str().map(Into::into);
                draft.stop = match text(&delta["stop_reason"]) {
                    "" => draft.stop,
                    "max_tokens" => Some(Stop::Length),
                    "model_context_window_exceeded" => Some(Stop::Overflow),
                    "refusal" | "sensitive" => Some(Stop::Refusal),
                    _ => Some(Stop::Finished),
                };
            }
            "message_stop" => draft.close(),
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    fn start(&mut self, index: Option<u64>, block: &Value, draft: &mut Draft) -> Result<()> {
        let (part, opening) = match text(&block["type"]) {
            "text" => (ReplyPart::Text { text: String::new() }, text(&block["text"]).into()),
            "thinking" | "redacted_thinking" => {
                (ReplyPart::Reasoning { text: String::new() }, text(&block["thinking"]).into())
            }
            "tool_use" => {
                let call = ToolCall::new(text(&block["id"]), text(&block["name"]), "");
                // Anthropic opens with `{}` and streams the rest; some compatible servers send it
                // all here.
                let has_input = block["input"].as_object().is_some_and(|input| !input.is_empty());
                (
                    ReplyPart::ToolCall(call),
                    if has_input { block["input"].to_string() } else { String::new() },
                )
            }
            _ => return Ok(()),
        };
        let at = draft.push(Block { part, carry: carry(block, &SIGNATURE_FIELDS) })?;
        draft.extend(at, &opening);
        self.positions.insert(index, at);
        Ok(())
    }

    /// Counts are running totals, and an event may leave any of them out.
    fn count(&mut self, counts: &Value, draft: &mut Draft) {
        let Draft { usage, terms, .. } = draft;
        let hour_writes = counts["cache_creation"]["ephemeral_1h_input_tokens"].as_u64();
        terms.hour_writes = hour_writes.unwrap_or(terms.hour_writes);
        terms.is_unlisted |= is_unlisted(&counts["speed"]);
        for (total, field) in [
            (&mut self.uncached_input, "input_tokens"),
            (&mut usage.output, "output_tokens"),
            (&mut usage.cache_read, "cache_read_input_tokens"),
            (&mut usage.cache_write, "cache_creation_input_tokens"),
        ] {
            *total = counts[field].as_u64().unwrap_or(*total);
        }
        usage.input =
            self.uncached_input.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_leaves_room_for_the_answer() {
        assert_eq!(budgeted_thinking(Thinking::High, 4_096)["thinking"]["budget_tokens"], 3_072);
        assert_eq!(budgeted_thinking(Thinking::High, 1_000), json!({}));
    }
}

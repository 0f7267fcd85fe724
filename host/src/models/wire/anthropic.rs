//! Anthropic Messages.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    Decoder, Piece, carry, max_tokens, merged, pieces, replay, set, sound_arguments, text, thinking,
};
use crate::config::Thinking;
use crate::models::draft::{Draft, Stop};
use crate::models::{Model, Request};
use crate::{Block, Message, ReplyPart, Result, ToolCall, Usage};

/// The protocol demands a limit, and every Claude since version 4 allows this one.
const DEFAULT_MAX_TOKENS: u32 = 32_000;
const MIN_THINKING_BUDGET: u32 = 1_024;
/// A thinking block has a signature, and a redacted one has data.
const SEALS: [&str; 2] = ["signature", "data"];

pub fn encode(model: &Model, request: &Request) -> Value {
    let max_tokens = max_tokens(model, request).unwrap_or(DEFAULT_MAX_TOKENS);
    let mut body = json!({ "max_tokens": max_tokens });
    if !request.system.is_empty() {
        body["system"] =
            json!([{ "type": "text", "text": &*request.system, "cache_control": cache_mark() }]);
    }
    body["messages"] = messages(model, request).into();
    set(&mut body, "tool_choice", request.demands_a_call().then(|| json!({ "type": "any" })));
    // A model that is made to call a tool cannot think first.
    match thinking(model).filter(|_| !request.require_tool) {
        Some(level) => merged(body, thinking_fields(model.name(), level, max_tokens)),
        None => body,
    }
}

/// Models up to version 4.5 take a budget of tokens. Later ones take an effort, and most refuse
/// a budget.
fn thinking_fields(model: &str, level: Thinking, max_tokens: u32) -> Value {
    // A number of eight digits is a date.
    let version: Vec<u8> =
        model.split(['-', '.', '@']).filter_map(|part| part.parse().ok()).collect();
    if model.contains("claude") && (version.is_empty() || version[..] >= [4, 6][..]) {
        let effort = if level == Thinking::Minimal { Thinking::Low } else { level };
        return json!({
            "thinking": { "type": "adaptive" },
            "output_config": { "effort": effort.to_string() },
        });
    }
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
            // One mark writes this request to the cache, and the one before it reads the last.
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

fn cache_mark() -> Value {
    json!({ "type": "ephemeral" })
}

fn blocks(message: &Message, model: &Model) -> Vec<Value> {
    let content = |content| pieces(content, model).iter().map(input_block).collect::<Vec<_>>();
    match message {
        Message::User { content: prompt } => content(prompt),
        Message::Assistant(reply) => replay(reply, model, &SEALS).map(output_block).collect(),
        Message::Tool(result) => vec![json!({
            "type": "tool_result",
            "tool_use_id": result.call_id,
            "content": content(&result.content),
            "is_error": result.is_error,
        })],
        Message::Compaction(_) => Vec::new(),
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
            let input = serde_json::from_str(sound_arguments(call)).unwrap_or_else(|_| json!({}));
            json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input })
        }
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
            "message_start" => self.count(&event["message"]["usage"], &mut draft.usage),
            "content_block_start" => self.start(index, &event["content_block"], draft)?,
            "content_block_delta" => {
                let Some(&at) = self.positions.get(&index) else { return Ok(()) };
                for field in ["text", "thinking", "partial_json"] {
                    draft.extend(at, text(&delta[field]));
                }
                draft.blocks[at].carry.extend(carry(delta, &["signature"]));
            }
            "message_delta" => {
                self.count(&event["usage"], &mut draft.usage);
                draft.stop = match text(&delta["stop_reason"]) {
                    "" => draft.stop,
                    "max_tokens" | "model_context_window_exceeded" => Some(Stop::Length),
                    "refusal" => Some(Stop::Refusal),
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
                let call = ToolCall {
                    id: text(&block["id"]).into(),
                    name: text(&block["name"]).into(),
                    arguments: String::new(),
                };
                // Anthropic opens with `{}` and streams the rest; some imitations send it all here.
                let has_input = block["input"].as_object().is_some_and(|input| !input.is_empty());
                (
                    ReplyPart::ToolCall(call),
                    if has_input { block["input"].to_string() } else { String::new() },
                )
            }
            _ => return Ok(()),
        };
        let at = draft.push(Block { part, carry: carry(block, &SEALS) })?;
        draft.extend(at, &opening);
        self.positions.insert(index, at);
        Ok(())
    }

    /// Counts are running totals, and an event may leave any of them out.
    fn count(&mut self, counts: &Value, usage: &mut Usage) {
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
    fn thinking_is_asked_for_as_each_generation_wants() {
        let kind =
            |model| thinking_fields(model, Thinking::High, 32_000)["thinking"]["type"].clone();
        for model in
            ["claude-opus-4-6", "claude-opus-4-7", "claude-sonnet-5", "claude-mythos-preview"]
        {
            assert_eq!(kind(model), "adaptive", "{model}");
        }
        for model in
            ["claude-haiku-4-5-20251001", "claude-sonnet-4-20250514", "claude-3-7-sonnet", "qwen"]
        {
            assert_eq!(kind(model), "enabled", "{model}");
        }
    }

    #[test]
    fn a_budget_leaves_room_for_the_answer() {
        assert_eq!(thinking_fields("m", Thinking::High, 4_096)["thinking"]["budget_tokens"], 3_072);
        assert_eq!(thinking_fields("m", Thinking::High, 1_000), json!({}));
    }
}

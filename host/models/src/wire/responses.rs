//! OpenAI Responses, with nothing stored at the provider.

use headstall_types::message::unknown_variant;
use headstall_types::{Block, Message, Reply, ReplyPart, Result, ToolCall};
use serde_json::{Value, json};

use super::{
    Decoder, Piece, arguments_text, carry, data_url, is_unlisted, items, merged, openai_usage,
    pieces, replay, set, text, text_or_parts, valid_arguments,
};
use crate::draft::{Delta, Draft, Stop};
use crate::{Model, Request, failure};

const REASONING_FIELDS: [&str; 4] = ["id", "summary", "content", "encrypted_content"];
const ITEM_FIELDS: [&str; 2] = ["id", "phase"];
/// OpenAI refuses a lower limit.
const MIN_OUTPUT_TOKENS: u32 = 16;

pub fn encode(model: &Model, request: &Request) -> Value {
    let (quirks, mut body) = (&model.quirks, json!({}));
    set(&mut body, "store", quirks.supports_store.then_some(false));
    set(
        &mut body,
        "prompt_cache_key",
        quirks.supports_prompt_cache_key.then_some(&*request.cache_key),
    );
    let mut system = Some(&*request.system).filter(|system| !system.is_empty());
    set(&mut body, "instructions", system.take_if(|_| quirks.supports_instructions));
    let system = system.map(|text| json!({ "type": "message", "role": "system", "content": text }));
    let conversation = request.messages.iter().flat_map(|message| input(message, model));
    body["input"] = system.into_iter().chain(conversation).collect();
    set(&mut body, "tool_choice", request.require_tool.then_some("required"));
    set(&mut body, "max_output_tokens", request.max_tokens.map(|most| most.max(MIN_OUTPUT_TOKENS)));
    set(
        &mut body,
        "reasoning",
        model.effort().map(|own| json!({ "effort": own, "summary": "auto" })),
    );
    // OpenAI sends encrypted reasoning by default. Older servers must be asked for it, and refuse
    // the request if the model does not reason.
    let reasons = model.level().is_some() || model.reasons == Some(true);
    set(&mut body, "include", reasons.then_some(["reasoning.encrypted_content"]));
    body
}

fn input(message: &Message, model: &Model) -> Vec<Value> {
    let content = |content| text_or_parts(&pieces(content), part);
    match message {
        Message::User { content: prompt, .. } => {
            vec![json!({ "type": "message", "role": "user", "content": content(prompt) })]
        }
        Message::Assistant(reply) => output_items(reply, model),
        Message::Tool(result) => vec![json!({
            "type": "function_call_output",
            "call_id": result.call_id,
            "output": content(&result.content),
        })],
        Message::Compaction(_) => Vec::new(),
        _ => unknown_variant(),
    }
}

fn part(piece: &Piece) -> Value {
    match piece {
        Piece::Text(text) => json!({ "type": "input_text", "text": text }),
        Piece::Image(image) => {
            json!({ "type": "input_image", "image_url": data_url(image), "detail": "auto" })
        }
    }
}

fn output_items(reply: &Reply, model: &Model) -> Vec<Value> {
    let keys = [&REASONING_FIELDS[..], &ITEM_FIELDS].concat();
    let replayed = replay(reply, model, &keys).filter_map(|(part, own)| output_item(part, own));
    let mut items = Vec::from_iter(replayed);
    // OpenAI refuses reasoning that nothing follows, and an item's id without its reasoning.
    while items.pop_if(|last| last["type"] == "reasoning").is_some() {}
    if items.len() < reply.content.len() {
        items.retain(|item| item["type"] != "reasoning");
        items
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|item| drop(item.shift_remove("id")));
    }
    items
}

fn output_item(part: &ReplyPart, carried: Value) -> Option<Value> {
    let item = match part {
        ReplyPart::Text { text } => json!({
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "content": [{ "type": "output_text", "text": text, "annotations": [] }],
        }),
        // With only an id, the provider would look for an item that it was told not to store.
        ReplyPart::Reasoning { .. }
            if text(&carried["encrypted_content"]).is_empty()
                && items(&carried["content"]).is_empty() =>
        {
            return None;
        }
        ReplyPart::Reasoning { .. } => json!({ "type": "reasoning", "summary": [] }),
        ReplyPart::ToolCall(call) => json!({
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": valid_arguments(call),
        }),
        _ => unknown_variant(),
    };
    Some(merged(item, carried))
}

/// Deltas are only shown. The reply is built from the finished items, which repeat them.
#[derive(Default)]
pub struct Events {
    has_shown_text: bool,
}

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<()> {
        let delta = || text(&event["delta"]).to_owned();
        let response = &event["response"];
        if response["usage"].is_object() {
            draft.usage = openai_usage(&response["usage"], "input_tokens", "output_tokens");
            draft.terms.is_unlisted = is_unlisted(&response["service_tier"]);
        }
        match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.has_shown_text = true;
                draft.deltas.push(Delta::Text(delta()));
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                draft.deltas.push(Delta::Reasoning(delta()));
            }
            "response.output_item.done" => self.item(&event["item"], draft)?,
            "response.completed" | "response.incomplete" => {
                if draft.blocks.is_empty() {
                    items(&response["output"])
                        .iter()
                        .try_for_each(|item| self.item(item, draft))?;
                }
                draft.stop = match text(&response["incomplete_details"]["reason"]) {
                    "content_filter" => Some(Stop::Refusal),
                    "model_context_window_exceeded" => Some(Stop::Overflow),
                    _ => (event["type"] == "response.incomplete").then_some(Stop::Length),
                };
                draft.close();
            }
            "response.failed" => return Err(failure::from_event(&response["error"])),
            "error" => return Err(failure::from_event(event)),
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    fn item(&mut self, item: &Value, draft: &mut Draft) -> Result<()> {
        let texts = |field: &str| {
            items(&item[field])
                .iter()
                .map(|part| part["text"].as_str().unwrap_or(text(&part["refusal"])))
        };
        let (part, carried) = match text(&item["type"]) {
            "message" => {
                let text: String = texts("content").collect();
                if !std::mem::take(&mut self.has_shown_text) {
                    draft.deltas.push(Delta::Text(text.clone()));
                }
                (ReplyPart::Text { text }, &ITEM_FIELDS[..])
            }
            "reasoning" => {
                let text =
                    texts("summary").chain(texts("content")).collect::<Vec<_>>().join("\n\n");
                (ReplyPart::Reasoning { text }, &REASONING_FIELDS[..])
            }
            kind @ ("function_call" | "custom_tool_call") => {
                let arguments = &item[if kind == "function_call" { "arguments" } else { "input" }];
                let call = ToolCall::new(
                    text(&item["call_id"]),
                    text(&item["name"]),
                    arguments_text(arguments),
                );
                (ReplyPart::ToolCall(call), &ITEM_FIELDS[..])
            }
            _ => return Ok(()),
        };
        draft.push(Block { part, carry: carry(item, carried) }).map(drop)
    }
}

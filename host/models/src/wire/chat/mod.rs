//! OpenAI Chat Completions, and the many servers that imitate it.

mod events;

use headstall_config::ThinkingFormat;
use headstall_types::message::unknown_variant;
use headstall_types::{Message, Reply, ReplyPart};
use serde_json::{Value, json};

pub use self::events::Events;
use super::{
    Piece, cache_mark, data_url, merged, pieces, replay, set, text, text_or_parts, tool_names,
    valid_arguments,
};
use crate::{Model, Request};

/// The key in a reasoning block's `carry` that names the field in which the reasoning arrived.
const FIELD: &str = "field";
/// Mistral's reasoning is a part of the content, of this type.
const THINKING_PART: &str = "thinking";
/// OpenRouter's form of reasoning, with its signatures.
const DETAILS: &str = "reasoning_details";
/// Gemini signs a call here.
const SIGNATURE: &str = "extra_content";

pub fn encode(model: &Model, request: &Request) -> Value {
    let (quirks, mut body) = (&model.quirks, thinking(model));
    let mut messages = messages(model, request);
    if quirks.cache_control_format.is_some() && !quirks.requires_string_content {
        mark_for_caching(&mut messages);
    }
    body["messages"] = messages.into();
    set(&mut body, "tool_choice", request.require_tool.then_some("required"));
    set(&mut body, quirks.max_tokens_field.into(), request.max_tokens);
    let usage = quirks.supports_usage_in_streaming.then(|| json!({ "include_usage": true }));
    set(&mut body, "stream_options", usage);
    set(
        &mut body,
        "prompt_cache_key",
        quirks.supports_prompt_cache_key.then_some(&*request.cache_key),
    );
    set(&mut body, "provider", quirks.open_router_routing.clone());
    let gateway = quirks.vercel_gateway_routing.as_ref().map(|own| json!({ "gateway": own }));
    set(&mut body, "providerOptions", gateway);
    set(
        &mut body,
        "tool_stream",
        (quirks.zai_tool_stream && !request.tools.is_empty()).then_some(true),
    );
    body
}

/// The fields that ask for thinking. With no level, a format that has an on/off switch is switched
/// off, and other formats leave it to the provider.
fn thinking(model: &Model) -> Value {
    let (is_on, mut effort) = (model.level().is_some(), model.effort());
    let mut fields = match model.quirks.thinking_format {
        _ if model.reasons == Some(false) => json!({}),
        ThinkingFormat::Openrouter if let Some(effort) = effort.take() => {
            json!({ "reasoning": { "effort": effort } })
        }
        ThinkingFormat::Deepseek | ThinkingFormat::Zai if is_on => {
            json!({ "thinking": { "type": "enabled" } })
        }
        ThinkingFormat::Openai | ThinkingFormat::Openrouter | ThinkingFormat::Deepseek => json!({}),
        ThinkingFormat::Zai => json!({ "thinking": { "type": "disabled" } }),
        ThinkingFormat::Together => json!({ "reasoning": { "enabled": is_on } }),
        ThinkingFormat::Qwen => return json!({ "enable_thinking": is_on }),
        ThinkingFormat::QwenChatTemplate => {
            return json!({ "chat_template_kwargs": { "enable_thinking": is_on } });
        }
    };
    set(&mut fields, "reasoning_effort", effort);
    fields
}

fn messages(model: &Model, request: &Request) -> Vec<Value> {
    let quirks = &model.quirks;
    let role = if quirks.supports_developer_role { "developer" } else { "system" };
    let system = Some(&*request.system).filter(|system| !system.is_empty());
    let system = system.map(|text| json!({ "role": role, "content": text }));
    let names =
        if quirks.requires_tool_result_name { tool_names(request) } else { Default::default() };
    let content = |content| text_or_parts(&pieces(content), part);
    let conversation = request.messages.iter().filter_map(|message| match &**message {
        Message::User { content: prompt, .. } => {
            Some(json!({ "role": "user", "content": content(prompt) }))
        }
        Message::Assistant(reply) => Some(assistant(reply, model)),
        Message::Tool(result) => {
            let mut message = json!({ "role": "tool", "tool_call_id": result.call_id });
            set(&mut message, "name", names.get(&*result.call_id).copied());
            message["content"] = content(&result.content);
            Some(message)
        }
        Message::Compaction(_) => None,
        _ => unknown_variant(),
    });
    system.into_iter().chain(conversation).collect()
}

/// Marks the system prompt, the end of this request, and the end of the one before it.
fn mark_for_caching(messages: &mut [Value]) {
    let is_reply = |message: &Value| message["role"] == "assistant";
    let is_input = |message: &Value| message["role"] == "user" || message["role"] == "tool";
    let ends = (0..messages.len())
        .rev()
        .filter(|at| is_input(&messages[*at]) && messages.get(at + 1).is_none_or(is_reply));
    let system = (!messages.first().is_none_or(is_input)).then_some(0);
    for at in Vec::from_iter(ends.take(2).chain(system)) {
        let content = &mut messages[at]["content"];
        if content.is_string() {
            *content = json!([{ "type": "text", "text": content.take() }]);
        }
        let parts = content.as_array_mut().into_iter().flatten();
        if let Some(last) = parts.rev().find(|part| part["type"] == "text") {
            last["cache_control"] = cache_mark();
        }
    }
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
    let (quirks, said) = (&model.quirks, reply.text());
    let mut message = json!({ "role": "assistant", "content": said });
    let mut calls = Vec::new();
    for (part, mut carried) in replay(reply, model, &[FIELD, DETAILS, SIGNATURE]) {
        match part {
            ReplyPart::Text { .. } => {}
            ReplyPart::Reasoning { .. } if carried[DETAILS].is_array() => {
                message[DETAILS] = carried[DETAILS].take();
            }
            ReplyPart::Reasoning { text } if carried[FIELD] == THINKING_PART => {
                let as_part = |text: &str| json!({ "type": "text", "text": text });
                let thought = json!({ "type": THINKING_PART, THINKING_PART: [as_part(text)] });
                let said = (!said.is_empty()).then(|| as_part(&said));
                message["content"] = [thought].into_iter().chain(said).collect();
            }
            ReplyPart::Reasoning { text: reasoning } => {
                message[text(&carried[FIELD])] = reasoning.as_str().into()
            }
            ReplyPart::ToolCall(call) => {
                let function = json!({ "name": call.name, "arguments": valid_arguments(call) });
                calls.push(merged(
                    json!({ "id": call.id, "type": "function", "function": function }),
                    carried,
                ));
            }
            _ => unknown_variant(),
        }
    }
    // Of calls that are made together, Gemini signs only the first.
    if let Some((first, signature)) =
        calls.first_mut().zip(quirks.placeholder_thought_signature.as_ref())
        && first.get(SIGNATURE).is_none()
    {
        first[SIGNATURE] = json!({ "google": { "thought_signature": signature } });
    }
    if quirks.requires_reasoning_content_on_assistant_messages
        && message.get("reasoning_content").is_none()
    {
        // Moonshot treats an empty string as missing.
        message["reasoning_content"] = " ".into();
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
        if message["content"] == "" && !quirks.requires_string_content {
            message["content"] = Value::Null;
        }
    }
    message
}

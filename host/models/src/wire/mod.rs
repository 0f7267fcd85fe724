//! The wire formats. Each makes a request's body, and folds stream events into a draft.
//!
//! Events are read as loose JSON: compatible servers leave out and add fields freely.

mod anthropic;
mod chat;
mod declaration;
mod ollama;
pub mod outline;
mod responses;

use std::borrow::Cow;
use std::collections::HashMap;

use headstall_config::Api;
use headstall_types::message::unknown_variant;
use headstall_types::{
    Block, Content, Error, ErrorCode, Image, Message, Reply, ReplyPart, Result, ToolCall, Usage,
    json,
};
use serde::Serialize;
use serde_json::{Map, Value};

use self::declaration::Declaration;
use super::draft::Draft;
use super::{Model, Request, failure};

pub trait Decoder: Send {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<()>;

    /// The stream said `[DONE]`.
    fn done(&mut self, draft: &mut Draft) {
        draft.is_closed = true;
    }
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    fields: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Declaration<'a>>,
}

/// `request` must have been adapted to `model`.
pub fn encode(api: Api, model: &Model, request: &Request) -> serde_json::Result<Vec<u8>> {
    let mut fields = match api {
        Api::OpenaiCompletions => chat::encode(model, request),
        Api::OpenaiResponses => responses::encode(model, request),
        Api::AnthropicMessages => anthropic::encode(model, request),
        Api::Ollama => ollama::encode(model, request),
    };
    fields["model"] = model.name().into();
    fields["stream"] = true.into();
    let settings = if api == Api::Ollama { &mut fields["options"] } else { &mut fields };
    set(settings, "temperature", request.sampling.temperature);
    set(settings, "top_p", request.sampling.top_p);
    let tools =
        request.tools.iter().map(|tool| Declaration::of(tool, api, &model.quirks)).collect();
    serde_json::to_vec(&Body { fields, tools })
}

pub fn decoder(api: Api) -> Box<dyn Decoder> {
    match api {
        Api::OpenaiCompletions => Box::<chat::Events>::default(),
        Api::OpenaiResponses => Box::<responses::Events>::default(),
        Api::AnthropicMessages => Box::<anthropic::Events>::default(),
        Api::Ollama => Box::<ollama::Events>::default(),
    }
}

pub fn decode(decoder: &mut dyn Decoder, data: &str, draft: &mut Draft) -> Result<()> {
    if data.trim() == "[DONE]" {
        decoder.done(draft);
        return Ok(());
    }
    if json::has_too_many_values(data) {
        let message = format!("sent an event of over {} values", json::MAX_VALUES);
        return Err(Error::new(ErrorCode::BadResponse, message));
    }
    let event: Value = serde_json::from_str(data).map_err(|cause| {
        Error::new(ErrorCode::BadResponse, format!("sent an event that is not JSON ({cause})"))
    })?;
    match &event["error"] {
        Value::Null if event["object"] == "error" => Err(failure::from_event(&event)),
        Value::Null => decoder.event(&event, draft),
        error => Err(failure::from_event(error)),
    }
}

fn set(object: &mut Value, key: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        object[key] = value.into();
    }
}

/// The string at `value`, or an empty one.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Arguments are meant to come as JSON text, but some servers send the object.
fn arguments_text(value: &Value) -> Cow<'_, str> {
    if value.is_object() { value.to_string().into() } else { text(value).into() }
}

/// Servers refuse a history with broken arguments. The call's result quotes them instead.
fn valid_arguments(call: &ToolCall) -> &str {
    let is_valid = !json::has_too_many_values(&call.arguments) && is_object(&call.arguments);
    if is_valid { &call.arguments } else { "{}" }
}

fn is_object(json: &str) -> bool {
    json.trim_start().starts_with('{')
        && serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok()
}

/// The fields of `source` that `keys` name, to be sent back later.
fn carry(source: &Value, keys: &[&str]) -> Map<String, Value> {
    let present = keys.iter().filter(|key| !source[key].is_null());
    present.map(|key| ((*key).to_owned(), source[key].clone())).collect()
}

/// A reply's blocks as they may be sent to `model`. Reasoning and carried fields go back only to
/// the model that made them, and only the fields in `keys` belong to this protocol.
fn replay<'a>(
    reply: &'a Reply,
    model: &Model,
    keys: &'a [&str],
) -> impl Iterator<Item = (&'a ReplyPart, Value)> {
    let is_own = reply.is_by(&model.id) && !model.quirks.strict_message_keys;
    reply.content.iter().filter_map(move |Block { part, carry }| {
        let carried = carry.iter().filter(|(key, _)| is_own && keys.contains(&key.as_str()));
        let carried: Map<_, _> = carried.map(|(key, value)| (key.clone(), value.clone())).collect();
        let is_bare_reasoning = matches!(part, ReplyPart::Reasoning { .. }) && carried.is_empty();
        (!is_bare_reasoning).then_some((part, Value::Object(carried)))
    })
}

/// `object`, with the fields of `more`.
fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

/// The tool of each call, by the call's id.
fn tool_names(request: &Request) -> HashMap<&str, &str> {
    let calls = request.messages.iter().flat_map(|message| Message::calls(message));
    calls.map(|call| (call.id.as_str(), call.name.as_str())).collect()
}

/// The position in `slot`. If there is none yet, `empty` is added to the draft and its position is
/// stored.
fn position(slot: &mut Option<usize>, draft: &mut Draft, empty: ReplyPart) -> Result<usize> {
    match *slot {
        Some(at) => Ok(at),
        None => Ok(*slot.insert(draft.push(empty)?)),
    }
}

/// Asks Anthropic to cache all of the request up to here.
fn cache_mark() -> Value {
    serde_json::json!({ "type": "ephemeral" })
}

/// A piece of a prompt or a result.
enum Piece<'a> {
    Text(&'a str),
    Image(&'a Image),
}

fn pieces(content: &[Content]) -> Vec<Piece<'_>> {
    let pieces = content.iter().filter_map(|content| match content {
        Content::Text { text } => (!text.trim().is_empty()).then_some(Piece::Text(text)),
        Content::Image(image) => Some(Piece::Image(image)),
        _ => unknown_variant(),
    });
    let pieces: Vec<_> = pieces.collect();
    // Providers refuse empty content.
    if pieces.is_empty() { vec![Piece::Text("(empty)")] } else { pieces }
}

/// `pieces` as one string, which every compatible server takes, or as parts if there are images.
fn text_or_parts(pieces: &[Piece], part: impl Fn(&Piece) -> Value) -> Value {
    let texts =
        pieces.iter().map(|piece| if let Piece::Text(text) = piece { Some(*text) } else { None });
    match texts.collect::<Option<Vec<_>>>() {
        Some(texts) => texts.join("\n").into(),
        None => pieces.iter().map(part).collect(),
    }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.data)
}

/// Parses usage for both of OpenAI's protocols, which differ only in field names. Compatible
/// servers have their own names for cache reads.
pub fn openai_usage(usage: &Value, input: &str, output: &str) -> Usage {
    let tokens = |value: &Value| value.as_u64().unwrap_or_default();
    let (details, input) = (&usage[format!("{input}_details")], tokens(&usage[input]));
    let read =
        [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &usage["cached_tokens"]];
    // When the user brings their own key to OpenRouter, the upstream provider bills separately.
    let upstream = match usage["is_byok"].as_bool() {
        Some(true) => usage["cost_details"]["upstream_inference_cost"].as_f64(),
        _ => Some(0.0),
    };
    // Gemini and Grok count their reasoning only in the total.
    let output = tokens(&usage[output]).max(tokens(&usage["total_tokens"]).saturating_sub(input));
    let cache_read = read.into_iter().find_map(Value::as_u64).unwrap_or_default();
    let cost = usage["cost"].as_f64().zip(upstream).map(|(own, upstream)| own + upstream);
    Usage::new(input, output, cache_read, tokens(&details["cache_write_tokens"])).with_cost(cost)
}

/// Whether a reply's `service_tier` or `speed` has a price of its own.
fn is_unlisted(tier: &Value) -> bool {
    matches!(text(tier), "batch" | "fast" | "flex" | "priority" | "scale" | "ultrafast")
}

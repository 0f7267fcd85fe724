//! Stand-ins that refuse what the hosted providers refuse, and stream as they do.
//!
//! The fields that each takes are those of its official SDK: `@anthropic-ai/sdk`, `openai`,
//! `@mistralai/mistralai`, `groq-sdk` and `ollama`. The rules that no type shows, and the wordings
//! of overflows, are those that `@earendil-works/pi-ai` records. Nothing here reads Headstall's own
//! catalog or quirks.

mod anthropic;
mod chat;
mod ollama;
mod responses;

use std::collections::VecDeque;

use sha2::{Digest, Sha256};

use crate::support::*;

pub const ANSWER: &str = "That is all.";
const THOUGHT: &str = "Let me think.";
/// What a model that is not in the catalog says, whatever is wrong.
const OPAQUE: &str = "Something went wrong (E-417).";

/// The rule that a request breaks.
type Verdict = Result<(), String>;

/// What a model does with its next request.
#[derive(Clone)]
pub enum Intent {
    Call(Vec<(&'static str, Value)>),
    Fail(Reply),
}

#[derive(Clone, Copy)]
pub enum Rules {
    Anthropic(anthropic::Rules),
    Responses(responses::Rules),
    Chat(chat::Rules),
    Ollama,
}

pub struct Strict {
    /// `provider/name`.
    pub id: &'static str,
    rules: Rules,
    /// How it words an overflow.
    overflow: &'static str,
}

const TOO_LONG: &str = "prompt is too long: 213462 tokens > 200000 maximum";
const EXCEEDS: &str = "Your input exceeds the context window of this model.";
const MAXIMUM: &str = "This endpoint's maximum context length is 131072 tokens.";

const fn model(id: &'static str, rules: Rules, overflow: &'static str) -> Strict {
    Strict { id, rules, overflow }
}

/// Those of the providers `new` and `newer` are in no catalog, and never say what is wrong.
pub static MODELS: [Strict; 19] = [
    model("anthropic/claude-opus-5-6", Rules::Anthropic(anthropic::OPUS_5_6), TOO_LONG),
    model("anthropic/claude-opus-4-6", Rules::Anthropic(anthropic::OPUS_4_6), TOO_LONG),
    model("anthropic/claude-haiku-4-5", Rules::Anthropic(anthropic::HAIKU_4_5), TOO_LONG),
    model("openai/gpt-5.5", Rules::Responses(responses::GPT_5_5), EXCEEDS),
    model("openai/gpt-4o", Rules::Responses(responses::GPT_4O), EXCEEDS),
    model("azure/gpt-5.4", Rules::Responses(responses::GPT_5_5), EXCEEDS),
    model(
        "xai/grok-4.7",
        Rules::Responses(responses::GROK),
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
    ),
    model(
        "google/gemini-3.5-flash",
        Rules::Chat(chat::GEMINI),
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
    ),
    model("deepseek/deepseek-v4-pro", Rules::Chat(chat::DEEPSEEK), MAXIMUM),
    model(
        "mistral/mistral-large-latest",
        Rules::Chat(chat::MISTRAL),
        "Prompt contains 300000 tokens, too large for model with 262144 maximum context length",
    ),
    model(
        "moonshot/kimi-k2.6",
        Rules::Chat(chat::KIMI),
        "Your request exceeded model token limit: 262144",
    ),
    model(
        "groq/openai/gpt-oss-120b",
        Rules::Chat(chat::GROQ),
        "Please reduce the length of the messages or completion.",
    ),
    model("openrouter/anthropic/claude-opus-5.5", Rules::Chat(chat::ROUTED_CLAUDE), MAXIMUM),
    model(
        "ollama/qwen3",
        Rules::Ollama,
        "prompt too long; exceeded max context length by 900 tokens",
    ),
    model(
        "lmstudio/gemma-3-12b",
        Rules::Chat(chat::GEMMA),
        "The number of tokens to keep from the initial prompt is greater than the context length",
    ),
    model("new/one", Rules::Chat(chat::UNKNOWN_ORDERLY), OPAQUE),
    model("new/two", Rules::Chat(chat::DEEPSEEK), OPAQUE),
    model("new/three", Rules::Chat(chat::UNKNOWN_SIGNING), OPAQUE),
    model("newer/four", Rules::Anthropic(anthropic::UNKNOWN), OPAQUE),
];

/// The config's entries, which only move each provider to `url`.
pub fn providers(url: &str) -> Value {
    let ids = MODELS.iter().map(|model| model.id.split_once('/').unwrap().0);
    let mut all = Value::from_iter(ids.map(|id| (id, json!({ "baseUrl": url, "apiKey": "key" }))));
    all["ollama"]["api"] = "ollama".into();
    all["newer"]["api"] = "anthropic-messages".into();
    all
}

#[derive(Default)]
pub struct Server {
    /// Once these have run out, a model answers.
    pub intents: VecDeque<Intent>,
    /// Each rule that a request to a model of the catalog has broken.
    pub refusals: Vec<String>,
    /// The most bytes that a request may have.
    pub window: Option<usize>,
    replies: usize,
}

/// One reply, in no provider's terms.
struct Output {
    /// Unique to it.
    number: usize,
    text: &'static str,
    calls: Vec<(&'static str, Value)>,
}

impl Strict {
    pub fn is_known(&self) -> bool {
        !self.id.starts_with("new")
    }
}

impl Server {
    pub fn answer(&mut self, request: &Value) -> Reply {
        let is_it = |model: &&Strict| model.id.split_once('/').unwrap().1 == request["model"];
        let model = MODELS.iter().find(is_it).unwrap();
        let refuse = |message: &str| match model.rules {
            Rules::Ollama => Reply::status(400, json!({ "error": message })),
            _ => super::refusal(400, message),
        };
        let verdict = match model.rules {
            Rules::Anthropic(rules) => rules.check(request),
            Rules::Responses(rules) => rules.check(request),
            Rules::Chat(rules) => rules.check(request),
            Rules::Ollama => ollama::check(request),
        };
        match verdict {
            Err(_) if !model.is_known() => return refuse(OPAQUE),
            Err(broken) => {
                self.refusals.push(format!("{}: {broken}", model.id));
                return refuse(&broken);
            }
            Ok(()) if self.window.is_some_and(|most| request.to_string().len() > most) => {
                return refuse(model.overflow);
            }
            Ok(()) => self.replies += 1,
        }
        // A summary has no tools, and a probe has no room for more than a word.
        let is_probe = objects(request).into_iter().any(|own| {
            ["max_tokens", "max_output_tokens", "num_predict"].iter().any(|limit| own[limit] == 16)
        });
        let is_work = request["tools"].is_array() && !is_probe;
        let (text, calls) = match self.intents.pop_front_if(|_| is_work) {
            Some(Intent::Fail(reply)) => return reply,
            Some(Intent::Call(calls)) => (["", "One moment."][self.replies % 2], calls),
            None => (ANSWER, Vec::new()),
        };
        let output = Output { number: self.replies, text, calls };
        match model.rules {
            Rules::Anthropic(rules) => rules.reply(request, &output),
            Rules::Responses(rules) => rules.reply(request, &output),
            Rules::Chat(rules) => rules.reply(request, &output),
            Rules::Ollama => ollama::reply(&output),
        }
    }
}

fn require(holds: bool, rule: impl std::fmt::Display) -> Verdict {
    if holds { Ok(()) } else { Err(rule.to_string()) }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

fn only_fields(object: &Value, known: &str) -> Verdict {
    let mut keys = object.as_object().into_iter().flat_map(|fields| fields.keys());
    keys.try_for_each(|key| {
        require(is_among(known, key), format!("{key}: extra inputs are not permitted"))
    })
}

/// An absent value passes.
fn one_of(value: &Value, allowed: &str) -> Verdict {
    require(
        value.is_null() || is_among(allowed, text(value)),
        format!("unsupported value: {value}"),
    )
}

fn at_most(value: &Value, most: f64) -> Verdict {
    require(value.as_f64().is_none_or(|number| number <= most), format!("{value} is over {most}"))
}

fn object_at_the_root(schema: &Value) -> Verdict {
    let is_plain =
        ["anyOf", "oneOf", "allOf", "enum", "not"].iter().all(|key| schema[key].is_null());
    require(is_plain && schema["type"] == "object", "a schema must be one object at the top level")
}

/// Every object in `value`, at any depth.
fn objects(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(objects).collect(),
        Value::Object(fields) => {
            [value].into_iter().chain(fields.values().flat_map(objects)).collect()
        }
        _ => Vec::new(),
    }
}

/// A signature that binds `model`'s reasoning to all that came before message number `count`.
/// Cache marks are no part of that, nor whether a text is given as a list of one part.
fn bound_signature(request: &Value, count: usize) -> String {
    fn plain(value: &Value) -> Value {
        match value {
            Value::Array(parts)
                if let [only] = &parts[..]
                    && only["type"] == "text" =>
            {
                only["text"].clone()
            }
            Value::Array(items) => items.iter().map(plain).collect(),
            Value::Object(fields) => {
                let kept = fields.iter().filter(|(key, _)| *key != "cache_control");
                kept.map(|(key, field)| (key.clone(), plain(field))).collect()
            }
            other => other.clone(),
        }
    }
    let before = &items(&request["messages"])[..count];
    let prefix = json!([request["model"], request["system"], request["tools"], before]);
    hex::encode(Sha256::digest(plain(&prefix).to_string()))
}

/// At any path, unlike a reply that the scripted server renders.
fn stream(content_type: &str, body: String) -> Reply {
    Reply::Status { status: 200, headers: vec![("content-type", content_type.into())], body }
}

fn events(events: impl IntoIterator<Item = Value>) -> Reply {
    let Reply::Raw(body) = Reply::events(events) else { unreachable!() };
    stream("text/event-stream", body)
}

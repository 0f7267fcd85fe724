//! What the harnesses that drive a program have in common. It is built on the public SDK alone.

pub mod background;
pub mod calls;
pub mod launch;
mod link;
pub mod mcp;
mod model_output;
pub mod past;
mod rpc;
mod watch;

use std::hash::{DefaultHasher, Hash, Hasher};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use headstall_sdk::{Error, Event, Fallback, Image, ModelInfo, Result, Turn};
use serde_json::Value;

pub use self::link::Link;
pub use self::model_output::ModelOutput;
pub use self::rpc::{Incoming, Peer};
pub use self::watch::{Input, Watch};

/// Longer than the host's timeout for a silent provider, so that the host's clearer error comes
/// first.
pub const IDLE_TIMEOUT_MS: u64 = 600_000;
/// The codes of provider errors, after which another model might do better.
const PROVIDERS_CODES: [&str; 9] = [
    "auth_failed",
    "context_overflow",
    "model_not_found",
    "provider_rejected",
    "provider_unavailable",
    "provider_unreachable",
    "quota_exhausted",
    "rate_limited",
    "stream_cut",
];

pub fn is_the_providers(error: &Error) -> bool {
    PROVIDERS_CODES.contains(&error.code.as_str())
}

/// Tries each of the turn's models until one does not fail with a provider error. `answer` is also
/// told whether the turn is under way, in which case the backend already has the prompt and the
/// work done so far.
pub async fn with_fallbacks(
    turn: &Turn,
    answer: impl AsyncFn(&ModelInfo, bool) -> Result<String>,
) -> Result<String> {
    past::note_prompt(turn)?;
    let models = turn.models();
    let mut outcome = answer(&models[0], false).await;
    for model in &models[1..] {
        match outcome {
            Err(cause) if is_the_providers(&cause) => {
                turn.emit(&Event::Fallback(Fallback { model: model.id.clone(), cause }));
            }
            _ => break,
        }
        outcome = answer(model, true).await;
    }
    outcome
}

/// The string at `value`, or an empty one. Programs' messages are read as loose JSON, since each
/// release adds to them.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// What a model would read in a tool's response, without any image's data.
pub fn text_of(response: &Value) -> String {
    match (response, &response["content"]) {
        (Value::Null, _) => String::new(),
        (Value::String(text), _) => text.clone(),
        (Value::Array(_), _) | (_, Value::Array(_)) => {
            let blocks = items(response).iter().chain(items(&response["content"]));
            let texts = blocks.map(|block| block["text"].as_str().unwrap_or("(not text)"));
            texts.collect::<Vec<_>>().join("\n")
        }
        _ if response.get("image_url").is_some() => "(an image)".into(),
        _ => response.to_string(),
    }
}

pub fn base64(image: &Image) -> String {
    BASE64_STANDARD.encode(&image.data)
}

/// A hash for detecting whether something has changed since the last turn.
pub fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

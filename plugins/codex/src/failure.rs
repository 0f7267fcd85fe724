//! Codex's failures, as the host's codes.

use std::fmt::Display;

use headstall_sdk::{Error, code};
use serde_json::Value;

use crate::text;

pub const UPGRADE: &str =
    "Upgrade it with `npm install -g @openai/codex`, or choose `--runtime pi` for a new session";

/// Another model might do better after one of these.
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

pub fn broken(what: impl Display) -> Error {
    Error::new(code::PROGRAM_FAILED, format!("Codex {what}"))
}

pub fn refused(method: &str, why: &str) -> Error {
    broken(format!("refused `{method}`: {why}"))
}

pub fn is_the_providers(error: &Error) -> bool {
    PROVIDERS_CODES.contains(&error.code.as_str())
}

/// For an error that the model proxy did not see.
pub fn of_turn(error: &Value) -> Error {
    let code = match text(&error["codexErrorInfo"]) {
        "contextWindowExceeded" => code::CONTEXT_OVERFLOW,
        "usageLimitExceeded" => "quota_exhausted",
        "rateLimitExceeded" => "rate_limited",
        "unauthorized" => "auth_failed",
        _ => code::PROGRAM_FAILED,
    };
    Error::new(code, format!("Codex failed: {}", text(&error["message"])))
}

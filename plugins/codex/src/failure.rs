//! Codex's failures, as the host's codes.

use backend::text;
use headstall_sdk::{Error, code};
use serde_json::Value;

/// Converts a turn's error. This is for errors that the model proxy did not see.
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

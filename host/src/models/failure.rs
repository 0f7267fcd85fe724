//! Sorts a provider's errors into codes, and adds the fix.
//!
//! Each message is the rest of a sentence that starts with the model's name.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::Model;
use crate::{Error, ErrorCode, text};

/// Anthropic and vLLM give an overflow no code of its own.
const OVERFLOW_PHRASES: [&str; 2] = ["prompt is too long", "maximum context length"];

pub fn from_response(status: StatusCode, headers: &HeaderMap, body: &str) -> Error {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let error = [&parsed["error"], &parsed[0]["error"]].into_iter().find(|error| !error.is_null());
    let error = error.unwrap_or(&parsed);
    let code = named_code(error).unwrap_or_else(|| code_of_status(status.as_u16()));
    let said = message_of(error).unwrap_or(body).trim();
    let message = if said.is_empty() {
        format!("answered {status}")
    } else {
        format!("answered {status}: {said}")
    };
    Error::new(code, message).with_retry_after(retry_after(headers))
}

/// An error that came inside a stream, after a status of 200.
pub fn from_event(error: &Value) -> Error {
    let status = error["code"].as_u64().and_then(|code| code.try_into().ok());
    let code =
        named_code(error).or(status.map(code_of_status)).unwrap_or(match error["type"].as_str() {
            Some("invalid_request_error") => ErrorCode::ProviderRejected,
            _ => ErrorCode::ProviderUnavailable,
        });
    Error::new(code, format!("failed: {}", message_of(error).unwrap_or("it gave no reason")))
}

pub fn from_transport(cause: reqwest::Error) -> Error {
    let code =
        if cause.is_connect() { ErrorCode::ProviderUnreachable } else { ErrorCode::StreamCut };
    // The address may hold a password.
    let cause = anyhow::Error::from(cause.without_url());
    match code {
        ErrorCode::ProviderUnreachable => {
            Error::new(code, format!("cannot be reached: {}", cause.root_cause()))
        }
        _ => Error::new(code, format!("broke off: {}", cause.root_cause())),
    }
}

pub fn unfinished() -> Error {
    Error::new(ErrorCode::StreamCut, "ended its stream before the reply was whole")
}

/// Completes the sentence, once keys are out of it.
pub fn explain(error: Error, model: &Model, sent_images: bool) -> Error {
    let provider = format!("models.providers.{}", model.provider.id);
    let address = model.endpoint().map(|endpoint| {
        format!("{}{}", endpoint.url.origin().ascii_serialization(), endpoint.url.path())
    });
    let address = address.unwrap_or_default();
    let fix = match error.code() {
        ErrorCode::ProviderUnreachable => {
            format!("check that a server is running at {address}, or correct {provider}.baseUrl")
        }
        ErrorCode::AuthFailed => format!("check the key in {}", model.provider.key_setting()),
        ErrorCode::ModelNotFound => {
            format!("check the model's name, and that {provider}.baseUrl and .api suit {address}")
        }
        ErrorCode::BadResponse => format!("check that {provider}.baseUrl and .api suit {address}"),
        ErrorCode::QuotaExhausted => "add credit to the account, or choose another provider".into(),
        ErrorCode::ContextOverflow => {
            "start a new session, or choose a model with a larger window".into()
        }
        ErrorCode::ProviderRejected | ErrorCode::ProviderUnavailable if sent_images => {
            format!(
                "if an image is the cause, start a new session, or give the model \
                 `input: [\"text\"]` in {provider}.models"
            )
        }
        ErrorCode::RateLimited | ErrorCode::ProviderUnavailable | ErrorCode::StreamCut => {
            let wait = error.retry_after().map(|wait| format!("in {} s", wait.as_secs().max(1)));
            format!(
                "try again {}, or add fallbacks to the agent's model",
                wait.as_deref().unwrap_or("later")
            )
        }
        _ => String::new(),
    };
    error.map_message(|what| {
        let what = text::clip_message(&what.split_whitespace().collect::<Vec<_>>().join(" "));
        let separator = if fix.is_empty() { "" } else { "; " };
        format!("{} {}{separator}{fix}", model.id, what.trim_end_matches('.'))
    })
}

fn message_of(error: &Value) -> Option<&str> {
    error.as_str().or(error["message"].as_str())
}

fn named_code(error: &Value) -> Option<ErrorCode> {
    let mut names = [&error["code"], &error["type"]].into_iter().filter_map(Value::as_str);
    let named = names.find_map(|name| match name {
        "context_length_exceeded" | "exceed_context_size_error" | "request_too_large" => {
            Some(ErrorCode::ContextOverflow)
        }
        "insufficient_quota" | "usage_limit_reached" | "billing_error" => {
            Some(ErrorCode::QuotaExhausted)
        }
        "rate_limit_exceeded" | "rate_limit_error" => Some(ErrorCode::RateLimited),
        "invalid_api_key" | "authentication_error" | "permission_error" => {
            Some(ErrorCode::AuthFailed)
        }
        "model_not_found" | "not_found_error" => Some(ErrorCode::ModelNotFound),
        "invalid_prompt" | "invalid_image" => Some(ErrorCode::ProviderRejected),
        _ => None,
    });
    let message = message_of(error).unwrap_or_default();
    named.or_else(|| {
        OVERFLOW_PHRASES
            .iter()
            .any(|phrase| message.contains(phrase))
            .then_some(ErrorCode::ContextOverflow)
    })
}

/// The retryable statuses are those of OpenAI's and Anthropic's own clients.
fn code_of_status(status: u16) -> ErrorCode {
    match status {
        // A redirect is never followed, since the key would go along.
        300..=399 => ErrorCode::BadResponse,
        401 | 403 => ErrorCode::AuthFailed,
        402 => ErrorCode::QuotaExhausted,
        404 | 405 => ErrorCode::ModelNotFound,
        413 => ErrorCode::ContextOverflow,
        429 => ErrorCode::RateLimited,
        408 | 409 | 500.. => ErrorCode::ProviderUnavailable,
        _ => ErrorCode::ProviderRejected,
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok()
    };
    number("retry-after-ms", 1_000.0).or_else(|| number("retry-after", 1.0)).or_else(|| {
        let date = httpdate::parse_http_date(header("retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(name: &'static str, value: &str) -> Option<Duration> {
        retry_after(&HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]))
    }

    #[test]
    fn retry_after_is_read_in_each_form() {
        assert_eq!(wait("retry-after", "7"), Some(Duration::from_secs(7)));
        assert_eq!(wait("retry-after", "0.5"), Some(Duration::from_millis(500)));
        assert_eq!(wait("retry-after-ms", "250"), Some(Duration::from_millis(250)));
        assert_eq!(wait("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert!(
            wait("retry-after", "Fri, 31 Dec 9999 23:59:59 GMT").unwrap()
                > Duration::from_secs(1 << 30)
        );
    }

    #[test]
    fn a_senseless_retry_after_is_ignored() {
        for value in ["-1", "NaN", "1e400", "soon"] {
            assert_eq!(wait("retry-after", value), None, "{value}");
        }
    }
}

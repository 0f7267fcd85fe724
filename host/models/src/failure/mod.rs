//! Classifies a provider's errors into codes, and adds advice on the fix.
//!
//! Each message is the rest of a sentence that starts with the model's name.

mod tenant;
mod wording;

use std::time::{Duration, SystemTime};

use headstall_types::{Error, ErrorCode, text};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

pub(crate) use self::tenant::may_quote;
use super::Model;

/// A router wraps its provider's error, which may wrap another.
const MAX_WRAPPINGS: usize = 3;

pub fn from_response(status: StatusCode, headers: &HeaderMap, body: &str) -> Error {
    let parsed = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
    let report = Report::of(&parsed, MAX_WRAPPINGS);
    let code = match status {
        StatusCode::PAYLOAD_TOO_LARGE => ErrorCode::ContextOverflow,
        // An HTML page comes from a firewall, which has rejected the content and not the key.
        StatusCode::FORBIDDEN if body.trim_start().starts_with('<') => ErrorCode::ProviderRejected,
        _ => report.code().unwrap_or_else(|| code_of_status(status.as_u16())),
    };
    let answered =
        format!("answered {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
    let mut error = match report.message.as_deref().unwrap_or(body).trim() {
        "" => Error::new(code, answered.trim_end()),
        said => Error::new(code, format!("{}: {said}", answered.trim_end())),
    };
    error.status = Some(status.as_u16());
    error.with_retry_after(retry_after(headers).or_else(|| report.wait()))
}

/// An error that came inside a stream, after a status of 200.
pub fn from_event(error: &Value) -> Error {
    let report = Report::of(error, MAX_WRAPPINGS);
    let status = error["code"].as_u64().and_then(|code| code.try_into().ok());
    let code =
        report.code().or(status.map(code_of_status)).unwrap_or(match error["type"].as_str() {
            Some("invalid_request_error") => ErrorCode::ProviderRejected,
            _ => ErrorCode::ProviderUnavailable,
        });
    let message = format!("failed: {}", report.message.as_deref().unwrap_or("it gave no reason"));
    Error::new(code, message).with_retry_after(report.wait())
}

/// What a provider's error says, in whichever of the usual shapes it comes.
#[derive(Default)]
struct Report {
    message: Option<String>,
    /// The meaning of the provider's error code, if that code is known.
    named: Option<ErrorCode>,
    wait: Option<Duration>,
}

impl Report {
    fn of(reply: &Value, wrappings: usize) -> Self {
        let holders = [&reply["error"], &reply[0]["error"], &reply["detail"]];
        let error = holders.into_iter().find(|error| !error.is_null()).unwrap_or(reply);
        let message = match (error, &error["message"]) {
            (Value::String(text), _) | (_, Value::String(text)) => Some(text.clone()),
            _ => None,
        };
        let names = ["code", "type", "status"].into_iter().filter_map(|key| error[key].as_str());
        let delays = error["details"].as_array().into_iter().flatten();
        let mut delays =
            delays.filter_map(|detail| wording::duration(detail["retryDelay"].as_str()?));
        let seconds = [error, &error["metadata"]].into_iter().flat_map(|holder| {
            ["retry_after", "retry_after_seconds", "resets_in_seconds"].map(|key| &holder[key])
        });
        let mut seconds =
            seconds.filter_map(|value| Duration::try_from_secs_f64(value.as_f64()?).ok());
        let own = Self {
            message: message.map(|message| text::clip_message(&message)),
            named: names.filter_map(wording::of_name).next(),
            wait: delays.next().or(seconds.next()),
        };
        let cause = match &error["metadata"]["raw"] {
            _ if wrappings == 0 => return own,
            Value::Null => return own,
            Value::String(raw) => serde_json::from_str(raw).unwrap_or_else(|_| raw.as_str().into()),
            raw => raw.clone(),
        };
        let inner = Self::of(&cause, wrappings - 1);
        let said = inner.message.unwrap_or_else(|| text::clip_message(&cause.to_string()));
        let message = match error["metadata"]["provider_name"].as_str() {
            Some(provider) => format!("{} says: {said}", text::clip(provider, 100)),
            None => said,
        };
        Self {
            message: Some(message),
            named: inner.named.or(own.named),
            wait: inner.wait.or(own.wait),
        }
    }

    /// The message takes precedence over a rate-limit code, since providers also use that code for
    /// permanent refusals.
    fn code(&self) -> Option<ErrorCode> {
        let worded = || wording::of_message(self.message.as_deref()?);
        match &self.named {
            Some(ErrorCode::RateLimited) | None => worded().or(self.named.clone()),
            named => named.clone(),
        }
    }

    fn wait(&self) -> Option<Duration> {
        self.wait.or_else(|| wording::wait_in(self.message.as_deref()?))
    }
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

/// Adds the model's name and a fix to the message, whose keys must already be redacted.
pub fn explain(error: Error, model: &Model, sent_images: bool) -> Error {
    match model.provider.is_private {
        true => tenant::explain(error, model, sent_images),
        false => explain_in_full(error, model, sent_images),
    }
}

/// Tells the operator what [`explain`] keeps from a tenant. Call it once for each failed request.
pub fn log(error: &Error, model: &Model) {
    // An empty reply is in order once a turn has sent a message, or has yielded.
    let may_be_harmless = matches!(error.code(), ErrorCode::Cancelled | ErrorCode::EmptyReply);
    if model.provider.is_private && !may_be_harmless {
        tracing::warn!(code = %error.code(), "{}", explain_in_full(error.clone(), model, false));
    }
}

fn explain_in_full(error: Error, model: &Model, sent_images: bool) -> Error {
    let provider = format!("models.providers.{}", model.provider.id);
    let address = model.endpoint().map(|endpoint| {
        format!("{}{}", endpoint.url.origin().ascii_serialization(), endpoint.url.path())
    });
    let address = address.unwrap_or_default();
    let image_fix = || {
        format!(
            "if an image is the cause, send the message without it, or give the model \
             `input: [\"text\"]` in {provider}.models"
        )
    };
    let fix = match error.code() {
        ErrorCode::ProviderUnreachable => {
            format!("check that a server is running at {address}, or correct {provider}.baseUrl")
        }
        ErrorCode::AuthFailed if model.login().is_some() => {
            format!("the login was refused, so run `headstall login {}`", model.provider.id)
        }
        ErrorCode::QuotaExhausted if model.login().is_some() => {
            format!("wait until the plan's limit resets, or set {provider}.auth to \"api-key\"")
        }
        ErrorCode::AuthFailed if model.endpoint().is_ok_and(|endpoint| !endpoint.has_key) => {
            format!("no key was sent, so give one in {}", model.provider.key_setting())
        }
        ErrorCode::ProviderRejected | ErrorCode::ProviderUnavailable if sent_images => image_fix(),
        ErrorCode::ModelNotFound if sent_images && error.to_string().contains("image") => {
            image_fix()
        }
        ErrorCode::Refused => {
            "reword the message; if every later one is refused too, `/new` starts afresh".into()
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

/// The retryable statuses are those of OpenAI's and Anthropic's own clients.
fn code_of_status(status: u16) -> ErrorCode {
    match status {
        // A redirect is never followed, since that would forward the key.
        300..=399 => ErrorCode::BadResponse,
        401 | 403 => ErrorCode::AuthFailed,
        402 => ErrorCode::QuotaExhausted,
        404 | 405 => ErrorCode::ModelNotFound,
        413 => ErrorCode::ContextOverflow,
        429 => ErrorCode::RateLimited,
        // Groq answers 498 when a tier is full.
        408 | 409 | 498 | 500.. => ErrorCode::ProviderUnavailable,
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

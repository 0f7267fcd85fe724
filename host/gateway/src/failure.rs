//! Errors, as responses.

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use headstall_types::{Error, ErrorCode};
use schemars::JsonSchema;
use serde::Serialize;

/// The body of every response that is no success.
#[derive(Serialize, JsonSchema)]
pub struct Failure {
    pub error: Error,
}

/// What a handler or an extractor returns.
pub type Handled<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let error = self.error.for_a_tenant();
        respond(&error, Self { error: error.clone() })
    }
}

/// `body`, with the status and the headers that go with `error`.
pub fn respond(error: &Error, body: impl Serialize) -> Response {
    let status = status_of(error);
    let mut response = (status, Json(body)).into_response();
    if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
        let seconds = error.retry_after().map_or(1, |wait| wait.as_millis().div_ceil(1_000).max(1));
        response
            .headers_mut()
            .insert(RETRY_AFTER, u64::try_from(seconds).unwrap_or(u64::MAX).into());
    }
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

fn status_of(error: &Error) -> StatusCode {
    use ErrorCode::*;
    match error.code() {
        InvalidConfig | InvalidInput | InvalidRequest | MissingKey | UnknownModel
        | RuntimeUnavailable | Unsupported | PluginInvalid => StatusCode::BAD_REQUEST,
        Unauthorized => StatusCode::UNAUTHORIZED,
        Forbidden | Denied | Blocked => StatusCode::FORBIDDEN,
        NotFound | SessionNotFound | QuestionNotFound | PluginNotFound => StatusCode::NOT_FOUND,
        Conflict | ConsentNeeded | SessionBusy | Cancelled => StatusCode::CONFLICT,
        LimitExceeded => StatusCode::PAYLOAD_TOO_LARGE,
        PluginTrapped | PluginFailed => StatusCode::UNPROCESSABLE_ENTITY,
        QuotaExceeded => StatusCode::TOO_MANY_REQUESTS,
        Unavailable | StorageFailed => StatusCode::SERVICE_UNAVAILABLE,
        Internal => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::BAD_GATEWAY,
    }
}

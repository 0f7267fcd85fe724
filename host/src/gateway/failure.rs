//! Errors, as responses.

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Error, ErrorCode};

/// The body of every response that is no success.
#[derive(Serialize, JsonSchema)]
pub struct Failure {
    pub error: Error,
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let error = self.for_a_tenant();
        error.respond(Failure { error: error.clone() })
    }
}

impl Error {
    /// `body`, with the status and the headers that go with this error.
    pub(super) fn respond(&self, body: impl Serialize) -> Response {
        let mut response = (self.status(), Json(body)).into_response();
        let status = response.status();
        if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            let seconds =
                self.retry_after().map_or(1, |wait| wait.as_millis().div_ceil(1_000).max(1));
            response
                .headers_mut()
                .insert(RETRY_AFTER, u64::try_from(seconds).unwrap_or(u64::MAX).into());
        }
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }

    fn status(&self) -> StatusCode {
        use ErrorCode::*;
        match self.code() {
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
}

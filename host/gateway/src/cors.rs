//! Lets the pages of the sites in `tenants.cors.origins` call the tenants' routes.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::header::{CONTENT_DISPOSITION, LINK, LOCATION, ORIGIN, RETRY_AFTER};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tower::{Layer, ServiceExt};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use crate::Gateway;

/// A site that is taken off the list is locked out after this long at most.
const PREFLIGHT_LASTS: Duration = Duration::from_secs(600);

/// Only a request from a page pays for this.
pub async fn apply(State(gateway): State<Gateway>, request: Request, next: Next) -> Response {
    match request.headers().contains_key(ORIGIN) {
        true => Box::pin(policy(gateway).layer(next).oneshot(request)).await.into_response(),
        false => next.run(request).await,
    }
}

/// It allows no cookies, since a token is all that counts.
fn policy(gateway: Gateway) -> CorsLayer {
    let is_allowed = move |origin: &HeaderValue, request: &Parts| {
        request.uri.path().starts_with("/v1/")
            && origin.to_str().is_ok_and(|origin| gateway.0.host.allows_origin(origin))
    };
    let [applied, should_retry] =
        ["preference-applied", "x-should-retry"].map(HeaderName::from_static);
    CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(is_allowed))
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([CONTENT_DISPOSITION, LINK, LOCATION, RETRY_AFTER, applied, should_retry])
        .max_age(PREFLIGHT_LASTS)
}

//! The console's files, which are in the binary.

use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};

use super::exchange::Id;
use super::routes::no_route;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

/// Only the console's own scripts may run, and only the sanitiser can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src 'self' data: blob:; media-src blob:; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'; \
                      trusted-types dompurify worker";

pub async fn page() -> Response {
    file(Id("index.html".into())).await
}

pub async fn file(Id(name): Id<String>) -> Response {
    let Some(file) = FILES.get_file(&name) else { return no_route().await.into_response() };
    let media_type =
        format!("{}; charset=utf-8", mime_guess::from_path(name).first_or_text_plain());
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-cache"),
        (CONTENT_TYPE, &media_type),
    ];
    (headers, file.contents()).into_response()
}

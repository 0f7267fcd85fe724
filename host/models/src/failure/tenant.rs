//! A provider's errors in words for a tenant, who must learn nothing of the operator's set-up.

use headstall_types::{Error, ErrorCode, text};

use crate::Model;

pub fn explain(error: Error, model: &Model, sent_images: bool) -> Error {
    use ErrorCode::*;
    let wait = error.retry_after().map(|wait| format!("in {} s", wait.as_secs().max(1)));
    let later = format!("try again {}", wait.as_deref().unwrap_or("later"));
    let (what, fix) = match error.code() {
        ProviderUnreachable => ("cannot be reached", &*later),
        ProviderUnavailable => ("is not available", &*later),
        StreamCut => ("broke off", &*later),
        RateLimited => ("has too many requests", &*later),
        AuthFailed if model.provider.is_tenants => {
            ("refused your key", "check it in your settings")
        }
        QuotaExhausted if model.provider.is_tenants => ("has no credit left", "add some"),
        ModelNotFound if !sent_images => ("is not there", "choose another, or tell the operator"),
        AuthFailed | QuotaExhausted | BadResponse => ("is out of order", "tell the operator"),
        ProviderRejected | ModelNotFound if sent_images => {
            ("refused the request", "if an image is the cause, send the message without it")
        }
        ProviderRejected => ("refused the request", "if that goes on, start a new session"),
        ContextOverflow => ("cannot take so much text", "start a new session, or use `/compact`"),
        Refused => ("declined to answer", "reword the message, or start a new session"),
        // The host wrote these, so they quote no provider.
        _ => return super::explain_in_full(error, model, sent_images).for_a_tenant(),
    };
    let what = match may_quote(&error, model) {
        true => text::clip_message(&text::one_line(&error.to_string())),
        false => what.into(),
    };
    error.map_message(|_| format!("{} {}; {fix}", model.id, what.trim_end_matches('.')))
}

/// Whether the user may read what the provider said. A tenant may if it is about their own request
/// or account, and holds neither a page nor an address.
pub fn may_quote(error: &Error, model: &Model) -> bool {
    use ErrorCode::*;
    let is_theirs = match error.code() {
        ProviderRejected | ContextOverflow | Refused => true,
        AuthFailed | QuotaExhausted | RateLimited => model.provider.is_tenants,
        _ => false,
    };
    let said = error.to_string();
    !model.provider.is_private
        || is_theirs && !["</", "<!", "://"].iter().any(|mark| said.contains(mark))
}

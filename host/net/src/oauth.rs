//! Trades an OAuth 2 refresh token for an access token.

use anyhow::{Context, anyhow, ensure};
use headstall_types::address::is_loopback;
use headstall_types::text;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, Response};
use serde::Deserialize;
use url::{Url, form_urlencoded};

use super::read_at_most;

/// Far more than any token or metadata document takes.
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// A token endpoint's answer (RFC 6749, section 5.1).
#[derive(Deserialize)]
pub struct Tokens {
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub expires_in: Option<u32>,
    /// OpenID Connect adds this.
    pub id_token: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum RefreshError {
    /// Only a new sign-in can help.
    #[error("the refresh token was refused ({0})")]
    Refused(String),
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

/// Refreshes the tokens. `post` must be a request to the token endpoint.
pub async fn refresh(
    post: RequestBuilder,
    refresh_token: &str,
    fields: &[(&str, &str)],
) -> Result<Tokens, RefreshError> {
    let form = form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("grant_type", "refresh_token"), ("refresh_token", refresh_token)])
        .extend_pairs(fields)
        .finish();
    let post = post
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .header(ACCEPT, "application/json")
        .body(form);
    let response = post.send().await.context("cannot reach the token endpoint")?;
    let (status, body) = (response.status(), read_body(response).await?);
    // The body is never shown, because it may hold a token.
    match (serde_json::from_slice(&body), serde_json::from_slice(&body)) {
        (Ok(tokens), _) if status.is_success() => Ok(tokens),
        (_, Ok(Refusal { error })) if error == "invalid_grant" || error == "invalid_client" => {
            Err(RefreshError::Refused(error))
        }
        _ if status == 401 => Err(RefreshError::Refused(status.to_string())),
        (_, refusal) => {
            let error = refusal.map_or("no token".into(), |refusal| refusal.error);
            Err(anyhow!("the token endpoint answered {status}: {}", text::clip(&error, 100)).into())
        }
    }
}

pub async fn read_body(response: Response) -> anyhow::Result<Vec<u8>> {
    let body = read_at_most(response, MAX_RESPONSE_BYTES).await?;
    body.context("the authorization server's answer is too long")
}

/// Refuses an `endpoint` that `server` names, if credentials would go there less safely than to
/// the server itself.
pub fn check_endpoint(endpoint: &Url, server: &Url) -> anyhow::Result<()> {
    let is_beside = endpoint.origin() == server.origin()
        || (endpoint.scheme() == "http" && is_loopback(endpoint) && is_loopback(server));
    ensure!(
        endpoint.scheme() == "https" || is_beside,
        "its authorization server, {}, does not use HTTPS",
        endpoint.origin().ascii_serialization()
    );
    Ok(())
}

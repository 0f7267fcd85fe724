//! A platform's requests to a bot. The host checks that they are the platform's, by the recipe in the
//! connector's manifest.

use std::collections::HashMap;

use axum::http::HeaderMap;
use headstall_config::BotId;
use headstall_sandbox::contract::exports::connector::{Action, Event, Memory};
use headstall_sandbox::plugins::WebhookRecipe;
use headstall_types::{Error, ErrorCode, Result, TenantId};
use jiff::Timestamp;
use ring::hmac;

use super::Bot;
use crate::Host;

/// A request that is older could be a replay. This is Slack's figure.
const MAX_AGE_SECONDS: u64 = 300;

/// A request of a platform's.
#[doc(hidden)]
pub enum Webhook<'a> {
    Handshake(HashMap<String, String>),
    Event(&'a HeaderMap, Vec<u8>),
}

#[doc(hidden)]
impl Host {
    /// Returns the response's body, once the request's updates are on disk.
    pub async fn take_webhook(
        &self,
        tenant: TenantId,
        channel: &str,
        account: &str,
        request: Webhook<'_>,
    ) -> Result<String> {
        // A stranger learns nothing of which tenants and bots there are.
        let refused = || Error::new(ErrorCode::Unauthorized, "no bot here takes this request");
        let id = BotId::new(channel, account);
        id.check().map_err(|_| refused())?;
        let row = self.storage().bot(&tenant, &id.to_string()).await?.ok_or_else(refused)?;
        let bot = self.tenant(tenant).bot(&id).await?.and_then(Result::ok).ok_or_else(refused)?;
        let recipe = bot.connector().webhook.as_ref().ok_or_else(refused)?;
        match request {
            Webhook::Handshake(mut query) => {
                let handshake = recipe.handshake.as_ref().ok_or_else(refused)?;
                let pair = bot.secrets.get(&handshake.secret).zip(query.get(&handshake.parameter));
                let is_right = pair.is_some_and(|(secret, given)| is_same(secret, given));
                query.remove(&handshake.echo).filter(|_| is_right).ok_or_else(refused)
            }
            Webhook::Event(headers, body) => {
                let secret = bot.secrets.get(&recipe.secret).ok_or_else(refused)?;
                verify(recipe, secret, headers, &body, Timestamp::now()).ok_or_else(refused)?;
                bot.take_event(row.saved, body).await
            }
        }
    }
}

impl Bot {
    async fn take_event(&self, saved: String, body: Vec<u8>) -> Result<String> {
        if saved.is_empty() {
            return Err(Error::new(
                ErrorCode::Unavailable,
                "the bot has not started yet; try again soon",
            ));
        }
        let _call = self.allowance.calls.acquire().await;
        let progress =
            self.step(Memory { state: String::new(), saved }, Event::Webhook(body)).await?;
        let updates = self.screen(progress.updates).await?;
        if !updates.is_empty() {
            self.storage()
                .add_updates(&self.tenant.id, &self.id.to_string(), updates, None)
                .await?;
        }
        for action in progress.actions {
            if let Action::Request(request) = action {
                self.request(request).await;
            }
        }
        Ok(progress.body.unwrap_or_default())
    }
}

/// `None` unless the request is the platform's.
fn verify(
    recipe: &WebhookRecipe,
    secret: &str,
    headers: &HeaderMap,
    body: &[u8],
    now: Timestamp,
) -> Option<()> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let proof = header(&recipe.header)?.strip_prefix(&recipe.prefix)?;
    let Some(template) = &recipe.signs else { return is_same(secret, proof).then_some(()) };
    let is_recent = |text: &&str| {
        text.parse().is_ok_and(|at: i64| at.abs_diff(now.as_second()) <= MAX_AGE_SECONDS)
    };
    let timestamp = match &recipe.timestamp_header {
        Some(name) => header(name).filter(is_recent)?,
        None => "",
    };
    let template = template.replace("{timestamp}", timestamp);
    let (before, after) = template.split_once("{body}")?;
    let signed = [before.as_bytes(), body, after.as_bytes()].concat();
    hmac::verify(&key(secret), &signed, &hex::decode(proof).ok()?).ok()
}

/// Takes a time that says nothing about the secret.
fn is_same(secret: &str, given: &str) -> bool {
    let tag = hmac::sign(&key(secret), secret.as_bytes());
    hmac::verify(&key(secret), given.as_bytes(), tag.as_ref()).is_ok()
}

fn key(secret: &str) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())
}

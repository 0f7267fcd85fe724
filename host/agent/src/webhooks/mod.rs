//! A tenant's webhooks, as in Standard Webhooks.

mod send;

use base64::prelude::{BASE64_STANDARD, Engine};
use headstall_config::Config;
use headstall_store::{Delivery, DeliveryStatus, Notification, Storage, Webhook, WebhookEvent};
use headstall_types::ids::{Owner, random_bytes, random_hex};
use headstall_types::{Error, ErrorCode, Result, TenantId, UserId, address, text};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use url::Url;

use crate::{Outcome, Tenant, TurnResult};

/// Each gets its own copy of every event.
const MAX_WEBHOOKS: usize = 10;
const MAX_URL_BYTES: usize = 2_000;
const SECRET_PREFIX: &str = "whsec_";

/// What a webhook is sent.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Webhook")]
#[doc(hidden)]
pub struct WebhookBody<T> {
    r#type: WebhookEvent,
    /// When it happened.
    #[schemars(with = "String")]
    timestamp: Timestamp,
    tenant: TenantId,
    /// The end user whom it concerns.
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<UserId>,
    data: T,
}

#[doc(hidden)]
pub struct Webhooks<'a>(&'a Tenant);

pub fn notification(owner: &Owner, event: WebhookEvent, data: &impl Serialize) -> Notification {
    let Owner { tenant, user } = owner.clone();
    let body = WebhookBody { r#type: event, timestamp: Timestamp::now(), tenant, user, data };
    Notification { event, body: json!(body).to_string(), only: None }
}

pub fn notification_of_result(owner: &Owner, result: &TurnResult) -> Notification {
    let event = match result.outcome {
        Outcome::Completed { .. } => WebhookEvent::TurnCompleted,
        Outcome::Failed { .. } => WebhookEvent::TurnFailed,
        Outcome::Interrupted => WebhookEvent::TurnInterrupted,
    };
    notification(owner, event, result)
}

#[doc(hidden)]
impl Tenant {
    pub fn webhooks(&self) -> Webhooks<'_> {
        Webhooks(self)
    }
}

impl Webhooks<'_> {
    pub async fn list(&self) -> Result<Vec<Webhook>> {
        self.storage().webhooks(&self.0.id).await
    }

    pub async fn get(&self, id: &str) -> Result<Webhook> {
        let found = self.list().await?.into_iter().find(|webhook| webhook.id == id);
        found.ok_or_else(|| Error::new(ErrorCode::NotFound, "there is no webhook with that id"))
    }

    /// Returns it with the secret that signs its deliveries.
    pub async fn create(
        &self,
        url: String,
        events: Vec<WebhookEvent>,
    ) -> Result<(Webhook, String)> {
        if self.list().await?.len() >= MAX_WEBHOOKS {
            return Err(Error::invalid_input(format!(
                "a tenant may have {MAX_WEBHOOKS} webhooks; remove one"
            )));
        }
        let secret = format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(random_bytes::<32>()));
        let webhook =
            Webhook { id: random_hex(), url, events, enabled: true, created: Timestamp::now() };
        Ok((self.put(webhook, Some(&secret), "webhook.create").await?, secret))
    }

    pub async fn change(&self, webhook: Webhook) -> Result<Webhook> {
        self.put(webhook, None, "webhook.change").await
    }

    /// Its deliveries go too, sent or not.
    pub async fn remove(&self, id: &str) -> Result<()> {
        self.storage().remove_webhook(&self.0.id, &self.get(id).await?.id).await?;
        self.storage().audit(&self.0.id, "webhook.remove", json!({ "id": id })).await;
        Ok(())
    }

    /// Up to `limit`, the newest first, from behind the one with the id `after`.
    pub async fn deliveries(
        &self,
        id: &str,
        status: Option<DeliveryStatus>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Delivery>> {
        self.storage().deliveries(&self.0.id, &self.get(id).await?.id, status, after, limit).await
    }

    /// A delivery, with its body.
    pub async fn delivery(&self, id: &str, delivery: &str) -> Result<(Delivery, String)> {
        let id = self.get(id).await?.id;
        self.storage().delivery(&self.0.id, &id, plain(delivery)?).await?.ok_or_else(no_delivery)
    }

    pub async fn send_again(&self, id: &str, delivery: &str) -> Result<()> {
        if !self.get(id).await?.enabled {
            return Err(Error::new(ErrorCode::Conflict, "this webhook is off; enable it first"));
        }
        let is_queued = self.storage().redeliver(&self.0.id, id, plain(delivery)?).await?;
        is_queued.then_some(()).ok_or_else(no_delivery)
    }

    async fn put(
        &self,
        mut webhook: Webhook,
        secret: Option<&str>,
        action: &str,
    ) -> Result<Webhook> {
        let url =
            Url::parse(webhook.url.trim()).ok().filter(|url| url.as_str().len() <= MAX_URL_BYTES);
        let url = url
            .ok_or_else(|| Error::invalid_input("give a `url` such as https://example.com/hook"))?;
        if webhook.enabled && !is_allowed_though_private(&self.0.host.config(), &url) {
            require_public(&url)?;
        }
        webhook.url = url.into();
        webhook.events =
            WebhookEvent::ALL.iter().copied().filter(|one| webhook.events.contains(one)).collect();
        if webhook.events.is_empty() {
            return Err(Error::invalid_input("list some `events`, or leave that out for all"));
        }
        self.storage().put_webhook(&self.0.id, &webhook, secret).await?;
        // The URL may hold a secret.
        let detail =
            json!({ "id": webhook.id, "events": webhook.events, "enabled": webhook.enabled });
        self.storage().audit(&self.0.id, action, detail).await;
        Ok(webhook)
    }

    fn storage(&self) -> &Storage {
        self.0.host.storage()
    }
}

fn is_allowed_though_private(config: &Config, url: &Url) -> bool {
    config.sections.tenants.webhooks.private_origins.contains(&url.origin().ascii_serialization())
}

/// A name's addresses are checked later, at each connection.
fn require_public(url: &Url) -> Result<()> {
    address::may_be_public(url).then_some(()).ok_or_else(|| {
        Error::invalid_input(
            "a webhook must have an https:// address on the internet, unless the operator lists its \
             origin in tenants.webhooks.privateOrigins",
        )
    })
}

fn plain(id: &str) -> Result<&str> {
    text::is_plain_name(id, 64).then_some(id).ok_or_else(no_delivery)
}

fn no_delivery() -> Error {
    Error::new(
        ErrorCode::NotFound,
        "there is no such delivery; each goes with its session, or after a week",
    )
}

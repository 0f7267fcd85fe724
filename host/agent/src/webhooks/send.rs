//! The job that sends one conversation's deliveries to one webhook, in order.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use headstall_net::PrivateAddress;
use headstall_store::{Attempt, DeliveryStatus, PendingDelivery};
use headstall_types::{Error, Result};
use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use ring::hmac;
use serde_json::json;
use url::Url;

use super::{SECRET_PREFIX, is_allowed_though_private, require_public};
use crate::Tenant;

/// Standard Webhooks advises 15 to 30 seconds, and retries over several days.
const TIMEOUT: Duration = Duration::from_secs(15);
const GIVE_UP_AFTER: Duration = Duration::from_secs(3 * 24 * 60 * 60);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);
const KEPT_ATTEMPTS: usize = 10;

impl Tenant {
    /// Returns when to go on, if a delivery has to be tried again.
    pub(crate) async fn send_webhooks(&self, job_name: &str) -> Result<Option<Timestamp>> {
        let (webhook, conversation) = job_name.split_once(' ').unwrap_or_default();
        let (storage, account) = (self.host.storage(), self.account());
        loop {
            let _place = account.webhooks.acquire().await;
            let Some(mut delivery) = storage.next_delivery(&self.id, webhook, conversation).await?
            else {
                return Ok(None);
            };
            let at = Timestamp::now();
            let answer = self.post(&delivery, at).await;
            let status = answer.as_ref().ok().map(|(status, _)| *status);
            let age: Duration = at.duration_since(delivery.since).try_into().unwrap_or_default();
            let is_gone = status == Some(StatusCode::GONE);
            let outcome = match status {
                Some(status) if status.is_success() => DeliveryStatus::Delivered,
                _ if is_gone || !delivery.is_enabled || age > GIVE_UP_AFTER => {
                    DeliveryStatus::Failed
                }
                _ => DeliveryStatus::Pending,
            };
            let (status, error) = (status.map(|status| status.as_u16()), answer.clone().err());
            delivery.attempts.drain(..delivery.attempts.len().saturating_sub(KEPT_ATTEMPTS - 1));
            delivery.attempts.push(Attempt { at, status, error });
            if is_gone {
                storage.disable_webhook(&self.id, webhook).await?;
            }
            storage.record_delivery(&self.id, webhook, &delivery, outcome).await?;
            match outcome {
                DeliveryStatus::Delivered => {}
                DeliveryStatus::Failed => {
                    let detail = json!({ "id": webhook, "delivery": delivery.id });
                    storage.audit(&self.id, "webhook.fail", detail).await;
                }
                DeliveryStatus::Pending => {
                    let asked_for = answer.ok().and_then(|(_, wait)| wait).unwrap_or_default();
                    // Waiting half of its age makes the pauses grow, and spreads deliveries out.
                    let pause = (age / 2).max(asked_for).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                    return Ok(Some(Timestamp::now() + pause));
                }
            }
        }
    }

    /// Returns the answer's status and its `Retry-After`, or what the tenant is told of a failure.
    async fn post(
        &self,
        PendingDelivery { id, body, url, is_enabled, secret, .. }: &PendingDelivery,
        at: Timestamp,
    ) -> Result<(StatusCode, Option<Duration>), String> {
        if !is_enabled {
            return Err("the webhook was off".into());
        }
        let (url, clients) =
            (Url::parse(url).map_err(|cause| cause.to_string())?, &self.host.resources.http);
        let client = match is_allowed_though_private(&self.host.config(), &url) {
            true => clients.unguarded(&url),
            false => {
                require_public(&url).map_err(|error| error.to_string())?;
                clients.public_for(&url).await
            }
        };
        let signature =
            sign(secret, id, at.as_second(), body).map_err(|error| error.to_string())?;
        let request = client
            .map_err(describe)?
            .post(url)
            .timeout(TIMEOUT)
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", at.as_second())
            .header("webhook-signature", signature);
        let response =
            request.body(body.clone()).send().await.map_err(|cause| describe(cause.into()))?;
        let wait =
            response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Ok((response.status(), wait.map(Duration::from_secs)))
    }
}

fn sign(secret: &str, id: &str, timestamp: i64, body: &str) -> Result<String> {
    let key = BASE64_STANDARD
        .decode(secret.trim_start_matches(SECRET_PREFIX))
        .map_err(Error::internal)?;
    let signed = format!("{id}.{timestamp}.{body}");
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), signed.as_bytes());
    Ok(format!("v1,{}", BASE64_STANDARD.encode(tag)))
}

fn describe(cause: anyhow::Error) -> String {
    match cause.downcast_ref::<reqwest::Error>() {
        _ if PrivateAddress::caused(&cause) => {
            "its host has a private address, which only tenants.webhooks.privateOrigins can allow"
                .into()
        }
        Some(cause) if cause.is_timeout() => format!("no answer came in {} s", TIMEOUT.as_secs()),
        _ => headstall_types::text::clip_line(&cause.root_cause().to_string()),
    }
}

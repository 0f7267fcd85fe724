//! Webhooks, and their deliveries. A delivery is a row of the outbox, written in the transaction
//! that it reports. Each webhook gets one session's deliveries in order, from a job of their own.

use std::time::Duration;

use headstall_types::ids::{SessionKey, random_hex};
use headstall_types::{Result, TenantId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::jobs::{self, JobKind, OR_SOONER};
use super::sql::{Batch, Json, Row, sql};
use super::steps::Rows;
use super::{SecretKind, Storage, secrets};

/// How long a delivery that has ended can be inspected and sent again.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const IS_PENDING: &str = "is_sent = 0 AND failure IS NULL";

/// What a webhook can be told of.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
pub enum WebhookEvent {
    #[serde(rename = "turn.completed")]
    #[strum(serialize = "turn.completed")]
    TurnCompleted,
    #[serde(rename = "turn.failed")]
    #[strum(serialize = "turn.failed")]
    TurnFailed,
    #[serde(rename = "turn.interrupted")]
    #[strum(serialize = "turn.interrupted")]
    TurnInterrupted,
    #[serde(rename = "question.asked")]
    #[strum(serialize = "question.asked")]
    QuestionAsked,
    #[serde(rename = "approval.requested")]
    #[strum(serialize = "approval.requested")]
    ApprovalRequested,
    #[serde(rename = "heartbeat.notified")]
    #[strum(serialize = "heartbeat.notified")]
    HeartbeatNotified,
    #[serde(rename = "cap.warning")]
    #[strum(serialize = "cap.warning")]
    CapWarning,
    #[serde(rename = "cap.reached")]
    #[strum(serialize = "cap.reached")]
    CapReached,
    #[serde(rename = "cron.completed")]
    #[strum(serialize = "cron.completed")]
    CronCompleted,
    #[serde(rename = "cron.failed")]
    #[strum(serialize = "cron.failed")]
    CronFailed,
    #[serde(rename = "generation.ended")]
    #[strum(serialize = "generation.ended")]
    GenerationEnded,
}

impl WebhookEvent {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
}

/// An address that is told of a tenant's events.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Webhook {
    pub id: String,
    pub url: String,
    pub events: Vec<WebhookEvent>,
    /// While it is off, nothing is queued for it. An answer of 410 switches it off.
    pub enabled: bool,
    #[schemars(with = "String")]
    pub created: Timestamp,
}

/// An event for all of a tenant's webhooks that want it.
pub struct Notification {
    pub event: WebhookEvent,
    /// JSON.
    pub body: String,
    /// The id of the one webhook that gets it, whichever events that wants.
    pub only: Option<String>,
}

/// One event for one webhook.
#[derive(Serialize, JsonSchema)]
pub struct Delivery {
    /// Its header `webhook-id`, which is the same in every attempt.
    pub id: String,
    pub event: WebhookEvent,
    pub status: DeliveryStatus,
    /// The latest few, the oldest first.
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryStatus {
    Pending,
    Delivered,
    Failed,
}

/// One try at a delivery.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The HTTP status of the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Why there was no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// All that is needed to try a delivery.
pub struct PendingDelivery {
    pub id: String,
    pub body: String,
    /// When it was queued, or last queued again.
    pub since: Timestamp,
    pub attempts: Vec<Attempt>,
    pub url: String,
    pub is_enabled: bool,
    pub secret: String,
    row: i64,
}

impl Notification {
    pub(crate) fn add_to(self, mut batch: Batch, tenant: &TenantId, conversation: &str) -> Batch {
        let (event, now) = (self.event.to_string(), Timestamp::now());
        let only = self.only.unwrap_or_default();
        let wanting = r#"FROM webhooks WHERE tenant = ?1 AND enabled = 1
                         AND (id = ?5 OR ?5 = '' AND events LIKE '%"' || ?4 || '"%')"#;
        let insert = format!(
            "INSERT INTO outbox (tenant, conversation, webhook, since, event, message, payload)
             SELECT tenant, ?2, id, ?3, ?4, ?6, ?7 {wanting}"
        );
        let schedule = format!(
            "INSERT INTO jobs (tenant, kind, name, due, since)
             SELECT tenant, 'webhook', id || ' ' || ?2, ?3, ?3 {wanting} {OR_SOONER}"
        );
        let id = message_id(now) + &random_hex();
        batch.statements.extend([
            sql!(insert, tenant, conversation, now, &event, &only, id, self.body),
            sql!(schedule, tenant, conversation, now, event, only),
        ]);
        batch.waking(jobs::TOPIC.into())
    }
}

impl Batch {
    pub(crate) fn notifying(self, key: &SessionKey, notification: Option<Notification>) -> Self {
        match notification {
            Some(notification) => notification.add_to(self, &key.tenant, &key.stored_id()),
            None => self,
        }
    }
}

impl Storage {
    /// The oldest first.
    pub async fn webhooks(&self, tenant: &TenantId) -> Result<Vec<Webhook>> {
        let select = "SELECT id, url, events, enabled, created FROM webhooks WHERE tenant = ?1 ORDER BY created, id";
        let read = |row: &mut Row| {
            let (id, url, events) = (row.take()?, row.take()?, row.json()?);
            Ok(Webhook { id, url, events, enabled: row.take()?, created: row.take()? })
        };
        self.rows(sql!(select, tenant).quick(), read).await
    }

    /// Adds or replaces a webhook. A new one needs a `secret`.
    pub async fn put_webhook(
        &self,
        tenant: &TenantId,
        Webhook { id, url, events, enabled, created }: &Webhook,
        secret: Option<&str>,
    ) -> Result<()> {
        let upsert = "INSERT INTO webhooks VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                      ON CONFLICT (tenant, id) DO UPDATE SET url = ?3, events = ?4, enabled = ?5";
        let upsert = sql!(upsert, tenant, id, url, Json(events), *enabled, *created);
        let secret =
            secret.map(|secret| self.secret_upsert(tenant, SecretKind::Webhook, id, secret));
        self.revise(tenant, [upsert].into_iter().chain(secret.transpose()?)).await.map(drop)
    }

    pub async fn disable_webhook(&self, tenant: &TenantId, id: &str) -> Result<()> {
        let update = "UPDATE webhooks SET enabled = 0 WHERE tenant = ?1 AND id = ?2";
        self.run(sql!(update, tenant, id)).await.map(drop)
    }

    pub async fn remove_webhook(&self, tenant: &TenantId, id: &str) -> Result<()> {
        let delete = sql!("DELETE FROM webhooks WHERE tenant = ?1 AND id = ?2", tenant, id);
        self.revise(tenant, [delete, secrets::deletion(tenant, SecretKind::Webhook, id)]).await?;
        let filter = sql!("tenant = ?1 AND webhook = ?2", tenant, id);
        let rows = Rows { table: "outbox", filter, order: "message".into(), payload: "payload" };
        self.delete_in_steps(tenant, rows).await
    }

    /// Up to `limit` deliveries, the newest first, from behind the one with the id `after`.
    pub async fn deliveries(
        &self,
        tenant: &TenantId,
        webhook: &str,
        status: Option<DeliveryStatus>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Delivery>> {
        let test = match status {
            Some(DeliveryStatus::Pending) => IS_PENDING,
            Some(DeliveryStatus::Delivered) => "is_sent = 1",
            Some(DeliveryStatus::Failed) => "failure IS NOT NULL",
            None => "1 = 1",
        };
        let select = format!(
            "SELECT {DELIVERY} FROM outbox WHERE tenant = ?1 AND webhook = ?2 AND message < ?3 AND {test}
             ORDER BY message DESC LIMIT ?4"
        );
        let select = sql!(select, tenant, webhook, after.unwrap_or("z"), limit);
        self.report(Some(tenant), select, delivery).await
    }

    /// A delivery, with its body.
    pub async fn delivery(
        &self,
        tenant: &TenantId,
        webhook: &str,
        id: &str,
    ) -> Result<Option<(Delivery, String)>> {
        let select = format!("SELECT {DELIVERY}, payload FROM outbox WHERE {ONE}");
        let read = |row: &mut Row| Ok((delivery(row)?, row.take()?));
        Ok(self.rows(sql!(select, tenant, webhook, id), read).await?.pop())
    }

    /// Queues a delivery again, and says whether there is one.
    pub async fn redeliver(&self, tenant: &TenantId, webhook: &str, id: &str) -> Result<bool> {
        let update = format!(
            "UPDATE outbox SET is_sent = 0, failure = NULL, since = ?4 WHERE {ONE} RETURNING 1"
        );
        let schedule = format!(
            "INSERT INTO jobs (tenant, kind, name, due, since)
             SELECT tenant, '{}', webhook || ' ' || conversation, ?4, ?4 FROM outbox WHERE {ONE} {OR_SOONER}",
            JobKind::Webhook
        );
        let bound = |text: String| sql!(text, tenant, webhook, id, Timestamp::now());
        self.run(Batch::of([bound(schedule), bound(update)]).synced().waking(jobs::TOPIC.into()))
            .await
    }

    /// A conversation's oldest pending delivery to a webhook.
    pub async fn next_delivery(
        &self,
        tenant: &TenantId,
        webhook: &str,
        conversation: &str,
    ) -> Result<Option<PendingDelivery>> {
        // The `|| ''` makes SQLite go by the conversation, which has far fewer rows.
        let select = format!(
            "SELECT sealed, message, payload, since, attempts, url, enabled, outbox.id FROM outbox
             JOIN webhooks ON webhooks.tenant = ?1 AND webhooks.id = ?2
             JOIN secrets ON secrets.tenant = ?1 AND secrets.name = ?4
             WHERE outbox.tenant = ?1 AND conversation = ?3 AND webhook || '' = ?2 AND {IS_PENDING}
             ORDER BY outbox.id LIMIT 1"
        );
        let name = SecretKind::Webhook.stored(webhook);
        let read = |row: &mut Row| {
            Ok(PendingDelivery {
                secret: self.unseal(tenant, &name, &row.take::<Vec<u8>>()?)?,
                id: row.take()?,
                body: row.take()?,
                since: row.take()?,
                attempts: row.json()?,
                url: row.take()?,
                is_enabled: row.take()?,
                row: row.take()?,
            })
        };
        Ok(self.rows(sql!(select, tenant, webhook, conversation, &name), read).await?.pop())
    }

    /// Stores a delivery's `attempts` and `status`, and removes a few of the webhook's old ones.
    pub async fn record_delivery(
        &self,
        tenant: &TenantId,
        webhook: &str,
        delivery: &PendingDelivery,
        status: DeliveryStatus,
    ) -> Result<()> {
        let prune = format!(
            "DELETE FROM outbox WHERE id IN (SELECT id FROM outbox
             WHERE tenant = ?1 AND webhook = ?2 AND message < ?3 AND since < ?4 AND NOT ({IS_PENDING}) LIMIT 16)"
        );
        let old = Timestamp::now() - KEPT_FOR;
        let failure = (status == DeliveryStatus::Failed).then(|| "given up".to_owned());
        let update = sql!(
            "UPDATE outbox SET attempts = ?2, is_sent = ?3, failure = ?4 WHERE id = ?1",
            delivery.row,
            Json(&delivery.attempts),
            status == DeliveryStatus::Delivered,
            failure,
        );
        let batch = Batch::of([sql!(prune, tenant, webhook, message_id(old), old), update]);
        self.run(batch.idempotent()).await.map(drop)
    }
}

const ONE: &str = "tenant = ?1 AND webhook = ?2 AND message = ?3";
const DELIVERY: &str = "message, event, is_sent, failure IS NOT NULL, attempts";

fn delivery(row: &mut Row) -> anyhow::Result<Delivery> {
    let (id, event) = (row.take()?, row.take::<String>()?.parse()?);
    let status = match (row.take()?, row.take()?) {
        (true, _) => DeliveryStatus::Delivered,
        (false, true) => DeliveryStatus::Failed,
        (false, false) => DeliveryStatus::Pending,
    };
    Ok(Delivery { id, event, status, attempts: row.json()? })
}

/// The start of the ids of deliveries that are made at this time.
fn message_id(at: Timestamp) -> String {
    format!("msg_{:014x}", at.as_microsecond())
}

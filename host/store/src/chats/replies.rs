//! The outbox's rows for chats. A job for each conversation sends them in order.

use headstall_types::{Chat, Result, TenantId};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::conversation_of;
use crate::jobs::{self, JobKind};
use crate::sql::{Batch, Json, Row, sql};
use crate::{Job, Storage};

/// Something that is to go to a chat.
pub struct ChatItem {
    conversation: String,
    payload: String,
}

pub struct PendingItem<T> {
    pub id: i64,
    pub since: Timestamp,
    pub payload: T,
    /// Whether more are behind it.
    pub has_next: bool,
}

impl ChatItem {
    pub fn new(chat: &Chat, payload: &impl Serialize) -> Self {
        Self { conversation: conversation_of(chat), payload: json!(payload).to_string() }
    }
}

impl Batch {
    pub(crate) fn sending(mut self, tenant: &TenantId, item: Option<ChatItem>) -> Self {
        let Some(ChatItem { conversation, payload }) = item else { return self };
        let insert =
            "INSERT INTO outbox (tenant, conversation, payload, since) VALUES (?1, ?2, ?3, ?4)";
        self.statements.extend([
            sql!(insert, tenant, &conversation, payload, Timestamp::now()),
            jobs::schedule(tenant, JobKind::Reply, &conversation),
        ]);
        self.waking(jobs::TOPIC.into())
    }
}

impl Storage {
    pub async fn send_to_chat(&self, tenant: &TenantId, item: ChatItem) -> Result<()> {
        self.run_paced(tenant, Batch::default().sending(tenant, Some(item))).await.map(drop)
    }
}

/// For the job that sends a conversation's items.
impl Job {
    pub async fn next_item<T: DeserializeOwned>(&self) -> Result<Option<PendingItem<T>>> {
        let own = "FROM outbox WHERE tenant = ?1 AND conversation = ?2";
        let select = format!(
            "SELECT id, since, payload, id < (SELECT max(id) {own}) {own} ORDER BY id LIMIT 1"
        );
        let read = |row: &mut Row| {
            Ok(PendingItem {
                id: row.take()?,
                since: row.take()?,
                payload: row.json()?,
                has_next: row.take()?,
            })
        };
        Ok(self.storage.rows(sql!(select, &self.tenant, &self.name), read).await?.pop())
    }

    pub async fn progress<T: DeserializeOwned + Default>(&self) -> Result<T> {
        let select = "SELECT progress FROM sendings WHERE tenant = ?1 AND conversation = ?2";
        let select = sql!(select, &self.tenant, &self.name).quick();
        Ok(self.storage.rows(select, Row::json).await?.pop().unwrap_or_default())
    }

    /// Stores `progress`, and removes the item that is `done`. Returns false if another process has
    /// taken the job over.
    pub async fn set_progress<T: Serialize + Default + PartialEq>(
        &self,
        progress: &T,
        done: Option<i64>,
    ) -> Result<bool> {
        let upsert = "INSERT INTO sendings VALUES (?1, ?2, ?3) ON CONFLICT (tenant, conversation) DO UPDATE SET progress = ?3";
        let change = match *progress == T::default() {
            true => sql!(
                "DELETE FROM sendings WHERE tenant = ?1 AND conversation = ?2",
                &self.tenant,
                &self.name
            ),
            false => sql!(upsert, &self.tenant, &self.name, Json(progress)),
        };
        let delete = done.map(|id| sql!("DELETE FROM outbox WHERE id = ?1", id));
        self.storage
            .run(Batch::of(delete.into_iter().chain([change, self.fence()])).idempotent())
            .await
    }
}

//! The outbox. An item is written in the same transaction as the work that produced it. Each
//! conversation has a job that sends its items in order.

use headstall_types::{Result, TenantId};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Storage;
use super::chats::ChatItem;
use super::jobs::{self, Job, JobKind};
use super::sql::{Batch, Json, Row, Statement, sql};

pub struct Outgoing<T> {
    pub id: i64,
    pub payload: T,
}

impl Job {
    /// Like [`Self::finish`], but also adds `payload` to the outbox.
    pub async fn finish_sending(
        self,
        next: Option<Timestamp>,
        conversation: &str,
        payload: &impl Serialize,
        for_chat: Option<ChatItem>,
    ) -> Result<()> {
        let all = Batch::of(insertion(&self.tenant, conversation, payload))
            .sending(&self.tenant, for_chat);
        self.finish_with(next, all.statements).await
    }
}

impl Storage {
    /// The conversation's oldest item that has been neither delivered nor given up.
    pub async fn next_outgoing<T: DeserializeOwned>(
        &self,
        tenant: &TenantId,
        conversation: &str,
    ) -> Result<Option<Outgoing<T>>> {
        let select = "SELECT id, payload FROM outbox
                      WHERE tenant = ?1 AND conversation = ?2 AND webhook = '' AND failure IS NULL ORDER BY id LIMIT 1";
        let read = |row: &mut Row| Ok(Outgoing { id: row.take()?, payload: row.json()? });
        Ok(self.rows(sql!(select, tenant, conversation), read).await?.pop())
    }

    /// Gives up on the oldest item, so that later ones can be sent. Its row keeps the reason.
    pub async fn give_up_outgoing(
        &self,
        tenant: &TenantId,
        conversation: &str,
        why: String,
    ) -> Result<()> {
        let update = "UPDATE outbox SET failure = ?3 WHERE id = (SELECT min(id) FROM outbox
                      WHERE tenant = ?1 AND conversation = ?2 AND webhook = '' AND failure IS NULL)";
        self.run(sql!(update, tenant, conversation, why)).await.map(drop)
    }
}

/// Add this to the batch that delivers the item. It rolls that batch back if the item has been
/// delivered already.
pub(crate) fn delivered(id: i64) -> Statement {
    sql!("DELETE FROM outbox WHERE id = ?1 RETURNING 1", id).guard()
}

/// The statements that add `payload` to the outbox of a session, and schedule its delivery.
pub(crate) fn insertion(
    tenant: &TenantId,
    conversation: &str,
    payload: &impl Serialize,
) -> [Statement; 2] {
    let insert = "INSERT INTO outbox (tenant, conversation, payload) VALUES (?1, ?2, ?3)";
    [
        sql!(insert, tenant, conversation, Json(payload)),
        jobs::schedule(tenant, JobKind::Delivery, conversation),
    ]
}

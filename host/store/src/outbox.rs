//! What must be delivered. It is written with the work that produced it, and sent in order for each
//! conversation, by a job of that conversation's.

use headstall_types::{Result, TenantId};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Storage;
use super::jobs::{self, Job, JobKind};
use super::sql::{Json, Row, Statement, sql};

pub struct Outgoing<T> {
    pub id: i64,
    pub payload: T,
}

impl Job {
    /// Like [`Self::finish`], with something to deliver.
    pub async fn finish_sending(
        self,
        next: Option<Timestamp>,
        conversation: &str,
        payload: &impl Serialize,
    ) -> Result<()> {
        let insert = "INSERT INTO outbox (tenant, conversation, payload) VALUES (?1, ?2, ?3)";
        let insert = sql!(insert, &self.tenant, conversation, Json(payload));
        let deliver = jobs::schedule(&self.tenant, JobKind::Delivery, conversation);
        self.finish_with(next, vec![insert, deliver]).await
    }
}

impl Storage {
    /// The oldest that has been neither delivered nor given up.
    pub async fn next_outgoing<T: DeserializeOwned>(
        &self,
        tenant: &TenantId,
        conversation: &str,
    ) -> Result<Option<Outgoing<T>>> {
        let select = "SELECT id, payload FROM outbox
                      WHERE tenant = ?1 AND conversation = ?2 AND failure IS NULL ORDER BY id LIMIT 1";
        let read = |row: &mut Row| Ok(Outgoing { id: row.take()?, payload: row.json()? });
        Ok(self.rows(sql!(select, tenant, conversation), read).await?.pop())
    }

    /// Lets the others pass the oldest. It is kept, with the reason.
    pub async fn give_up_outgoing(
        &self,
        tenant: &TenantId,
        conversation: &str,
        why: String,
    ) -> Result<()> {
        let update = "UPDATE outbox SET failure = ?3 WHERE id = (SELECT min(id) FROM outbox
                      WHERE tenant = ?1 AND conversation = ?2 AND failure IS NULL)";
        self.run(sql!(update, tenant, conversation, why)).await.map(drop)
    }
}

/// Goes in the batch that delivers it, and undoes that batch if another has.
pub(crate) fn delivered(id: i64) -> Statement {
    sql!("DELETE FROM outbox WHERE id = ?1 RETURNING 1", id).guard()
}

//! What has come in from chats. Each update is stored before it is acknowledged, and a job for its
//! conversation deals with it once.

use std::time::Duration;

use headstall_types::{Error, Result, TenantId};
use jiff::Timestamp;
use strum::{Display, EnumString};

use super::{ChatItem, bots};
use crate::jobs::{self, JobKind, OR_SOONER};
use crate::sql::{Batch, Row, Statement, sql};
use crate::{Job, Storage};

/// WhatsApp sends an update again for up to a week.
const KEPT_FOR: Duration = Duration::from_secs(8 * 24 * 60 * 60);
/// A message may be the answer to a question for a secret, so all are sealed, under this name.
const LABEL: &str = "update";

pub struct NewUpdate {
    pub key: String,
    pub conversation: String,
    pub payload: String,
}

pub struct StoredUpdate {
    pub id: i64,
    pub at: Timestamp,
    pub stage: Stage,
    pub payload: String,
}

#[derive(Clone, Copy, PartialEq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Waiting,
    /// It is a command that has been started.
    Running,
    /// It has not mentioned the bot, and goes along with the next message that does.
    Context,
}

impl Storage {
    /// Puts the updates that are new on disk. With the bot's job, it stores `saved` too, and returns
    /// false if another process has taken that over.
    pub async fn add_updates(
        &self,
        tenant: &TenantId,
        bot: &str,
        updates: Vec<NewUpdate>,
        held: Option<(&Job, &str)>,
    ) -> Result<bool> {
        let now = Timestamp::now();
        let expire = "DELETE FROM updates WHERE id IN (SELECT id FROM updates WHERE tenant = ?1 AND at < ?2 LIMIT ?3)";
        let mut statements = vec![sql!(expire, tenant, now - KEPT_FOR, 16 + updates.len())];
        for NewUpdate { key, conversation, payload } in updates {
            let insert =
                "INSERT INTO updates (tenant, bot, key, conversation, at, stage, holder, payload)
                          VALUES (?1, ?2, ?3, ?4, ?5, 'waiting', 0, ?6) ON CONFLICT DO NOTHING";
            let sealed = hex::encode(self.seal(tenant, LABEL, &payload)?);
            statements.push(sql!(insert, tenant, bot, key, &conversation, now, sealed));
            statements.push(jobs::schedule(tenant, JobKind::Update, &conversation));
        }
        statements.extend(held.map(|(_, saved)| bots::set("saved", tenant, bot, saved)));
        statements.push(held.map_or(sql!("SELECT 1"), |(job, _)| job.fence()));
        self.run_paced(tenant, Batch::of(statements).synced().waking(jobs::TOPIC.into())).await
    }

    /// Schedules each of the bot's conversations that has updates which are not dealt with.
    pub async fn resume_updates(&self, tenant: &TenantId, bot: &str) -> Result<()> {
        let open = "FROM updates WHERE tenant = ?1 AND bot || '' = ?2 AND stage <> 'done' AND stage <> 'context'";
        if !self.run(sql!(format!("SELECT 1 {open} LIMIT 1"), tenant, bot)).await? {
            return Ok(());
        }
        let insert = format!(
            "INSERT INTO jobs (tenant, kind, name, due, since)
             SELECT tenant, 'update', conversation, ?3, ?3 {open} GROUP BY tenant, conversation {OR_SOONER}"
        );
        let insert = sql!(insert, tenant, bot, Timestamp::now());
        self.run(Batch::from(insert).waking(jobs::TOPIC.into())).await.map(drop)
    }

    /// Up to a hundred of a conversation's updates that are not done, from behind the id `after`. A
    /// command is among them only if its process has died.
    pub async fn open_updates(
        &self,
        tenant: &TenantId,
        conversation: &str,
        after: i64,
    ) -> Result<Vec<StoredUpdate>> {
        let select = "SELECT holder, id, at, stage, payload FROM updates
                      WHERE tenant = ?1 AND conversation = ?2 AND id > ?3 AND stage <> 'done' ORDER BY id LIMIT 100";
        let read = |row: &mut Row| {
            let (holder, id, at) = (row.take()?, row.take()?, row.take()?);
            let stage = row.take::<String>()?.parse()?;
            Ok((holder, StoredUpdate { id, at, stage, payload: row.take()? }))
        };
        let mut open = Vec::new();
        for (holder, update) in self.rows(sql!(select, tenant, conversation, after), read).await? {
            if !self.is_running(holder).await? {
                let sealed = hex::decode(&update.payload).map_err(Error::internal)?;
                open.push(StoredUpdate { payload: self.unseal(tenant, LABEL, &sealed)?, ..update });
            }
        }
        Ok(open)
    }

    /// Returns false if the update was no longer waiting.
    pub async fn set_stage(&self, id: i64, stage: Stage) -> Result<bool> {
        let update = "UPDATE updates SET stage = ?2, holder = ?3 WHERE id = ?1 AND stage = 'waiting' RETURNING 1";
        let holder = if stage == Stage::Running { self.database.process() } else { 0 };
        self.run(sql!(update, id, stage.to_string(), holder)).await
    }

    /// Marks updates as done, and puts any `reply` in the outbox.
    pub async fn finish_updates(
        &self,
        tenant: &TenantId,
        ids: &[i64],
        reply: Option<ChatItem>,
    ) -> Result<()> {
        let batch = Batch::of(ids.iter().map(|id| finish(*id, "")));
        self.run(batch.sending(tenant, reply).until_done()).await.map(drop)
    }

    /// Like [`Self::finish_updates`], but keeps no trace, so that strangers cannot fill the table.
    pub async fn drop_update(&self, id: i64) -> Result<()> {
        self.run(sql!("DELETE FROM updates WHERE id = ?1", id)).await.map(drop)
    }

    /// The platform's id for the message of an update that went to a session.
    pub async fn message_of_update(
        &self,
        tenant: &TenantId,
        conversation: &str,
        id: i64,
    ) -> Result<Option<String>> {
        let select = "SELECT payload FROM updates
                      WHERE id = ?3 AND tenant = ?1 AND conversation = ?2 AND stage = 'done' AND payload <> ''";
        self.value(sql!(select, tenant, conversation, id).quick()).await
    }
}

/// Rolls its batch back if the update has been dealt with already.
pub fn finish(id: i64, message: &str) -> Statement {
    let update = "UPDATE updates SET stage = 'done', holder = 0, payload = ?2 WHERE id = ?1 AND stage <> 'done' RETURNING 1";
    sql!(update, id, message).guard()
}

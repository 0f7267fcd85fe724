//! Each bot's row, and the job that holds it.

use headstall_types::{Result, TenantId};

use crate::jobs::{self, JobKind};
use crate::sql::{Batch, Row, Statement, sql};
use crate::{Job, Storage};

#[derive(Default)]
pub struct BotRow {
    pub saved: String,
    /// As JSON.
    pub health: Option<String>,
    /// Why it last ignored a message.
    pub ignored: Option<String>,
    pub undelivered: u64,
    /// Why it last gave a reply up.
    pub failure: Option<String>,
}

impl Storage {
    pub async fn schedule_bots(&self, tenant: &TenantId, bots: &[String]) -> Result<()> {
        if bots.is_empty() {
            return Ok(());
        }
        let insert = "INSERT INTO bots (tenant, id) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        let both =
            |bot: &String| [sql!(insert, tenant, bot), jobs::schedule(tenant, JobKind::Bot, bot)];
        let batch = Batch::of(bots.iter().flat_map(both));
        self.run(batch.waking(jobs::TOPIC.into())).await.map(drop)
    }

    pub async fn bot(&self, tenant: &TenantId, id: &str) -> Result<Option<BotRow>> {
        let select = "SELECT saved, health, ignored, undelivered, failure FROM bots WHERE tenant = ?1 AND id = ?2";
        let read = |row: &mut Row| {
            let (saved, health, ignored) = (row.take()?, row.take()?, row.take()?);
            Ok(BotRow { saved, health, ignored, undelivered: row.take()?, failure: row.take()? })
        };
        Ok(self.rows(sql!(select, tenant, id).quick(), read).await?.pop())
    }

    /// Whether a running process has the bot's job.
    pub async fn is_bot_held(&self, tenant: &TenantId, id: &str) -> Result<bool> {
        let select = "SELECT holder FROM jobs WHERE (tenant, kind, name) = (?1, 'bot', ?2)";
        self.is_running(self.value(sql!(select, tenant, id)).await?.unwrap_or_default()).await
    }

    pub async fn note_ignored(&self, tenant: &TenantId, id: &str, why: &str) -> Result<()> {
        self.run_paced(tenant, set("ignored", tenant, id, why)).await.map(drop)
    }

    /// Records that something has not reached a chat.
    pub async fn note_undelivered(&self, tenant: &TenantId, id: &str, why: &str) -> Result<()> {
        let update = "UPDATE bots SET undelivered = undelivered + 1, failure = ?3 WHERE tenant = ?1 AND id = ?2";
        self.run(sql!(update, tenant, id, why)).await.map(drop)
    }
}

/// For a bot's job. Each returns false if another process has taken that over.
impl Job {
    pub async fn set_health(&self, health: String) -> Result<bool> {
        let batch = Batch::of([set("health", &self.tenant, &self.name, &health), self.fence()]);
        self.storage.run(batch).await
    }

    /// Ends the job of a bot that the config no longer has. Its people stay paired.
    pub async fn remove_bot(self) -> Result<()> {
        let clear = set("saved", &self.tenant, &self.name, "");
        self.finish_with(None, vec![clear]).await
    }
}

pub(super) fn set(column: &str, tenant: &TenantId, id: &str, value: &str) -> Statement {
    sql!(format!("UPDATE bots SET {column} = ?3 WHERE tenant = ?1 AND id = ?2"), tenant, id, value)
}

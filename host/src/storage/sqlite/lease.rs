//! The right to write to one session, and the writes.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Transaction, TransactionBehavior, params};

use super::connection::{self, Connection};
use super::lock::FileLock;
use super::{names, usage};
use crate::ids::SessionKey;
use crate::storage::{Lease, TurnHeader};
use crate::{Entry, Error, ErrorCode, Result, SessionId, SessionSummary, Usage};

/// The file lock keeps others out, and the system frees it the moment its holder dies. The token
/// is what makes writes safe, even if the lock's file is deleted under a running turn.
pub struct SqliteLease {
    pub connection: Arc<Connection>,
    pub key: SessionKey,
    pub token: i64,
    pub _lock: FileLock,
}

#[derive(PartialEq)]
enum Outlasts {
    Process,
    PowerCut,
}

impl SqliteLease {
    async fn write<T: Send + 'static>(
        &self,
        outlasts: Outlasts,
        change: impl FnOnce(&Transaction, [&str; 2]) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (key, token) = (self.key.clone(), self.token);
        let written = self.connection.run(move |database| {
            let fenced = |database: &mut rusqlite::Connection| {
                let transaction =
                    database.transaction_with_behavior(TransactionBehavior::Immediate)?;
                if !transaction
                    .prepare_cached("SELECT 1 FROM leases WHERE token = ?1")?
                    .exists([token])?
                {
                    return Ok(None);
                }
                let changed = change(&transaction, names(&key))?;
                transaction.commit()?;
                Ok(Some(changed))
            };
            match outlasts {
                Outlasts::Process => fenced(database),
                Outlasts::PowerCut => connection::synced(database, fenced),
            }
        });
        written.await?.ok_or_else(|| {
            let message = format!(
                "another turn has taken over session `{}`; send the message again",
                self.key.session
            );
            Error::new(ErrorCode::StorageFailed, message)
        })
    }
}

#[async_trait]
impl Lease for SqliteLease {
    async fn commit(&self, header: Option<TurnHeader>, entries: Vec<Entry>) -> Result<()> {
        self.write(Outlasts::Process, move |transaction, [tenant, session]| {
            if let Some(TurnHeader { agent, runtime, model }) = header {
                let mut upsert = transaction.prepare_cached(
                    "INSERT INTO sessions (tenant, id, agent, runtime, model, created, updated)
                     VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6)
                     ON CONFLICT DO UPDATE SET agent = ?3, runtime = ?4, model = ?5, updated = ?6",
                )?;
                upsert.execute(params![tenant, session, agent, runtime, model, now()])?;
            }
            let mut insert = transaction
                .prepare_cached("INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?;
            for Entry { id, at, reported, message } in entries {
                let (id, body) = (i64::try_from(id)?, serde_json::to_string(&message)?);
                insert.execute(params![
                    tenant,
                    session,
                    id,
                    at.as_microsecond(),
                    reported,
                    body
                ])?;
            }
            Ok(())
        })
        .await
    }

    async fn sync(&self, spent: Usage) -> Result<()> {
        // Syncing the log for this write syncs every write before it.
        self.write(Outlasts::PowerCut, move |transaction, [tenant, session]| {
            let mut total = transaction
                .prepare_cached("SELECT usage FROM sessions WHERE tenant = ?1 AND id = ?2")?
                .query_row([tenant, session], usage)?;
            total += spent;
            let mut update = transaction.prepare_cached(
                "UPDATE sessions SET updated = ?3, usage = ?4 WHERE tenant = ?1 AND id = ?2",
            )?;
            update.execute(params![tenant, session, now(), serde_json::to_string(&total)?])?;
            Ok(())
        })
        .await
    }

    async fn configure(&self, session: SessionSummary) -> Result<()> {
        let SessionSummary { agent, runtime, model, chosen_model, .. } = session;
        self.write(Outlasts::PowerCut, move |transaction, [tenant, id]| {
            transaction.execute(
                "INSERT INTO sessions
                     (tenant, id, agent, runtime, model, chosen_model, created, updated)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7)
                 ON CONFLICT DO UPDATE SET agent = ?3, runtime = ?4, model = ?5, chosen_model = ?6",
                params![tenant, id, agent, runtime, model, chosen_model, now()],
            )?;
            Ok(())
        })
        .await
    }

    async fn rename(&self, id: SessionId) -> Result<()> {
        self.write(Outlasts::PowerCut, move |transaction, [tenant, session]| {
            let rename = "UPDATE sessions SET id = ?3 WHERE tenant = ?1 AND id = ?2";
            Ok(transaction.execute(rename, [tenant, session, id.as_str()]).map(drop)?)
        })
        .await
    }

    async fn delete(&self) -> Result<bool> {
        self.write(Outlasts::PowerCut, |transaction, names| {
            Ok(transaction.execute("DELETE FROM sessions WHERE tenant = ?1 AND id = ?2", names)?
                > 0)
        })
        .await
    }
}

impl Drop for SqliteLease {
    fn drop(&mut self) {
        let token = self.token;
        // Only tidiness: the next lease replaces a row that is left.
        drop(self.connection.run(move |database| {
            Ok(database.prepare_cached("DELETE FROM leases WHERE token = ?1")?.execute([token])?)
        }));
    }
}

fn now() -> i64 {
    Timestamp::now().as_microsecond()
}

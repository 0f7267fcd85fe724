//! The right to write to one session, and the writes.

use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::{Transaction, TransactionBehavior, params};

use super::connection::{self, Connection};
use super::lock::FileLock;
use super::{names, now, usage};
use crate::ids::SessionKey;
use crate::storage::{Closing, Commit, Lease, TurnHeader};
use crate::{Entry, Error, ErrorCode, Result, SessionId, SessionSummary};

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
    async fn commit(&self, Commit { header, entries, steps, taken }: Commit) -> Result<()> {
        let token = self.token;
        self.write(Outlasts::Process, move |transaction, [tenant, session]| {
            if let Some(TurnHeader { agent, runtime, model }) = header {
                let mut upsert = transaction.prepare_cached(
                    "INSERT INTO sessions
                         (tenant, id, agent, runtime, model, created, updated, turns, phase)
                     VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, 1, 'in_turn')
                     ON CONFLICT DO UPDATE SET agent = ?3, runtime = ?4, model = ?5, updated = ?6,
                         turns = turns + 1, phase = 'in_turn'",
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
            for id in taken {
                let update = "UPDATE inbox SET taken_by = ?2, content = '[]' WHERE id = ?1";
                transaction.execute(update, [id, token])?;
            }
            record(transaction, [tenant, session], &steps)
        })
        .await
    }

    async fn close(&self, Closing { spent, steps, kept_turns, ending }: Closing) -> Result<()> {
        let token = self.token;
        // Syncing the log for this write syncs every write before it.
        self.write(Outlasts::PowerCut, move |transaction, [tenant, session]| {
            let mut total = transaction
                .prepare_cached("SELECT usage FROM sessions WHERE tenant = ?1 AND id = ?2")?
                .query_row([tenant, session], usage)?;
            total += spent;
            let mut update = transaction.prepare_cached(
                "UPDATE sessions SET updated = ?3, usage = ?4, phase = replace(phase, 'in_turn', 'idle')
                 WHERE tenant = ?1 AND id = ?2 RETURNING turns",
            )?;
            let values = params![tenant, session, now(), serde_json::to_string(&total)?];
            let turns: i64 = update.query_row(values, |row| row.get(0))?;
            transaction
                .prepare_cached("DELETE FROM trajectory WHERE tenant = ?1 AND session = ?2 AND turn <= ?3")?
                .execute(params![tenant, session, turns - i64::from(kept_turns)])?;
            transaction
                .prepare_cached("UPDATE inbox SET ending = ?4 WHERE (tenant, session, taken_by) = (?1, ?2, ?3)")?
                .execute(params![tenant, session, token, ending])?;
            record(transaction, [tenant, session], &steps)
        })
        .await
    }

    async fn configure(&self, session: SessionSummary) -> Result<()> {
        let SessionSummary { agent, runtime, model, chosen_model, phase, .. } = session;
        self.write(Outlasts::PowerCut, move |transaction, [tenant, id]| {
            transaction.execute(
                "INSERT INTO sessions
                     (tenant, id, agent, runtime, model, chosen_model, created, updated, phase)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7, ?8)
                 ON CONFLICT DO UPDATE
                 SET agent = ?3, runtime = ?4, model = ?5, chosen_model = ?6, phase = ?8",
                params![tenant, id, agent, runtime, model, chosen_model, now(), phase.to_string()],
            )?;
            Ok(())
        })
        .await
    }

    async fn clear_state(&self) -> Result<()> {
        self.write(Outlasts::Process, clear_state).await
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
            clear_state(transaction, names)?;
            transaction.execute("DELETE FROM inbox WHERE tenant = ?1 AND session = ?2", names)?;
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

fn record(
    transaction: &Transaction,
    [tenant, session]: [&str; 2],
    steps: &[String],
) -> anyhow::Result<()> {
    let mut insert = transaction.prepare_cached(
        "INSERT INTO trajectory SELECT tenant, id, turns, ?3 FROM sessions WHERE tenant = ?1 AND id = ?2",
    )?;
    Ok(steps.iter().try_for_each(|step| insert.execute([tenant, session, step]).map(drop))?)
}

fn clear_state(transaction: &Transaction, names: [&str; 2]) -> anyhow::Result<()> {
    Ok(transaction
        .execute("DELETE FROM state WHERE tenant = ?1 AND session = ?2", names)
        .map(drop)?)
}

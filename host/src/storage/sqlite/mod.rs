//! Sessions in one SQLite file, shared by the processes of one machine.

mod connection;
mod lock;
mod schema;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row, Transaction, TransactionBehavior, params};

use self::connection::Connection;
use self::lock::FileLock;
use super::{Lease, SessionSummary, Storage, TurnHeader};
use crate::ids::SessionKey;
use crate::{Entry, Error, ErrorCode, Home, Result, TenantId};

pub struct Sqlite {
    connection: Arc<Connection>,
    locks: PathBuf,
}

impl Sqlite {
    /// Blocks while it opens the file and brings its schema up to date.
    pub fn open(home: &Home) -> Result<Self> {
        let connection = Connection::open(home.database(), &home.locks())?;
        Ok(Self { connection: Arc::new(connection), locks: home.locks() })
    }
}

#[async_trait]
impl Storage for Sqlite {
    async fn try_lease(&self, key: &SessionKey) -> Result<Option<Box<dyn Lease>>> {
        let lock = FileLock::try_acquire(self.locks.join(key.file_name()));
        let Some(lock) = lock.map_err(|cause| self.connection.failure(cause))? else {
            return Ok(None);
        };
        let leased = key.clone();
        let token = self.connection.run(move |database| {
            let mut insert =
                database.prepare_cached("REPLACE INTO leases (tenant, session) VALUES (?1, ?2)")?;
            Ok(insert.insert(names(&leased))?)
        });
        let token = token.await?;
        Ok(Some(Box::new(SqliteLease {
            connection: self.connection.clone(),
            key: key.clone(),
            token,
            _lock: lock,
        })))
    }

    async fn summary(&self, key: &SessionKey) -> Result<Option<SessionSummary>> {
        let key = key.clone();
        self.connection
            .run(move |database| {
                let mut select = database
                    .prepare_cached("SELECT * FROM sessions WHERE tenant = ?1 AND id = ?2")?;
                Ok(select.query_row(names(&key), summary).optional()?)
            })
            .await
    }

    async fn entries(&self, key: &SessionKey) -> Result<Vec<Entry>> {
        let key = key.clone();
        self.connection
            .run(move |database| {
                let mut select = database.prepare_cached(
                    "SELECT * FROM entries WHERE tenant = ?1 AND session = ?2 ORDER BY id",
                )?;
                select.query_and_then(names(&key), entry)?.collect()
            })
            .await
    }

    async fn list(&self, tenant: &TenantId) -> Result<Vec<SessionSummary>> {
        let tenant = tenant.clone();
        self.connection
            .run(move |database| {
                let mut select = database.prepare_cached(
                    "SELECT * FROM sessions WHERE tenant = ?1 ORDER BY updated DESC, id",
                )?;
                Ok(select.query_map([tenant.as_str()], summary)?.collect::<Result<_, _>>()?)
            })
            .await
    }
}

/// The file lock keeps others out, and the system frees it the moment its holder dies. The token
/// is what makes writes safe, even if the lock's file is deleted under a running turn.
struct SqliteLease {
    connection: Arc<Connection>,
    key: SessionKey,
    token: i64,
    _lock: FileLock,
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
                    "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6)
                     ON CONFLICT DO UPDATE SET agent = ?3, model = ?5, updated = ?6",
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

    async fn sync(&self) -> Result<()> {
        // Syncing the log for this write syncs every write before it.
        self.write(Outlasts::PowerCut, |transaction, [tenant, session]| {
            let mut touch = transaction
                .prepare_cached("UPDATE sessions SET updated = ?3 WHERE tenant = ?1 AND id = ?2")?;
            touch.execute(params![tenant, session, now()])?;
            Ok(())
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

fn names(key: &SessionKey) -> [&str; 2] {
    [key.tenant.as_str(), key.session.as_str()]
}

fn now() -> i64 {
    Timestamp::now().as_microsecond()
}

fn time(row: &Row, column: &str) -> rusqlite::Result<Timestamp> {
    Ok(Timestamp::from_microsecond(row.get(column)?).unwrap_or_default())
}

fn summary(row: &Row) -> rusqlite::Result<SessionSummary> {
    Ok(SessionSummary {
        id: row.get("id")?,
        agent: row.get("agent")?,
        runtime: row.get("runtime")?,
        model: row.get("model")?,
        created: time(row, "created")?,
        updated: time(row, "updated")?,
    })
}

fn entry(row: &Row) -> anyhow::Result<Entry> {
    Ok(Entry {
        id: row.get::<_, i64>("id")?.try_into()?,
        at: time(row, "at")?,
        reported: row.get("reported")?,
        message: serde_json::from_str(row.get_ref("message")?.as_str()?)?,
    })
}

//! Sessions in one SQLite file, shared by the processes of one machine.

mod connection;
mod inbox;
mod lease;
mod lock;
mod questions;
mod schema;
mod state;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::types::FromSqlError;
use rusqlite::{OptionalExtension, Row};
use serde_json::Value;

use self::connection::Connection;
use self::lease::SqliteLease;
use self::lock::FileLock;
use super::{Lease, SessionSummary, Storage};
use crate::ids::SessionKey;
use crate::{Entry, Home, Result, TenantId, Usage};

/// SQLite cannot tell one process of another's writes.
const POLL: Duration = Duration::from_millis(25);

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

    async fn trajectory(&self, key: &SessionKey) -> Result<Vec<Value>> {
        let key = key.clone();
        self.connection
            .run(move |database| {
                let mut select = database.prepare_cached(
                    "SELECT json_set(step, '$.turn', turn) FROM trajectory
                     WHERE tenant = ?1 AND session = ?2 ORDER BY turn, rowid",
                )?;
                let step = |row: &Row| Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?);
                select.query_and_then(names(&key), step)?.collect()
            })
            .await
    }

    async fn changed(&self, _: &SessionKey) {
        tokio::time::sleep(POLL).await;
    }

    async fn check(&self) -> Result<()> {
        self.connection
            .run(|database| {
                let verdict: String =
                    database.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
                anyhow::ensure!(verdict == "ok", "it is damaged ({verdict})");
                Ok(())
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

fn names(key: &SessionKey) -> [&str; 2] {
    [key.tenant.as_str(), key.session.as_str()]
}

fn now() -> i64 {
    Timestamp::now().as_microsecond()
}

fn time(row: &Row, column: &str) -> rusqlite::Result<Timestamp> {
    Ok(Timestamp::from_microsecond(row.get(column)?).unwrap_or_default())
}

fn usage(row: &Row) -> rusqlite::Result<Usage> {
    let json = row.get_ref("usage")?.as_str()?;
    Ok(serde_json::from_str(json).map_err(|cause| FromSqlError::Other(cause.into()))?)
}

fn summary(row: &Row) -> rusqlite::Result<SessionSummary> {
    Ok(SessionSummary {
        id: row.get("id")?,
        agent: row.get("agent")?,
        runtime: row.get("runtime")?,
        model: row.get("model")?,
        chosen_model: row.get("chosen_model")?,
        usage: usage(row)?,
        created: time(row, "created")?,
        updated: time(row, "updated")?,
        phase: row.get_ref("phase")?.as_str()?.parse().map_err(FromSqlError::other)?,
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

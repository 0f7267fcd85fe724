//! The connection for writes, which runs one batch at a time on whichever thread holds it.

use std::time::Duration;

use rusqlite::types::{Assign, ToSql, ValueRef};
use rusqlite::{Connection, ErrorCode, params_from_iter};

use super::BUSY_TIMEOUT;
use super::changes::Cursor;
use crate::feed::{Feed, TopicId};
use crate::sql::{Batch, Row, Statement, Value};

pub struct Writer {
    pub connection: Connection,
    cursor: Cursor,
}

impl Writer {
    pub fn new(connection: Connection, process: i64) -> rusqlite::Result<Self> {
        Ok(Self { cursor: Cursor::at_end(&connection, process)?, connection })
    }

    /// May wait for another process.
    pub fn run(&self, batch: &Batch) -> anyhow::Result<Vec<Row>> {
        self.connection.busy_timeout(BUSY_TIMEOUT)?;
        self.transact(batch)
    }

    /// `None`, with nothing changed, if the batch would have to wait.
    pub fn try_run(&self, batch: &Batch) -> Option<anyhow::Result<Vec<Row>>> {
        self.connection.busy_timeout(Duration::ZERO).ok()?;
        let is_busy = |cause: &anyhow::Error| {
            let code = cause.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
            code == Some(ErrorCode::DatabaseBusy)
        };
        Some(self.transact(batch)).filter(|outcome| !outcome.as_ref().is_err_and(is_busy))
    }

    /// Empties the write-ahead log's file, unless that would have to wait for a reader.
    pub fn truncate_log(&self) -> rusqlite::Result<()> {
        self.connection.busy_timeout(Duration::ZERO)?;
        self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
    }

    /// Wakes the watchers of other processes' writes. After a failure, the next call starts at the
    /// same place.
    pub fn poll_changes(&mut self, feed: &Feed) {
        let _ = self.cursor.catch_up(&self.connection, feed);
    }

    fn transact(&self, batch: &Batch) -> anyhow::Result<Vec<Row>> {
        let Self { connection, cursor } = self;
        if let ([only], []) = (&batch.statements[..], &batch.topics[..]) {
            return query(connection, only);
        }
        let control = |text| connection.prepare_cached(text)?.execute([]);
        let attempt = || {
            control("BEGIN IMMEDIATE")?;
            let mut rows = Vec::new();
            for statement in &batch.statements {
                rows = query(connection, statement)?;
                if statement.is_guard && rows.is_empty() {
                    return Ok(rows);
                }
            }
            for topic in &batch.topics {
                cursor.announce(connection, TopicId::of(topic))?;
            }
            control("COMMIT")?;
            Ok(rows)
        };
        let outcome = attempt();
        if !connection.is_autocommit() {
            control("ROLLBACK")?;
        }
        outcome
    }
}

pub fn query(connection: &Connection, statement: &Statement) -> anyhow::Result<Vec<Row>> {
    // `RETURNING` makes SQLite build a temporary table, which is wasted where only the count matters.
    if let Some(text) = statement.text.strip_suffix("RETURNING 1") {
        let count =
            connection.prepare_cached(text)?.execute(params_from_iter(&statement.values))?;
        return Ok((0..count).map(|_| Row(vec![Value::Integer(1)].into_iter())).collect());
    }
    let mut prepared = connection.prepare_cached(&statement.text)?;
    let rows = prepared.query_and_then(params_from_iter(&statement.values), read)?;
    rows.collect()
}

pub fn read(row: &rusqlite::Row) -> anyhow::Result<Row> {
    let values = (0..row.as_ref().column_count()).map(|index| {
        Ok(match row.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Blob(bytes) => bytes.into(),
            text @ ValueRef::Text(_) => text.as_str()?.into(),
            number => number.as_i64()?.into(),
        })
    });
    Ok(Row(values.collect::<anyhow::Result<Vec<_>>>()?.into_iter()))
}

impl ToSql for Value {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => rusqlite::types::Null.to_sql(slot),
            Self::Integer(number) => number.to_sql(slot),
            Self::Text(text) => text.to_sql(slot),
            Self::Blob(bytes) => bytes.to_sql(slot),
        }
    }
}

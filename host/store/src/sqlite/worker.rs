//! The thread that has the connection.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rusqlite::types::{Assign, ToSql, ValueRef};
use rusqlite::{Connection, params_from_iter};
use tokio::sync::oneshot;

use super::changes::Cursor;
use crate::feed::{Feed, TopicId};
use crate::sql::{Batch, Row, Statement, Value};

/// SQLite cannot tell one process of another's writes, so it has to be asked.
const POLL: Duration = Duration::from_millis(25);
/// With nobody watching, this only bounds the wait of whoever starts to.
const IDLE_POLL: Duration = Duration::from_millis(250);

pub struct Job {
    pub batch: Batch,
    pub reply: oneshot::Sender<anyhow::Result<Vec<Row>>>,
}

pub fn serve(connection: &Connection, mut cursor: Cursor, jobs: &Receiver<Job>, feed: &Feed) {
    let mut polled = Instant::now();
    loop {
        match jobs.recv_timeout(if feed.is_watched() { POLL } else { IDLE_POLL }) {
            Ok(Job { batch, reply }) => {
                // Whoever asked may have stopped waiting.
                let _ = reply.send(run(connection, &cursor, &batch));
                batch.topics.iter().for_each(|topic| feed.wake(TopicId::of(topic)));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if polled.elapsed() >= POLL && feed.is_watched() {
            polled = Instant::now();
            // After a failure, the next poll starts at the same place.
            let _ = cursor.catch_up(connection, feed);
        }
    }
}

fn run(connection: &Connection, cursor: &Cursor, batch: &Batch) -> anyhow::Result<Vec<Row>> {
    if !batch.is_synced {
        return transact(connection, cursor, batch);
    }
    // Syncing the log for this write syncs every write before it.
    connection.pragma_update(None, "synchronous", "FULL")?;
    let outcome = transact(connection, cursor, batch);
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    outcome
}

fn transact(connection: &Connection, cursor: &Cursor, batch: &Batch) -> anyhow::Result<Vec<Row>> {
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

fn query(connection: &Connection, statement: &Statement) -> anyhow::Result<Vec<Row>> {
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

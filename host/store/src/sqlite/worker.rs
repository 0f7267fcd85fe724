//! The thread that has the connection.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rusqlite::types::{Assign, ToSql, ValueRef};
use rusqlite::{Connection, params_from_iter};
use tokio::sync::oneshot;

use crate::signals::Signals;
use crate::sql::{Batch, Care, Row, Statement, Value};

/// SQLite cannot tell one process of another's writes, so it has to be asked.
const POLL: Duration = Duration::from_millis(25);
/// With nobody watching, this only bounds the wait of whoever starts to.
const IDLE_POLL: Duration = Duration::from_millis(250);

pub struct Job {
    pub batch: Batch,
    pub reply: oneshot::Sender<anyhow::Result<Vec<Row>>>,
}

pub fn serve(connection: &Connection, jobs: &Receiver<Job>, signals: &Signals) {
    let (mut version, mut polled) = (data_version(connection), Instant::now());
    loop {
        match jobs.recv_timeout(if signals.is_watched() { POLL } else { IDLE_POLL }) {
            Ok(Job { batch, reply }) => {
                // Whoever asked may have stopped waiting.
                let _ = reply.send(run(connection, &batch));
                batch.topics.iter().for_each(|topic| signals.wake(topic));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if polled.elapsed() >= POLL && signals.is_watched() {
            let last = std::mem::replace(&mut version, data_version(connection));
            polled = Instant::now();
            if last != version {
                signals.wake_all();
            }
        }
    }
}

/// Changes when another process commits.
fn data_version(connection: &Connection) -> Option<i64> {
    connection.prepare_cached("PRAGMA data_version").ok()?.query_row([], |row| row.get(0)).ok()
}

fn run(connection: &Connection, batch: &Batch) -> anyhow::Result<Vec<Row>> {
    if batch.care != Care::Synced {
        return transact(connection, &batch.statements);
    }
    // Syncing the log for this write syncs every write before it.
    connection.pragma_update(None, "synchronous", "FULL")?;
    let outcome = transact(connection, &batch.statements);
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    outcome
}

fn transact(connection: &Connection, statements: &[Statement]) -> anyhow::Result<Vec<Row>> {
    if let [only] = statements {
        return query(connection, only);
    }
    let control = |text| connection.prepare_cached(text)?.execute([]);
    let attempt = || {
        control("BEGIN IMMEDIATE")?;
        let mut rows = Vec::new();
        for statement in statements {
            rows = query(connection, statement)?;
            if statement.is_guard && rows.is_empty() {
                return Ok(rows);
            }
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

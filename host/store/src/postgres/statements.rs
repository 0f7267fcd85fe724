//! Runs batches, and classifies their failures by whether a retry is safe.

use std::pin::pin;

use deadpool_postgres::{Client, Pool};
use futures_util::TryStreamExt;
use futures_util::future::{join, join_all};
use tokio::sync::mpsc;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{IsolationLevel, Statement as Prepared};

use super::commits::Mark;
use super::presence::CHANNEL;
use crate::sql::{Batch, Export, Row, Statement, Value, sql};

pub enum Failure {
    /// The batch had no effect or may run again, and the cause may be transient.
    NotRun(anyhow::Error),
    Refused(anyhow::Error),
}

/// Takes two round trips: one for all the statements, and one to commit them or roll them back.
pub async fn run(pool: &Pool, process: i64, batch: &Batch) -> Result<Vec<Row>, Failure> {
    let client = pool.get().await.map_err(|cause| Failure::NotRun(cause.into()))?;
    if let ([only], []) = (&batch.statements[..], &batch.topics[..])
        && (batch.is_idempotent || batch.as_read().is_some())
    {
        return query(&client, &prepare(&client, only).await?, only).await;
    }
    let mark = (!batch.is_idempotent).then(|| Mark::new(process, &client));
    let notify = |topic: &String| sql!("SELECT 1 FROM pg_notify(?1, ?2)", CHANNEL, topic);
    let more = Vec::from_iter(batch.topics.iter().map(notify).chain(mark.map(Mark::statement)));
    let mut prepared = Vec::new();
    for statement in batch.statements.iter().chain(&more) {
        prepared.push((prepare(&client, statement).await?, statement));
    }
    // The client sends each request when its future is first polled, so they go out in order.
    let queries = prepared.iter().map(|(prepared, statement)| query(&client, prepared, statement));
    let (begun, outcomes) = join(client.batch_execute("BEGIN"), join_all(queries)).await;
    let rows = match begun.map_err(classify).and_then(|()| last_rows(batch, outcomes)) {
        Ok(Some(rows)) => rows,
        undone => {
            // This fails only on a broken connection, which the pool drops.
            let _ = client.batch_execute("ROLLBACK").await;
            return undone.map(Option::unwrap_or_default);
        }
    };
    let Err(cause) = client.batch_execute("COMMIT").await else { return Ok(rows) };
    // No other batch may use this connection, since it would overwrite the mark.
    drop(Client::take(client));
    match mark {
        Some(mark) if mark.was_committed(pool).await => Ok(rows),
        _ => Err(classify(cause)),
    }
}

/// The rows of the batch's last statement, or `None` if a guard failed.
fn last_rows(
    batch: &Batch,
    outcomes: Vec<Result<Vec<Row>, Failure>>,
) -> Result<Option<Vec<Row>>, Failure> {
    let (mut outcomes, mut rows) = (outcomes.into_iter(), Vec::new());
    for (statement, outcome) in batch.statements.iter().zip(&mut outcomes) {
        rows = outcome?;
        if statement.is_guard && rows.is_empty() {
            return Ok(None);
        }
    }
    outcomes.try_for_each(|other| other.map(drop))?;
    Ok(Some(rows))
}

pub async fn export(
    pool: Pool,
    queries: Vec<String>,
    rows: mpsc::Sender<Export>,
) -> anyhow::Result<()> {
    let mut client = pool.get().await?;
    let snapshot =
        client.build_transaction().isolation_level(IsolationLevel::RepeatableRead).read_only(true);
    let snapshot = snapshot.start().await?;
    for (index, query) in queries.iter().enumerate() {
        let mut found = pin!(snapshot.query_raw(query.as_str(), [0_i64; 0]).await?);
        while let Some(row) = found.try_next().await? {
            rows.send((index, read(&row)?))
                .await
                .map_err(|_| anyhow::anyhow!("the copy was given up"))?;
        }
    }
    Ok(())
}

pub async fn prepare(client: &Client, statement: &Statement) -> Result<Prepared, Failure> {
    let types = Vec::from_iter(statement.values.iter().map(|value| parameter(value).0));
    let text = statement.text.replace('?', "$");
    client.prepare_typed_cached(&text, &types).await.map_err(classify)
}

pub async fn query(
    client: &Client,
    prepared: &Prepared,
    statement: &Statement,
) -> Result<Vec<Row>, Failure> {
    let values = Vec::from_iter(statement.values.iter().map(|value| parameter(value).1));
    let rows = client.query(prepared, &values).await.map_err(classify)?;
    rows.iter().map(read).collect::<Result<_, _>>().map_err(|cause| Failure::Refused(cause.into()))
}

fn parameter(value: &Value) -> (Type, &(dyn ToSql + Sync)) {
    match value {
        Value::Null => (Type::TEXT, &None::<&str>),
        Value::Integer(number) => (Type::INT8, number),
        Value::Text(text) => (Type::TEXT, text),
        Value::Blob(bytes) => (Type::BYTEA, bytes),
    }
}

fn read(row: &tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    let values = row.columns().iter().enumerate().map(|(index, column)| {
        let value = match *column.type_() {
            Type::BOOL => row.try_get::<_, Option<bool>>(index)?.map(Value::from),
            Type::INT4 => {
                row.try_get::<_, Option<i32>>(index)?.map(|number| Value::Integer(number.into()))
            }
            Type::INT8 => row.try_get::<_, Option<_>>(index)?.map(Value::Integer),
            Type::BYTEA => row.try_get::<_, Option<_>>(index)?.map(Value::Blob),
            _ => row.try_get::<_, Option<_>>(index)?.map(Value::Text),
        };
        Ok(value.unwrap_or(Value::Null))
    });
    Ok(Row(values.collect::<Result<Vec<_>, _>>()?.into_iter()))
}

fn classify(cause: tokio_postgres::Error) -> Failure {
    const PASSING: [SqlState; 4] = [
        SqlState::ADMIN_SHUTDOWN,
        SqlState::CRASH_SHUTDOWN,
        SqlState::CANNOT_CONNECT_NOW,
        SqlState::T_R_DEADLOCK_DETECTED,
    ];
    let is_cut_off = cause.is_closed()
        || std::error::Error::source(&cause).is_some_and(|inner| inner.is::<std::io::Error>());
    match is_cut_off || cause.code().is_some_and(|code| PASSING.contains(code)) {
        true => Failure::NotRun(cause.into()),
        false => Failure::Refused(cause.into()),
    }
}

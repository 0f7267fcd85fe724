//! Runs batches, and tells a failure that may be tried again from one that may not.

use std::pin::pin;

use deadpool_postgres::{GenericClient, Pool};
use futures_util::TryStreamExt;
use tokio::sync::mpsc;
use tokio_postgres::IsolationLevel;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use super::presence::CHANNEL;
use crate::sql::{Batch, Export, Row, Statement, Value, sql};

pub enum Failure {
    /// It had no effect, and the cause may pass.
    NotRun(anyhow::Error),
    /// The connection broke during its commit.
    InDoubt(anyhow::Error),
    Refused(anyhow::Error),
}

pub async fn run(pool: &Pool, batch: &Batch) -> Result<Vec<Row>, Failure> {
    let mut client = pool.get().await.map_err(|cause| Failure::NotRun(cause.into()))?;
    if let ([only], []) = (&batch.statements[..], &batch.topics[..])
        && only.text.starts_with("SELECT")
    {
        return query(&client, only).await;
    }
    let transaction = client.transaction().await.map_err(before_commit)?;
    let mut rows = Vec::new();
    for statement in &batch.statements {
        rows = query(&transaction, statement).await?;
        if statement.is_guard && rows.is_empty() {
            return Ok(rows);
        }
    }
    for topic in &batch.topics {
        query(&transaction, &sql!("SELECT 1 FROM pg_notify(?1, ?2)", CHANNEL, topic)).await?;
    }
    transaction.commit().await.map_err(|cause| Failure::InDoubt(cause.into()))?;
    Ok(rows)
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

async fn query(client: &impl GenericClient, statement: &Statement) -> Result<Vec<Row>, Failure> {
    let (types, values): (Vec<_>, Vec<_>) = statement.values.iter().map(parameter).unzip();
    let prepared = client.prepare_typed_cached(&statement.text.replace('?', "$"), &types).await;
    let rows =
        client.query(&prepared.map_err(before_commit)?, &values).await.map_err(before_commit)?;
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

fn before_commit(cause: tokio_postgres::Error) -> Failure {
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

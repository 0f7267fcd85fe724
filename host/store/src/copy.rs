//! Copies one database into another, for a backup, a restore or a move to PostgreSQL.

use headstall_types::Result;
use tokio::sync::mpsc;

use super::Storage;
use super::sql::{Batch, Statement, Value, sql};

/// The tables that are copied whole, with the targets of foreign keys first. Tables that are not
/// listed hold only work in progress, or sums that triggers make again.
const TABLES: [&str; 24] = [
    "sessions",
    "entries",
    "trajectory",
    "remarks",
    "state",
    "revisions",
    "plugins",
    "components",
    "tenants",
    "secrets",
    "ledger",
    "spending",
    "audit",
    "tokens",
    "submissions",
    "webhooks",
    "user_caps",
    "cap_alerts",
    "bots",
    "peers",
    "children",
    "cron_jobs",
    "cron_runs",
    "nodes",
];

/// The tables of unfinished work, each with a query for the rows to copy. No running process holds
/// these rows in the copy, so the next process that serves it takes them over.
const PENDING: [(&str, &str); 6] = [
    ("sendings", "SELECT * FROM sendings"),
    (
        "updates (tenant, bot, key, conversation, at, stage, holder, payload)",
        "SELECT tenant, bot, key, conversation, at, stage, 0, payload FROM updates ORDER BY id",
    ),
    ("receipts", "SELECT tenant, key, session, fingerprint, at, 1, stored, result FROM receipts"),
    (
        "inbox (tenant, session, at, holder, envelope, content)",
        "SELECT tenant, session, at, 1, envelope, content FROM inbox WHERE taken_by IS NULL AND ending IS NULL ORDER BY id",
    ),
    (
        "jobs",
        "SELECT tenant, kind, name, due, since, failures, CASE holder WHEN 0 THEN 0 ELSE 1 END FROM jobs",
    ),
    (
        "outbox (tenant, conversation, payload, failure, webhook, message, event, since, attempts, is_sent)",
        "SELECT tenant, conversation, payload, failure, webhook, message, event, since, attempts, is_sent FROM outbox ORDER BY id",
    ),
];

const BATCH_ROWS: usize = 500;
const BATCH_BYTES: usize = 8 << 20;

impl Storage {
    pub async fn is_empty(&self) -> Result<bool> {
        let tests = TABLES.map(|table| format!("EXISTS (SELECT 1 FROM {table})"));
        Ok(self.value(sql!(format!("SELECT NOT ({})", tests.join(" OR ")))).await? == Some(true))
    }

    pub async fn is_shared_now(&self) -> Result<bool> {
        let Some(select) = self.database.others() else { return Ok(false) };
        Ok(self.value(select).await? == Some(true))
    }

    /// Copies a consistent snapshot into an empty `target`, while turns keep running. If that
    /// fails, the target is emptied again. Returns the number of rows.
    pub async fn copy_to(&self, target: &Self) -> Result<usize> {
        let tables = Vec::from_iter(TABLES.iter().copied().chain(PENDING.map(|(table, _)| table)));
        let queries = TABLES
            .iter()
            .map(|table| format!("SELECT * FROM {table}"))
            .chain(PENDING.map(|(_, select)| select.into()));
        let (sender, mut rows) = mpsc::channel(2);
        let read = self.database.export(queries.collect(), sender);
        let write = async move {
            let (mut batch, mut bytes, mut count) = (Vec::new(), 0, 0);
            while let Some((table, row)) = rows.recv().await {
                let values = Vec::from_iter(row.0);
                bytes += values.iter().map(Value::size).sum::<usize>();
                let places = Vec::from_iter((1..=values.len()).map(|number| format!("?{number}")))
                    .join(", ");
                batch.push(Statement {
                    values,
                    ..sql!(format!("INSERT INTO {} VALUES ({places})", tables[table]))
                });
                count += 1;
                if batch.len() == BATCH_ROWS || bytes > BATCH_BYTES {
                    target.run(Batch::of(batch.drain(..))).await?;
                    bytes = 0;
                }
            }
            target.run(Batch::of(batch).synced()).await.map(|_| count)
        };
        let (written, read) = tokio::join!(write, read);
        let copied =
            written.and_then(|count| read.map(|()| count).map_err(|cause| self.failure(cause)));
        if copied.is_err() {
            let _ = target.clear().await;
        }
        copied
    }

    pub async fn clear(&self) -> Result<()> {
        let pending = PENDING.iter().filter_map(|(table, _)| table.split(' ').next());
        let tables = TABLES.into_iter().rev().chain(pending).chain(["daily_usage", "user_usage"]);
        let deletions = tables.map(|table| sql!(format!("DELETE FROM {table}")));
        let replan = sql!("UPDATE heartbeat_settings SET digest = ''");
        self.run(Batch::of(deletions.chain([replan]))).await.map(drop)
    }
}

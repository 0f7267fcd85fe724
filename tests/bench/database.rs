//! A gateway's database, which some cases fill directly since requests would take hours.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::site::Site;

pub const KINDS: [&str; 2] = ["SQLite", "PostgreSQL"];

pub struct Database {
    /// Of a new database on PostgreSQL.
    url: Option<String>,
}

impl Database {
    pub async fn new(kind: &str) -> Result<Self> {
        if kind == KINDS[0] {
            return Ok(Self { url: None });
        }
        let socket = std::env::var("POSTGRES").context("POSTGRES is not set")?;
        let url =
            |name: &str| format!("postgres:///{name}?host={socket}&user=postgres&sslmode=disable");
        let name = format!("bench{}", fastrand::u64(..));
        on_postgres(&url("postgres"), &format!("CREATE DATABASE {name}")).await?;
        Ok(Self { url: Some(url(&name)) })
    }

    /// The config's `storage`.
    pub fn section(&self) -> Value {
        self.url.as_ref().map_or(json!({}), |url| json!({ "url": url }))
    }

    /// Gives a tenant so many more model requests, spread over the first 30 days of 1970.
    pub async fn add_requests(&self, site: &Site, tenant: &str, count: usize) -> Result<()> {
        let rows = format!(
            "UPDATE tenants SET created = 0 WHERE id = '{tenant}';
             {} INSERT INTO ledger (at, id, tenant, session, model, payer, purpose, input, output, cache_read, cache_write)
             SELECT CAST(i AS BIGINT) * 2592000000000 / {count}, '{tenant}' || i, '{tenant}', 'old', 'mock/m', 'operator', 'turn', 100, 10, 0, 0 FROM n",
            numbers(count)
        );
        // In one transaction, PostgreSQL's trigger would go through every earlier version of a sum.
        let with_sums = format!(
            "SET session_replication_role = replica; {rows};
             INSERT INTO daily_usage SELECT tenant, at / 86400000000, model, payer, unpriced, count(*), sum(input), sum(output), 0, 0, 0, 0
             FROM ledger WHERE tenant = '{tenant}' AND session = 'old' GROUP BY 1, 2, 3, 4, 5"
        );
        self.run(site, if self.url.is_some() { &with_sums } else { &rows }).await
    }

    /// Repeats the four entries of a session's one turn, until it has `count`.
    pub async fn lengthen(
        &self,
        site: &Site,
        tenant: &str,
        session: &str,
        count: usize,
    ) -> Result<()> {
        let insert = format!(
            "{} INSERT INTO entries (tenant, session, id, at, reported, message)
             SELECT tenant, session, id + 4 * i, at, reported, message FROM n, entries
             WHERE tenant = '{tenant}' AND session = '{session}' AND id <= 4",
            numbers(count / 4 - 1)
        );
        self.run(site, &insert).await
    }

    /// Gives a tenant so many more sessions, which are empty.
    pub async fn add_sessions(&self, site: &Site, tenant: &str, count: usize) -> Result<()> {
        let insert = format!(
            "{} INSERT INTO sessions (tenant, id, agent, created, updated, phase)
             SELECT '{tenant}', 'empty' || i, 'main', i, i, 'idle' FROM n",
            numbers(count)
        );
        self.run(site, &insert).await
    }

    async fn run(&self, site: &Site, statements: &str) -> Result<()> {
        let Some(url) = &self.url else {
            let database = rusqlite::Connection::open(site.path("home/headstall.db"))?;
            return Ok(database
                .execute_batch(&format!("{statements}; PRAGMA wal_checkpoint(TRUNCATE)"))?);
        };
        // What the server would soon do by itself must not fall within a measurement.
        for statements in [statements, "VACUUM ANALYZE ledger, entries", "CHECKPOINT"] {
            on_postgres(url, statements).await?;
        }
        Ok(())
    }
}

async fn on_postgres(url: &str, statements: &str) -> Result<()> {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    Ok(client.batch_execute(statements).await?)
}

/// The table `n`, with a column `i` from 1 to `count`.
fn numbers(count: usize) -> String {
    format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})")
}

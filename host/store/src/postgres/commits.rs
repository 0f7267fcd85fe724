//! Finds out whether a commit took effect, when its connection broke before the answer came.
//!
//! Each transaction writes a mark in its connection's row of `commits`. PostgreSQL's own
//! `pg_xact_status` would not do, since after a crash it can give a lost transaction's id to another.

use std::hash::{DefaultHasher, Hash, Hasher};

use deadpool_postgres::{Client, Pool};
use headstall_types::ids::random_number;
use jiff::Timestamp;

use super::RETRY_PAUSE;
use super::statements::{prepare, query};
use crate::sql::{Statement, sql};

/// Removes the rows of connections that have written nothing for a day.
pub const PRUNE: &str = "DELETE FROM commits WHERE at < (extract(epoch FROM now()) - 86400) * 1e6";

#[derive(Clone, Copy)]
pub struct Mark {
    connection: i64,
    batch: i64,
}

impl Mark {
    pub fn new(process: i64, client: &Client) -> Self {
        let mut connection = DefaultHasher::new();
        (process, Client::id(client)).hash(&mut connection);
        Self { connection: connection.finish().cast_signed(), batch: random_number() }
    }

    pub fn statement(self) -> Statement {
        let upsert = "INSERT INTO commits VALUES (?1, ?2, ?3)
                      ON CONFLICT (connection) DO UPDATE SET batch = ?2, at = ?3";
        sql!(upsert, self.connection, self.batch, Timestamp::now())
    }

    /// Waits until the database can say.
    pub async fn was_committed(self, pool: &Pool) -> bool {
        // Unlike a query, a write waits for the transaction if that is still under way.
        let look = "INSERT INTO commits VALUES (?1, 0, ?3)
                    ON CONFLICT (connection) DO UPDATE SET at = ?3 RETURNING batch = ?2";
        let look = sql!(look, self.connection, self.batch, Timestamp::now());
        let ask = async || {
            let client = pool.get().await.ok()?;
            let rows = query(&client, &prepare(&client, &look).await.ok()?, &look).await;
            rows.ok()?.pop()?.take().ok()
        };
        loop {
            match ask().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }
}

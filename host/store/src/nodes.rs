//! The machines that report their threads. A node is known by the hash of its key.

use std::time::Duration;

use headstall_types::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Storage;
use super::sql::{Batch, Json, Row, sql};

/// Anyone may ask to be paired, so requests are few, and go once their node has stopped asking.
const MOST_REQUESTS: usize = 20;
const REQUEST_LASTS: Duration = Duration::from_secs(5 * 60);

pub struct NodeRow<T> {
    pub key_hash: String,
    pub name: String,
    pub is_approved: bool,
    pub seen: Timestamp,
    pub catalogs: T,
}

impl Storage {
    /// Notes that a node is there. Returns whether it is approved, or `None` if too many wait already.
    pub async fn greet_node(&self, key_hash: &str, name: &str) -> Result<Option<bool>> {
        let now = Timestamp::now();
        let insert = "INSERT INTO nodes SELECT ?1, ?2, 0, ?3, '[]'
                      WHERE ?4 > (SELECT count(*) FROM nodes WHERE approved = 0) ON CONFLICT DO NOTHING";
        self.value(Batch::of([
            sql!("DELETE FROM nodes WHERE approved = 0 AND seen < ?1", now - REQUEST_LASTS),
            sql!(insert, key_hash, name, now, MOST_REQUESTS),
            sql!(
                "UPDATE nodes SET seen = ?2 WHERE key_hash = ?1 RETURNING approved",
                key_hash,
                now
            ),
        ]))
        .await
    }

    pub async fn set_node_catalogs(&self, key_hash: &str, catalogs: &impl Serialize) -> Result<()> {
        let update = "UPDATE nodes SET catalogs = ?2 WHERE key_hash = ?1 AND approved = 1";
        self.run(sql!(update, key_hash, Json(catalogs))).await.map(drop)
    }

    pub async fn nodes<T: DeserializeOwned>(&self) -> Result<Vec<NodeRow<T>>> {
        let select = "SELECT key_hash, name, approved, seen, catalogs FROM nodes WHERE approved = 1 OR seen >= ?1 ORDER BY name, key_hash";
        let read = |row: &mut Row| {
            Ok(NodeRow {
                key_hash: row.take()?,
                name: row.take()?,
                is_approved: row.take()?,
                seen: row.take()?,
                catalogs: row.json()?,
            })
        };
        self.rows(sql!(select, Timestamp::now() - REQUEST_LASTS), read).await
    }

    pub async fn approve_node(&self, key_hash: &str) -> Result<()> {
        self.run(
            Batch::from(sql!("UPDATE nodes SET approved = 1 WHERE key_hash = ?1", key_hash))
                .synced(),
        )
        .await
        .map(drop)
    }

    pub async fn remove_node(&self, key_hash: &str) -> Result<()> {
        self.run(Batch::from(sql!("DELETE FROM nodes WHERE key_hash = ?1", key_hash)).synced())
            .await
            .map(drop)
    }
}

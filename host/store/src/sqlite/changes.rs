//! Carries the feed between processes. SQLite has no notifications, so each write adds its topics
//! to a short table, which the other processes read when the file has changed.

use rusqlite::Connection;

use crate::feed::{Feed, TopicId};

/// A process that falls further behind than this wakes all its watchers.
const KEPT_ROWS: i64 = 4_096;
const PRUNE_EVERY: i64 = 256;

/// How far this process has read.
pub struct Cursor {
    process: i64,
    version: i64,
    last: i64,
}

impl Cursor {
    pub fn at_end(connection: &Connection, process: i64) -> rusqlite::Result<Self> {
        let version = data_version(connection)?;
        let select = "SELECT coalesce(max(id), 0) FROM changes";
        Ok(Self { process, version, last: connection.query_row(select, [], |row| row.get(0))? })
    }

    /// Call this inside the write's transaction.
    pub fn announce(&self, connection: &Connection, topic: TopicId) -> rusqlite::Result<()> {
        let insert = "INSERT INTO changes (process, topic) VALUES (?1, ?2)";
        let id = connection.prepare_cached(insert)?.insert([self.process, topic.0])?;
        if id % PRUNE_EVERY == 0 {
            connection.execute("DELETE FROM changes WHERE id <= ?1", [id - KEPT_ROWS])?;
        }
        Ok(())
    }

    /// Wakes the watchers of what other processes have written since the last call.
    pub fn catch_up(&mut self, connection: &Connection, feed: &Feed) -> rusqlite::Result<()> {
        let version = data_version(connection)?;
        if version == self.version {
            return Ok(());
        }
        let select = "SELECT id, process, topic FROM changes WHERE id > ?1 ORDER BY id";
        let mut select = connection.prepare_cached(select)?;
        let mut rows = select.query([self.last])?;
        while let Some(row) = rows.next()? {
            let (id, process): (i64, i64) = (row.get(0)?, row.get(1)?);
            if id != self.last + 1 {
                feed.wake_all();
            } else if process != self.process {
                feed.wake(TopicId(row.get(2)?));
            }
            self.last = id;
        }
        self.version = version;
        Ok(())
    }
}

/// A number that changes when another process commits.
fn data_version(connection: &Connection) -> rusqlite::Result<i64> {
    connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))
}

//! The latest turns' events, stored so that a client can follow a session from any process.

use headstall_types::Result;
use headstall_types::ids::SessionKey;

use super::Storage;
use super::feed::Watch;
use super::sql::{Row, Statement, sql};

/// Enough for a client that was away for a while. The history has the rest.
const KEPT_TURNS: i64 = 8;
/// The page size for reading events. One row may hold half a second of a turn's events.
const ROWS_AT_ONCE: i64 = 16;

/// Events as JSON, with consecutive ids that end at `last`.
#[derive(Default)]
pub struct Events {
    pub last: i64,
    pub lines: Vec<String>,
}

impl Events {
    /// The ids reserved for one turn: more than the default `limits.turnEventsMib` lets it use.
    pub const IDS_OF_A_TURN: i64 = 1 << 24;

    pub(super) fn insertion(
        &self,
        session @ SessionKey { tenant, .. }: &SessionKey,
    ) -> Option<Statement> {
        let insert = "INSERT INTO events SELECT tenant, id, ?3, turns, ?4 FROM sessions WHERE tenant = ?1 AND id = ?2
                      ON CONFLICT DO NOTHING";
        (!self.lines.is_empty())
            .then(|| sql!(insert, tenant, session, self.last, self.lines.join("\n")))
    }

    pub(super) fn pruning(
        &self,
        session @ SessionKey { tenant, .. }: &SessionKey,
    ) -> Option<Statement> {
        let delete = "DELETE FROM events WHERE tenant = ?1 AND session = ?2
                      AND turn <= (SELECT turns - ?3 FROM sessions WHERE tenant = ?1 AND id = ?2)";
        (!self.lines.is_empty()).then(|| sql!(delete, tenant, session, KEPT_TURNS))
    }
}

impl Storage {
    /// The next page of events `after` this id, in order, each with its id.
    pub async fn events(&self, key: &SessionKey, after: i64) -> Result<Vec<(i64, String)>> {
        let select = "SELECT last, lines FROM events WHERE tenant = ?1 AND session = ?2 AND last > ?3 ORDER BY last LIMIT ?4";
        let read = |row: &mut Row| {
            let (last, lines): (i64, String) = (row.take()?, row.take()?);
            let first = last + 1 - i64::try_from(lines.lines().count())?;
            Ok(Vec::from_iter(
                (first..).zip(lines.lines().map(String::from)).filter(|(id, _)| *id > after),
            ))
        };
        Ok(self.rows(sql!(select, &key.tenant, key, after, ROWS_AT_ONCE), read).await?.concat())
    }

    /// The id after which a follower goes on: the `last` that it has, if the session's events have
    /// got so far, and else the one before the latest turn.
    pub async fn resume_after(&self, key: &SessionKey, last: Option<i64>) -> Result<i64> {
        if let Some(last) = last
            && self.has_reached(key, last).await? == Some(true)
        {
            return Ok(last);
        }
        let select = "SELECT coalesce(max(last), 0) FROM events WHERE tenant = ?1 AND session = ?2
                      AND turn < (SELECT turns FROM sessions WHERE tenant = ?1 AND id = ?2)";
        Ok(self.value(sql!(select, &key.tenant, key)).await?.unwrap_or(0))
    }

    /// Whether the session's events have got as far as `id`, or `None` if there is no such session.
    /// An id from before a restore or a deletion may be ahead of them, because ids then start again.
    pub async fn has_reached(&self, key: &SessionKey, id: i64) -> Result<Option<bool>> {
        let select = "SELECT event_block >= ?3 OR EXISTS (
                          SELECT 1 FROM leases WHERE tenant = ?1 AND session = ?2 AND event_block + 1 = ?3
                          UNION ALL SELECT 1 FROM events WHERE tenant = ?1 AND session = ?2 AND last >= ?4)
                      FROM sessions WHERE tenant = ?1 AND id = ?2";
        let block = id / Events::IDS_OF_A_TURN;
        self.value(sql!(select, &key.tenant, key, block, id).quick()).await
    }

    pub fn watch_events(&self, key: &SessionKey) -> Watch {
        self.feed.watch(&topic(key))
    }
}

pub(super) fn topic(key: &SessionKey) -> String {
    format!("events {}", key.file_name())
}

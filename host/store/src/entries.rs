//! Reading a session's history.

use std::ops::Range;

use headstall_types::ids::SessionKey;
use headstall_types::quota::Memory;
use headstall_types::{Entry, Origin, Result};
use jiff::Timestamp;

use super::Storage;
use super::sql::{Row, sql};
use super::steps::Rows;

const COLUMNS: &str = "id, at, reported, message, origin";
/// A message that is larger holds a picture or a whole file.
const MAX_RECENT_BYTES: usize = 256 << 10;
/// How far back recent entries are looked for: past the results of the largest reply.
const RECENT_ENTRIES: usize = 600;

impl Storage {
    /// The entries with these `ids`, in the order written. `memory` grows before each is loaded.
    pub async fn entries(
        &self,
        key: &SessionKey,
        Range { mut start, end }: Range<u64>,
        memory: &mut Memory,
    ) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        loop {
            let filter = "tenant = ?1 AND session = ?2 AND id >= ?3 AND id < ?4";
            let filter = sql!(filter, &key.tenant, key, start, end);
            let rows = Rows { table: "entries", filter, order: "id".into(), payload: "message" };
            let Some(step) = self.first_step(&rows).await? else { return Ok(entries) };
            memory.grow(step.bytes as usize + step.rows * Entry::OVERHEAD_BYTES)?;
            let select = step.statement(&format!("SELECT {COLUMNS} FROM entries"), "ORDER BY id");
            entries.extend(self.rows(select, entry).await?);
            match entries.last().filter(|_| !step.is_last) {
                Some(last) => start = last.id + 1,
                None => return Ok(entries),
            }
        }
    }

    /// The session's first prompts and replies from the id `start` on, as many as one step holds.
    pub async fn dialogue(&self, key: &SessionKey, start: u64) -> Result<Vec<Entry>> {
        let filter =
            r#"tenant = ?1 AND session = ?2 AND id >= ?3 AND message NOT LIKE '{"role":"tool"%'"#;
        let filter = sql!(filter, &key.tenant, key, start);
        let rows = Rows { table: "entries", filter, order: "id".into(), payload: "message" };
        let Some(step) = self.first_step(&rows).await? else { return Ok(Vec::new()) };
        self.rows(step.statement(&format!("SELECT {COLUMNS} FROM entries"), "ORDER BY id"), entry)
            .await
    }

    /// 0 if the session has no entries.
    pub async fn last_entry_id(&self, key: &SessionKey) -> Result<u64> {
        let select = "SELECT coalesce(max(id), 0) FROM entries WHERE tenant = ?1 AND session = ?2";
        Ok(self.value(sql!(select, &key.tenant, key).quick()).await?.unwrap_or(0))
    }

    /// The origin of the session's last prompt.
    pub async fn last_origin(&self, key: &SessionKey) -> Result<Origin> {
        let select = r#"SELECT origin FROM entries WHERE tenant = ?1 AND session = ?2
                        AND message LIKE '{"role":"user"%' ORDER BY id DESC LIMIT 1"#;
        let found = self.rows(sql!(select, &key.tenant, key), Row::json::<Option<Origin>>).await?;
        Ok(found.into_iter().flatten().next().unwrap_or_default())
    }

    /// Whether a model or a harness has made a call in the session since `time`.
    pub async fn has_calls_since(&self, key: &SessionKey, time: Timestamp) -> Result<bool> {
        let select = r#"SELECT 1 FROM entries WHERE tenant = ?1 AND session = ?2
                        AND CASE WHEN at >= ?3 THEN message LIKE '%"type":"tool_call"%' END LIMIT 1"#;
        self.run(sql!(select, &key.tenant, key, time)).await
    }

    /// The last `count` entries that have one of the two `roles`, the oldest first. Huge ones are
    /// left out, so the cost does not depend on the session.
    pub async fn recent_entries(
        &self,
        key: &SessionKey,
        roles: [&str; 2],
        count: usize,
    ) -> Result<Vec<Entry>> {
        let select = format!(
            "SELECT {COLUMNS} FROM entries WHERE tenant = ?1 AND session = ?2
             AND id > (SELECT max(id) - {RECENT_ENTRIES} FROM entries WHERE tenant = ?1 AND session = ?2)
             AND CASE WHEN octet_length(message) < {MAX_RECENT_BYTES} THEN message LIKE ?3 OR message LIKE ?4 END
             ORDER BY id DESC LIMIT ?5"
        );
        let [one, other] = roles.map(|role| format!(r#"{{"role":"{role}"%"#));
        let select = sql!(select, &key.tenant, key, one, other, count);
        Ok(self.rows(select, entry).await?.into_iter().rev().collect())
    }
}

fn entry(row: &mut Row) -> anyhow::Result<Entry> {
    let mut entry = Entry::new(row.take()?, row.take()?, row.take()?, row.json()?);
    entry.origin = row.json::<Option<_>>()?.unwrap_or_default();
    Ok(entry)
}

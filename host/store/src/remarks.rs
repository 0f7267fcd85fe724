//! What a session's user is shown beside its history, such as why a turn failed. Each is JSON.

use std::ops::Range;

use headstall_types::Result;
use headstall_types::ids::SessionKey;
use headstall_types::quota::Memory;
use jiff::Timestamp;

use super::Storage;
use super::sql::{Row, Statement, sql};

/// Refused messages add no entry, so any number of remarks may follow one.
const MOST_AT_ONCE: usize = 200;

impl Storage {
    /// The latest remarks that follow the entries with these `ids`, the oldest first, each with its
    /// entry's id.
    pub async fn remarks(
        &self,
        key: &SessionKey,
        ids: Range<u64>,
        memory: &mut Memory,
    ) -> Result<Vec<(u64, String)>> {
        let latest = format!(
            "FROM remarks WHERE tenant = ?1 AND session = ?2 AND entry >= ?3 AND entry < ?4
             ORDER BY entry DESC, at DESC LIMIT {MOST_AT_ONCE}"
        );
        let select = |columns| {
            sql!(format!("SELECT {columns} {latest}"), &key.tenant, key, ids.start, ids.end)
        };
        let sizes: Vec<u64> =
            self.rows(select("CAST(octet_length(remark) AS BIGINT)"), Row::take).await?;
        memory.grow(sizes.into_iter().sum::<u64>() as usize)?;
        let read = |row: &mut Row| Ok((row.take()?, row.take()?));
        Ok(self.rows(select("entry, remark"), read).await?.into_iter().rev().collect())
    }
}

/// The statement that adds `remark` behind the session's last entry.
pub(crate) fn insertion(key: &SessionKey, remark: String) -> Statement {
    let insert = "INSERT INTO remarks SELECT tenant, id,
                      (SELECT coalesce(max(id), 0) FROM entries WHERE tenant = ?1 AND session = ?2), ?3, ?4
                  FROM sessions WHERE tenant = ?1 AND id = ?2";
    sql!(insert, &key.tenant, key, Timestamp::now(), remark)
}

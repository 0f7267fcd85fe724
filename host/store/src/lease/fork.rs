//! Starts a session with a copy of another's history.

use headstall_types::ids::SessionKey;
use headstall_types::{Error, ErrorCode, Result};

use super::Lease;
use crate::sql::{Batch, sql};
use crate::steps::Rows;
use crate::{SessionSummary, sessions};

impl Lease {
    /// Makes this session, which must be new, with the entries of `source` up to `last`. Until they
    /// are all there it is marked as being deleted, so a crash leaves no partial copy in sight.
    pub async fn copy_from(
        &self,
        source: &SessionKey,
        last: u64,
        session: &SessionSummary,
    ) -> Result<()> {
        let (tenant, key) = (&self.key.tenant, &self.key);
        let create = sessions::insertion(key, session, Some("")).guard();
        self.write(create.into()).await?;
        let mut copied = 0;
        while copied < last {
            let filter = "tenant = ?1 AND session = ?2 AND id > ?3 AND id <= ?4";
            let filter = sql!(filter, tenant, source, copied, last);
            let rows = Rows { table: "entries", filter, order: "id".into(), payload: "message" };
            let Some(step) = self.storage.first_step(&rows).await? else { break };
            let mut copy = step.statement("", "");
            let id = copy.bind(key);
            let columns = format!("tenant, {id}, id, at, reported, message, origin");
            copy.text =
                format!("INSERT INTO entries SELECT {columns} FROM entries {}", copy.text).into();
            self.storage.pace(tenant, step.bytes as usize).await;
            self.write(copy.into()).await?;
            copied += step.rows as u64;
        }
        // A compaction after `last` is not in the copy, so what it replaced is needed again.
        let show = "UPDATE sessions SET moves_to = NULL,
            secret_answers = (SELECT secret_answers FROM sessions WHERE tenant = ?1 AND id = ?3),
            first_needed = coalesce((
                SELECT first_needed FROM sessions WHERE tenant = ?1 AND id = ?3 AND NOT EXISTS (
                    SELECT 1 FROM entries WHERE tenant = ?1 AND session = ?3 AND id > ?4)), 1)
            WHERE tenant = ?1 AND id = ?2
                AND ?4 = (SELECT count(*) FROM entries WHERE tenant = ?1 AND session = ?2) RETURNING 1";
        let batch = Batch::of([self.fence(), sql!(show, tenant, key, source, last)]);
        if self.storage.run(batch.synced().waking_owner(key)).await? {
            return Ok(());
        }
        self.finish_removal("").await?;
        Err(Error::new(
            ErrorCode::Conflict,
            "the session was deleted or renewed while it was copied",
        ))
    }
}

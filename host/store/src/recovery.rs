//! Finds what dead processes have left, and turns it into jobs.

use headstall_types::Result;
use headstall_types::ids::SessionKey;
use jiff::Timestamp;

use super::Storage;
use super::jobs::{self, JobKind, OR_SOONER, TOPIC};
use super::sql::{Batch, Row, Statement, sql};

impl Storage {
    /// The processes that hold a lease, a message or a job, and are not running.
    pub async fn dead_holders(&self) -> Result<Vec<i64>> {
        let select = "SELECT holder FROM leases UNION SELECT holder FROM inbox WHERE holder > 0
                      UNION SELECT holder FROM jobs WHERE holder > 0";
        let mut dead = Vec::new();
        for holder in self.rows(sql!(select), Row::take).await? {
            if !self.is_running(holder).await? {
                dead.push(holder);
            }
        }
        Ok(dead)
    }

    /// Has a job run the messages of this session that no process waits for.
    pub async fn schedule_recovery(&self, key: &SessionKey) -> Result<()> {
        let insert = jobs::schedule(&key.tenant, JobKind::Recovery, &key.stored_id());
        self.run(Batch::from(insert).waking(TOPIC.into())).await.map(drop)
    }

    /// Frees everything that a dead process held, and schedules a recovery job for each affected
    /// session of a gateway tenant.
    pub async fn take_over_from(&self, holder: i64) -> Result<()> {
        let recover = format!(
            "INSERT INTO jobs (tenant, kind, name, due, since)
             SELECT tenant, 'recovery', session, ?2, ?2
             FROM (SELECT tenant, session FROM leases WHERE holder = ?1
                   UNION SELECT tenant, session FROM inbox WHERE holder = ?1) AS held
             WHERE tenant IN (SELECT id FROM tenants WHERE id <> 'local') {OR_SOONER}"
        );
        let now = Timestamp::now();
        let batch = Batch::of([
            sql!(recover, holder, now),
            sql!("DELETE FROM leases WHERE holder = ?1", holder),
            sql!("UPDATE inbox SET holder = 0 WHERE holder = ?1", holder),
            sql!("UPDATE jobs SET holder = 0, due = ?2 WHERE holder = ?1", holder, now),
        ]);
        self.run(batch.waking(TOPIC.into())).await.map(drop)
    }
}

/// The statement that schedules a recovery job for a gateway tenant's session, if it is in a turn.
pub(crate) fn schedule(key: &SessionKey) -> Statement {
    let insert = format!(
        "INSERT INTO jobs (tenant, kind, name, due, since)
         SELECT tenant, 'recovery', id, ?3, ?3 FROM sessions
         WHERE tenant = ?1 AND id = ?2 AND phase = 'in_turn'
             AND tenant IN (SELECT id FROM tenants WHERE id <> 'local') {OR_SOONER}"
    );
    sql!(insert, &key.tenant, key, Timestamp::now())
}

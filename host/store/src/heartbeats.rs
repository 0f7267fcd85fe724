//! When heartbeats fire, which replicas settle here.

use std::time::Duration;

use headstall_types::{Error, Result, TenantId};
use jiff::Timestamp;

use super::Storage;
use super::sql::{Row, sql};

impl Storage {
    /// The gateway's tenants that are not suspended, each with the revision of any set-up of its own.
    pub async fn active_tenants(&self) -> Result<Vec<(TenantId, Option<i64>)>> {
        let select = "SELECT id, revision FROM tenants LEFT JOIN revisions ON tenant = id
             WHERE id <> 'local' AND suspended = 0";
        self.rows(sql!(select), |row: &mut Row| Ok((row.take()?, row.take()?))).await
    }

    /// When the heartbeat last fired. One that is new counts from now.
    pub async fn last_heartbeat(&self, tenant: &TenantId, agent: &str) -> Result<Timestamp> {
        let upsert = "INSERT INTO heartbeats VALUES (?1, ?2, ?3)
             ON CONFLICT (tenant, agent) DO UPDATE SET at = heartbeats.at RETURNING at";
        let last = self.value(sql!(upsert, tenant, agent, Timestamp::now())).await?;
        last.ok_or_else(|| Error::internal("the heartbeat has no row"))
    }

    /// True for one caller in each stretch of `every`.
    pub async fn claim_heartbeat(
        &self,
        tenant: &TenantId,
        agent: &str,
        every: Duration,
    ) -> Result<bool> {
        let update = "UPDATE heartbeats SET at = ?3 WHERE tenant = ?1 AND agent = ?2 AND at <= ?4 RETURNING 1";
        let now = Timestamp::now();
        self.run(sql!(update, tenant, agent, now, now.checked_sub(every).unwrap_or(Timestamp::MIN)))
            .await
    }
}

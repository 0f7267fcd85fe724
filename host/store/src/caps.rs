//! Caps on spending, and what has been spent against them.

use headstall_types::ids::Owner;
use headstall_types::message::to_dollars;
use headstall_types::{CapPeriod, Caps, Result, TenantId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::sql::{Batch, Json, Row, sql};
use super::{Notification, Storage};

/// In US dollars, with the prompts of the requests that are under way. Days and months are in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Spent {
    /// Since midnight.
    pub today: f64,
    /// Since the first of the month.
    pub this_month: f64,
}

#[doc(hidden)]
impl Spent {
    pub fn during(self, period: CapPeriod) -> f64 {
        if period == CapPeriod::Day { self.today } else { self.this_month }
    }
}

impl Storage {
    /// What a user has spent, or a tenant with all its users. `since` is when the tenant was added:
    /// what was spent on an earlier day is that of an erased one.
    pub async fn spent(&self, owner: &Owner, since: Timestamp) -> Result<Spent> {
        let (now, first) = (Timestamp::now(), CapPeriod::Day.first_day(since));
        let sums = "SELECT CAST(coalesce(sum(CASE WHEN day = ?2 THEN cost END), 0) AS BIGINT),
                        CAST(coalesce(sum(cost), 0) AS BIGINT) FROM";
        let (today, month) = (CapPeriod::Day.first_day(now), CapPeriod::Month.first_day(now));
        let mut select = sql!(sums, &owner.tenant, today, month.max(first));
        let source = match &owner.user {
            Some(user) => format!("user_usage WHERE end_user = {} AND", select.bind(user.as_str())),
            None => "daily_usage WHERE".into(),
        };
        select.push(&format!("{source} tenant = ?1 AND day >= ?3"));
        let read = |row: &mut Row| {
            Ok(Spent { today: to_dollars(row.take()?), this_month: to_dollars(row.take()?) })
        };
        Ok(self.rows(select.quick(), read).await?.pop().unwrap_or_default())
    }

    /// Sets a tenant's own caps, and those for each of its users. What is `None` stays as it is.
    pub async fn set_caps(
        &self,
        tenant: &TenantId,
        own: Option<Caps>,
        for_users: Option<Caps>,
    ) -> Result<bool> {
        let update =
            "UPDATE tenants SET caps = coalesce(?2, caps), user_caps = coalesce(?3, user_caps)
                      WHERE id = ?1 RETURNING 1";
        self.run(Batch::from(sql!(update, tenant, Json(own), Json(for_users))).synced()).await
    }

    /// Those that were set for this very user.
    pub async fn user_caps(&self, owner: &Owner) -> Result<Caps> {
        let select = "SELECT caps FROM user_caps WHERE tenant = ?1 AND end_user = ?2";
        let select = sql!(select, &owner.tenant, owner.stored_user());
        Ok(self.rows(select.quick(), Row::json).await?.pop().unwrap_or_default())
    }

    pub async fn set_user_caps(&self, owner: &Owner, caps: Caps) -> Result<()> {
        let upsert = "INSERT INTO user_caps VALUES (?1, ?2, ?3)
                      ON CONFLICT (tenant, end_user) DO UPDATE SET caps = ?3";
        let upsert = sql!(upsert, &owner.tenant, owner.stored_user(), Json(caps));
        self.run_paced(&owner.tenant, Batch::from(upsert).synced()).await.map(drop)
    }

    /// Sends an alert of this `kind`, unless the last one was for the same `occasion`. Returns
    /// whether it did.
    pub async fn alert_once(
        &self,
        owner: &Owner,
        kind: &str,
        occasion: &str,
        notification: Notification,
    ) -> Result<bool> {
        let (tenant, user) = (&owner.tenant, owner.stored_user());
        let select =
            "SELECT 1 FROM cap_alerts WHERE (tenant, end_user, kind, occasion) = (?1, ?2, ?3, ?4)";
        if self.run(sql!(select, tenant, user, kind, occasion).quick()).await? {
            return Ok(false);
        }
        let upsert =
            "INSERT INTO cap_alerts VALUES (?1, ?2, ?3, ?4) ON CONFLICT (tenant, end_user, kind)
                      DO UPDATE SET occasion = ?4 WHERE cap_alerts.occasion <> ?4 RETURNING 1";
        let batch = Batch::from(sql!(upsert, tenant, user, kind, occasion).guard());
        let mut batch = notification.add_to(batch, tenant, &owner.qualify(""));
        batch.statements.push(sql!("SELECT 1"));
        self.run(batch).await
    }
}

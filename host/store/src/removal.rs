//! Deletes a tenant's or a session's rows, or moves a session's to another id, in small steps.

use std::time::Instant;

use futures_util::future::OptionFuture;
use headstall_types::ids::SessionKey;
use headstall_types::{Result, TenantId};

use super::Storage;
use super::sql::{Batch, Statement, sql};
use super::steps::{Rows, Step};

/// A table in which a tenant may have much. Its rows are grouped by `owner`, such as a session.
pub struct Table {
    pub name: &'static str,
    owner: &'static str,
    order: &'static str,
    pub payload: &'static str,
}

const fn table(
    name: &'static str,
    owner: &'static str,
    order: &'static str,
    payload: &'static str,
) -> Table {
    Table { name, owner, order, payload }
}

/// What a session takes along to a new id.
pub const HISTORY: [Table; 5] = [
    table("children", "session", "id", "info"),
    table("entries", "session", "id", "message"),
    table("trajectory", "session", "turn", "steps"),
    table("events", "session", "last", "lines"),
    table("remarks", "session", "entry, at", "remark"),
];
pub const STATE: Table = table("state", "session", "owner, key", "value");
pub const MESSAGES: [Table; 4] = [
    table("submissions", "session", "id", "result"),
    table("inbox", "session", "id", "content"),
    table("receipts", "session", "key", "result"),
    table("outbox", "conversation", "id", "payload"),
];
/// What a user has beside their sessions.
pub const OF_A_USER: [Table; 5] = [
    table("cron_jobs", "end_user", "id", "job"),
    table("cron_runs", "end_user", "job, started", "run"),
    table("tokens", "end_user", "id", "info"),
    table("user_caps", "end_user", "caps", "caps"),
    table("cap_alerts", "end_user", "kind", "occasion"),
];
const OF_A_TENANT: [Table; 4] = [
    table("updates", "bot", "key", "payload"),
    table("peers", "bot", "sender", "name"),
    table("components", "plugin", "digest", "code"),
    table("sessions", "id", "created", "agent"),
];

/// Every such table, each before those that it refers to.
pub fn all_tables() -> impl Iterator<Item = &'static Table> {
    HISTORY.iter().chain([&STATE]).chain(&MESSAGES).chain(&OF_A_USER).chain(&OF_A_TENANT)
}

impl Table {
    pub fn of_session(&self, key: &SessionKey) -> Rows {
        self.of_owner(&key.tenant, &key.stored_id())
    }

    pub fn of_owner(&self, tenant: &TenantId, owner: &str) -> Rows {
        let filter = sql!(format!("tenant = ?1 AND {} = ?2", self.owner), tenant, owner);
        Rows { table: self.name, filter, order: self.order.into(), payload: self.payload }
    }

    /// The rows whose owner starts with `prefix`.
    pub fn under(&self, tenant: &TenantId, prefix: &str) -> Rows {
        let filter = format!("tenant = ?1 AND substr({}, 1, length(?2)) = ?2", self.owner);
        Rows { filter: sql!(filter, tenant, prefix), ..self.of_tenant(tenant) }
    }

    pub fn of_tenant(&self, tenant: &TenantId) -> Rows {
        let order = format!("{}, {}", self.owner, self.order);
        Rows { table: self.name, filter: sql!("tenant = ?1", tenant), order, payload: self.payload }
    }
}

impl Storage {
    pub(crate) async fn delete_in_steps(&self, tenant: &TenantId, rows: Rows) -> Result<()> {
        let delete = |step: &Step| step.statement(&format!("DELETE FROM {}", rows.table), "");
        self.in_steps(tenant, &rows, None, delete).await
    }

    /// Applies `remove` to each step of `rows`, for as long as any `guard` holds. It must leave none
    /// of the step's rows among them.
    pub(crate) async fn in_steps(
        &self,
        tenant: &TenantId,
        rows: &Rows,
        guard: Option<Statement>,
        remove: impl Fn(&Step) -> Statement,
    ) -> Result<()> {
        let account = self.accounts.find(tenant);
        while let Some(step) = self.first_step(rows).await? {
            let _alone = OptionFuture::from(account.as_ref().map(|own| own.database.lock())).await;
            let statements = guard.clone().into_iter().chain([remove(&step), sql!("SELECT 1")]);
            let start = Instant::now();
            if !self.run(Batch::of(statements)).await? || step.is_last {
                break;
            }
            // Leave the database to others for at least half of the time.
            tokio::time::sleep(start.elapsed()).await;
        }
        Ok(())
    }

    /// The rows are gone whether or not this works, so a failure is only logged.
    pub(crate) async fn give_space_back(&self) {
        if let Err(cause) = self.database.shrink().await {
            tracing::warn!("cannot shrink the database: {cause:#}");
        }
    }
}

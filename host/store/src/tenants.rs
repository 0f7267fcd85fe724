//! The gateway's tenants.

use headstall_types::quota::Overrides;
use headstall_types::{Caps, Error, ErrorCode, Result, TenantId};
use jiff::Timestamp;

use super::feed::Watch;
use super::removal::{self, Table};
use super::sql::{Batch, Json, Row, Statement, sql};
use super::{Storage, jobs, ledger};

/// The tables in which a tenant has a few small rows. They are erased with those of `removal`.
const SMALL_TABLES: [&str; 10] = [
    "bots",
    "sendings",
    "webhooks",
    "leases",
    "questions",
    "plugins",
    "secrets",
    "spending",
    "jobs",
    "revisions",
];

/// About what a row takes beside its payload: its other columns, and its entries in indexes.
const ROW_BYTES: u64 = 100;

#[derive(Clone)]
pub struct TenantRow {
    pub id: TenantId,
    pub has_token: bool,
    pub suspended: bool,
    pub quotas: Overrides,
    pub caps: Caps,
    /// For each of its users who has none of their own.
    pub user_caps: Caps,
    pub created: Timestamp,
    pub tokens_today: u64,
}

/// The tenant's data that is read again for each turn.
pub struct TenantState {
    /// The revisions of the tenant's set-up and of the operator's. Each changes with its set-up.
    pub revisions: [Option<i64>; 2],
    /// `None` unless this is a gateway tenant.
    pub row: Option<TenantRow>,
}

impl TenantRow {
    pub fn require_active(&self) -> Result<()> {
        let suspended = || {
            Error::new(
                ErrorCode::Forbidden,
                format!("tenant `{}` is suspended; ask the operator", self.id),
            )
        };
        (!self.suspended).then_some(()).ok_or_else(suspended)
    }
}

macro_rules! tenants {
    ($more:literal, $rest:literal) => {
        concat!(
            "SELECT ",
            $more,
            "id, token IS NOT NULL, suspended, quotas, caps, user_caps, created,
                 coalesce((SELECT tokens FROM spending WHERE tenant = id AND day = ?1), 0) ",
            $rest
        )
    };
}

impl Storage {
    pub async fn tenant_state(&self, tenant: &TenantId) -> Result<TenantState> {
        let select = sql!(
            tenants!(
                "(SELECT revision FROM revisions WHERE tenant = ?2),
                 (SELECT revision FROM revisions WHERE tenant = 'local'), id IS NOT NULL, ",
                "FROM (SELECT 1) AS one LEFT JOIN tenants ON id = ?2 AND id <> 'local'"
            ),
            ledger::today(),
            tenant,
        );
        let read = |row: &mut Row| {
            let revisions = [row.take()?, row.take()?];
            Ok(TenantState {
                revisions,
                row: row.take::<bool>()?.then(|| tenant_row(row)).transpose()?,
            })
        };
        Ok(self
            .rows(select.quick(), read)
            .await?
            .pop()
            .unwrap_or(TenantState { revisions: [None; 2], row: None }))
    }

    /// The gateway's tenants, ordered by id.
    pub async fn tenants(&self) -> Result<Vec<TenantRow>> {
        self.rows(
            sql!(tenants!("", "FROM tenants WHERE id <> 'local' ORDER BY id"), ledger::today()),
            tenant_row,
        )
        .await
    }

    /// The tenant, or `local` for the operator, whose token has this `hash`.
    pub async fn holder_of(&self, hash: String) -> Result<Option<TenantRow>> {
        let select = sql!(tenants!("", "FROM tenants WHERE token = ?2"), ledger::today(), hash);
        Ok(self.rows(select.quick(), tenant_row).await?.pop())
    }

    /// Returns false if the tenant exists already.
    pub async fn add_tenant(&self, id: &TenantId, hash: Option<String>) -> Result<bool> {
        let insert = "INSERT INTO tenants (id, token, created) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING RETURNING 1";
        self.change_tenant(id, sql!(insert, id, hash, Timestamp::now())).await
    }

    pub async fn set_token(&self, id: &TenantId, hash: Option<String>) -> Result<bool> {
        self.change_tenant(
            id,
            sql!("UPDATE tenants SET token = ?2 WHERE id = ?1 RETURNING 1", id, hash),
        )
        .await
    }

    pub async fn set_suspended(&self, id: &TenantId, suspended: bool) -> Result<bool> {
        self.change_tenant(
            id,
            sql!("UPDATE tenants SET suspended = ?2 WHERE id = ?1 RETURNING 1", id, suspended),
        )
        .await
    }

    pub async fn set_quotas(&self, id: &TenantId, quotas: &Overrides) -> Result<bool> {
        self.change_tenant(
            id,
            sql!("UPDATE tenants SET quotas = ?2 WHERE id = ?1 RETURNING 1", id, Json(quotas)),
        )
        .await
    }

    pub async fn tenant_config(&self, id: &TenantId) -> Result<String> {
        Ok(self
            .value(sql!("SELECT config FROM tenants WHERE id = ?1", id))
            .await?
            .unwrap_or_default())
    }

    pub async fn set_tenant_config(&self, id: &TenantId, text: String) -> Result<bool> {
        let update =
            sql!("UPDATE tenants SET config = ?2 WHERE id = ?1 RETURNING 1", id, text).guard();
        self.revise(id, [update, jobs::plan(Some(id))]).await
    }

    /// Whether any running process holds a lease on one of the tenant's sessions.
    pub async fn is_busy(&self, id: &TenantId) -> Result<bool> {
        for holder in self
            .rows(sql!("SELECT DISTINCT holder FROM leases WHERE tenant = ?1", id), Row::take)
            .await?
        {
            if self.is_running(holder).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Deletes the tenant and all its rows, except for those in the ledger and the audit log.
    pub async fn erase_tenant(&self, id: &TenantId) -> Result<()> {
        for table in removal::all_tables() {
            self.delete_in_steps(id, table.of_tenant(id)).await?;
        }
        // The large tables are listed again, for rows that were written in the meantime.
        let tables = removal::all_tables().map(|table| table.name).chain(SMALL_TABLES);
        let deletions =
            tables.map(|table| sql!(format!("DELETE FROM {table} WHERE tenant = ?1"), id));
        let batch = Batch::of(deletions.chain([sql!("DELETE FROM tenants WHERE id = ?1", id)]));
        self.run(batch.synced().waking(topic(id))).await?;
        self.give_space_back().await;
        Ok(())
    }

    /// About how many bytes the tenant's rows take on disk.
    pub async fn stored_bytes(&self, id: &TenantId) -> Result<u64> {
        let sums = removal::all_tables().map(|Table { name, payload, .. }| {
            format!(
                "(SELECT coalesce(sum(octet_length({payload})), 0) + {ROW_BYTES} * count(*)
                  FROM {name} WHERE tenant = ?1)"
            )
        });
        let select = sql!(format!("SELECT {}", Vec::from_iter(sums).join(" + ")), id);
        Ok(self.report(Some(id), select, Row::take).await?.pop().map_or(0, size_on_disk))
    }

    /// Watches for changes to the tenant, such as a new token or a suspension.
    pub fn watch_tenant(&self, id: &TenantId) -> Watch {
        self.feed.watch(&topic(id))
    }

    /// Returns whether `change` gave a row. Any change may start the tenant's heartbeats.
    async fn change_tenant(&self, id: &TenantId, change: Statement) -> Result<bool> {
        let batch = Batch::of([change.guard(), jobs::plan(Some(id)), sql!("SELECT 1")]);
        self.run(batch.synced().waking(topic(id)).waking(jobs::TOPIC.into())).await
    }
}

/// A database leaves about a fifth of its pages unused.
pub(crate) fn size_on_disk(bytes: u64) -> u64 {
    bytes + bytes / 4
}

pub(crate) fn topic(id: &TenantId) -> String {
    format!("tenant {id}")
}

fn tenant_row(row: &mut Row) -> anyhow::Result<TenantRow> {
    Ok(TenantRow {
        id: row.take()?,
        has_token: row.take()?,
        suspended: row.take()?,
        quotas: row.json()?,
        caps: row.json()?,
        user_caps: row.json()?,
        created: row.take()?,
        tokens_today: row.take()?,
    })
}

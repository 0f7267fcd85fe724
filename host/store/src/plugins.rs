//! Installed plugins, each with its code.

use headstall_types::ids::random_number;
use headstall_types::plugin_store::{Installation, Release, tenants_own};
use headstall_types::{Result, TenantId};

use super::sql::{Batch, Json, Row, Statement, sql};
use super::steps::Rows;
use super::{Storage, jobs, tenants};

impl Storage {
    /// The tenant's plugins, ordered by id.
    pub async fn installations(&self, tenant: &TenantId) -> Result<Vec<Installation>> {
        let select =
            "SELECT id, enabled, current, previous FROM plugins WHERE tenant = ?1 ORDER BY id";
        let read = |row: &mut Row| {
            Ok(Installation {
                id: row.take()?,
                enabled: row.take()?,
                current: row.json()?,
                previous: row.json()?,
            })
        };
        self.rows(sql!(select, tenant).quick(), read).await
    }

    pub async fn has_other_owner(&self, digest: &str, tenant: &TenantId) -> Result<bool> {
        let select = "SELECT 1 FROM components WHERE digest = ?1 AND tenant <> ?2 LIMIT 1";
        self.run(sql!(select, digest, tenant)).await
    }

    /// Stores `plugin`, with the `code` of its current release if that is new. Returns false and
    /// changes nothing if `replaces` is no longer the current release.
    pub async fn install(
        &self,
        tenant: &TenantId,
        plugin: &Installation,
        replaces: Option<&Release>,
        code: Option<Vec<u8>>,
    ) -> Result<bool> {
        let Installation { id, enabled, current, previous } = plugin;
        let upsert = sql!(
            "INSERT INTO plugins VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (tenant, id)
             DO UPDATE SET enabled = ?3, current = ?4, previous = ?5 WHERE plugins.current = ?6
             RETURNING 1",
            tenant,
            id,
            *enabled,
            Json(current),
            Json(previous),
            Json(replaces),
        );
        let insert = code.map(|code| {
            let insert = "INSERT INTO components VALUES (?1, ?2, ?3, ?4)
                          ON CONFLICT (tenant, plugin, digest) DO UPDATE SET code = excluded.code";
            sql!(insert, tenant, id, &current.digest, code)
        });
        let prune = sql!(
            "DELETE FROM components WHERE tenant = ?1 AND plugin = ?2 AND digest NOT IN (?3, ?4)",
            tenant,
            id,
            &current.digest,
            &previous.as_ref().unwrap_or(current).digest,
        );
        self.revise(tenant, [upsert.guard()].into_iter().chain(insert).chain([prune])).await
    }

    /// Also deletes the plugin's state, so that an unrelated plugin with the same id cannot read
    /// it.
    pub async fn uninstall(&self, tenant: &TenantId, id: &str) -> Result<bool> {
        // The operator's plugins keep state for every tenant.
        let state = match tenant.is_local() {
            true => sql!("owner = ?1", id),
            false => sql!("owner = ?1 AND tenant = ?2", tenants_own(id), tenant),
        };
        if !self
            .run(sql!("SELECT 1 FROM plugins WHERE tenant = ?1 AND id = ?2", tenant, id))
            .await?
        {
            return Ok(false);
        }
        let order = "tenant, session, owner, key".into();
        let rows = Rows { table: "state", filter: state.clone(), order, payload: "value" };
        self.delete_in_steps(tenant, rows).await?;
        // The plugin may have stored more in the meantime.
        let rest =
            Statement { text: format!("DELETE FROM state WHERE {}", state.text).into(), ..state };
        let plugin =
            sql!("DELETE FROM plugins WHERE tenant = ?1 AND id = ?2 RETURNING 1", tenant, id);
        let was_installed = self.revise(tenant, [plugin.guard(), rest]).await?;
        self.give_space_back().await;
        Ok(was_installed)
    }

    /// Applies `changes` and gives `tenant` a new revision, unless a guard among them fails.
    pub(super) async fn revise(
        &self,
        tenant: &TenantId,
        changes: impl IntoIterator<Item = Statement>,
    ) -> Result<bool> {
        let revision = sql!(
            "INSERT INTO revisions VALUES (?1, ?2)
             ON CONFLICT (tenant) DO UPDATE SET revision = ?2 RETURNING 1",
            tenant,
            random_number(),
        );
        let batch = Batch::of(changes.into_iter().chain([revision])).synced();
        self.run(batch.waking(tenants::topic(tenant)).waking(jobs::TOPIC.into())).await
    }
}

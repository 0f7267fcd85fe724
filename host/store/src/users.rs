//! A tenant's end users. There is no table of them: a user is whoever has something.

use headstall_types::ids::Owner;
use headstall_types::{Result, TenantId};

use super::removal::{MESSAGES, OF_A_USER, STATE};
use super::sql::{Batch, Row, sql};
use super::{Storage, tenants};

impl Storage {
    /// Up to `limit` of the users who have a session, whose ids sort behind `after`.
    pub async fn users(&self, tenant: &TenantId, after: &str, limit: usize) -> Result<Vec<String>> {
        let select = "SELECT DISTINCT end_user FROM sessions
                      WHERE tenant = ?1 AND end_user > ?2 AND end_user <> '' ORDER BY end_user LIMIT ?3";
        self.report(Some(tenant), sql!(select, tenant, after, limit), Row::take).await
    }

    pub async fn has_user(&self, owner: &Owner) -> Result<bool> {
        let own = "WHERE tenant = ?1 AND end_user = ?2 AND end_user <> ''";
        let select = format!(
            "SELECT 1 FROM sessions {own} UNION ALL SELECT 1 FROM user_caps {own}
             UNION ALL SELECT 1 FROM tokens {own} LIMIT 1"
        );
        self.run(sql!(select, &owner.tenant, owner.stored_user())).await
    }

    /// Deletes a user's tokens, caps and scheduled jobs.
    pub async fn forget_user(&self, owner @ Owner { tenant, .. }: &Owner) -> Result<()> {
        for table in &OF_A_USER {
            self.delete_in_steps(tenant, table.of_owner(tenant, owner.stored_user())).await?;
        }
        self.run(Batch::default().synced().waking(tenants::topic(tenant))).await.map(drop)
    }

    /// Deletes what is left under a user's name once their sessions are gone, such as plugins' state.
    pub async fn erase_users_rows(&self, owner @ Owner { tenant, .. }: &Owner) -> Result<()> {
        for table in MESSAGES.iter().chain([&STATE]) {
            self.delete_in_steps(tenant, table.under(tenant, &owner.qualify(""))).await?;
        }
        Ok(())
    }
}

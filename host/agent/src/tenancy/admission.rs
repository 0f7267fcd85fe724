//! Whether a tenant may start a turn now.

use std::sync::{Arc, LazyLock};

use headstall_config::Config;
use headstall_jail::machine::memory_bytes;
use headstall_store::TenantRow;
use headstall_types::Result;
use headstall_types::quota::{Account, Resource, Share};

use crate::services::Services;
use crate::{Tenant, TurnRequest};

impl Tenant {
    /// The tenant's account, updated with the quotas in `row`.
    pub(crate) fn updated_account(&self, row: &TenantRow) -> Result<Arc<Account>> {
        let (account, config) = (self.account(), self.host.config());
        self.host.storage().accounts.memory.set_cap(memory_cap(&config));
        account.update(config.sections.tenants.quotas.with(&row.quotas)?, row.tokens_today);
        Ok(account)
    }

    /// Checks the tenant's quotas for a new turn, which must hold the returned share until it ends.
    pub(crate) async fn admit(
        &self,
        row: &TenantRow,
        services: &Services,
        request: &TurnRequest,
    ) -> Result<Share> {
        let (tenant, account) = (&self.id, self.updated_account(row)?);
        let share = match request.runs_orphans {
            true => request.unless_interrupted(account.take_background_turn()).await?,
            false => account.take(Resource::Turns, 1)?,
        };
        account.check_tokens()?;
        account.cpu.check_guests()?;
        if account.has_room(Resource::MemoryBytes).is_err() {
            services.processes.release_idle(tenant).await;
            account.has_room(Resource::MemoryBytes)?;
        }
        if account.has_room(Resource::Processes).is_err() {
            services.programs.release_idle(tenant).await;
            services.tools.servers.release_idle(tenant).await;
            account.has_room(Resource::Processes)?;
        }
        services.storage.accounts.memory.check()?;
        services.space.make_room_for_a_turn(tenant).await?;
        services.space.require_reserve(&services.config).await.map(|()| share)
    }
}

/// Half of the machine's, since the host and tenants' commands need the rest.
fn memory_cap(config: &Config) -> u64 {
    static USUAL: LazyLock<u64> = LazyLock::new(|| memory_bytes().map_or(u64::MAX, |all| all / 2));
    config.sections.tenants.memory_mib.map_or_else(|| *USUAL, |cap| cap.bytes() as u64)
}

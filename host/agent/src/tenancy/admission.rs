//! Whether a tenant may start a turn now.

use std::sync::{Arc, LazyLock};

use headstall_config::Config;
use headstall_jail::machine::memory_bytes;
use headstall_store::TenantRow;
use headstall_types::Result;
use headstall_types::quota::{Account, Resource, Share, UserShare};

use super::SpendingCaps;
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

    /// Checks the quotas for a new turn, which must hold the returned places until it ends.
    pub(crate) async fn admit(
        &self,
        row: &TenantRow,
        services: &Services,
        request: &mut TurnRequest,
    ) -> Result<(Share, Option<UserShare>)> {
        let account = self.updated_account(row)?;
        let places = match request.is_background() {
            true => (request.unless_interrupted(account.take_background_turn()).await?, None),
            false => {
                let users =
                    self.user.as_ref().map(|user| account.take_turn_for(user)).transpose()?;
                (account.take(Resource::Turns, 1)?, users)
            }
        };
        request.caps = self.check_spending(row, &account).await?;
        self.make_room(services, &account).await.map(|()| places)
    }

    /// Fails if the day's tokens or a cap are used up. Returns the caps that hold.
    pub(crate) async fn check_spending(
        &self,
        row: &TenantRow,
        account: &Account,
    ) -> Result<Option<Arc<SpendingCaps>>> {
        account.check_tokens()?;
        let Some(caps) = SpendingCaps::of(self, row).await? else { return Ok(None) };
        caps.review(self.host.storage()).await?.refusal.map_or(Ok(Some(caps)), Err)
    }

    async fn make_room(&self, services: &Services, account: &Arc<Account>) -> Result<()> {
        let tenant = &self.id;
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
        services.space.require_reserve(&services.config).await
    }
}

/// Half of the machine's, since the host and tenants' commands need the rest.
fn memory_cap(config: &Config) -> u64 {
    static USUAL: LazyLock<u64> = LazyLock::new(|| memory_bytes().map_or(u64::MAX, |all| all / 2));
    config.sections.tenants.memory_mib.map_or_else(|| *USUAL, |cap| cap.bytes() as u64)
}

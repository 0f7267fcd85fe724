//! Whether a tenant may start a turn now, and how it makes room for one.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use headstall_config::Config;
use headstall_config::folders::remove_below;
use headstall_jail::machine::memory_bytes;
use headstall_store::TenantRow;
use headstall_types::quota::{Account, Resource, Share};
use headstall_types::{Error, ErrorCode, Result};

use crate::Tenant;
use crate::services::Services;

impl Tenant {
    /// The tenant's account, updated with the quotas in `row`.
    pub(crate) fn updated_account(&self, row: &TenantRow) -> Result<Arc<Account>> {
        let (account, config) = (self.account(), self.host.config());
        self.host.storage().accounts.memory.set_cap(memory_cap(&config));
        account.update(config.sections.tenants.quotas.with(&row.quotas)?, row.tokens_today);
        Ok(account)
    }

    /// Checks the tenant's quotas for a new turn, which must hold the returned share until it ends.
    pub(crate) async fn admit(&self, row: &TenantRow, services: &Services) -> Result<Share> {
        let (tenant, account) = (&self.id, self.updated_account(row)?);
        let share = account.take(Resource::Turns, 1)?;
        account.check_tokens()?;
        account.cpu.check_guests()?;
        if account.has_room(Resource::MemoryBytes).is_err() {
            services.processes.release_idle(tenant);
            account.has_room(Resource::MemoryBytes)?;
        }
        if account.has_room(Resource::Processes).is_err() {
            services.programs.release_idle(tenant);
            services.tools.servers.release_idle(tenant);
            account.has_room(Resource::Processes)?;
        }
        services.storage.accounts.memory.check()?;
        services.space.require_room(tenant, 0).await?;
        services.space.require_reserve(&services.config).await.map(|()| share)
    }

    /// Removes a file or a folder from a gateway tenant's workspace, or everything for `.`. A
    /// tenant that is over its quota needs this, since it can start no turn to clean up.
    pub async fn remove_files(&self, path: PathBuf) -> Result<()> {
        let is_plain = |step| matches!(step, Component::Normal(_) | Component::CurDir);
        if path == Path::new("") || !path.components().all(is_plain) {
            return Err(Error::invalid_input("give a path from the workspace, with no `..`"));
        }
        let workspace = self.host.home().workspace(&self.id);
        let remove = move || {
            let steps = path.iter().filter(|step| *step != ".").map(Path::new);
            remove_below(&workspace, &Vec::from_iter(steps))
        };
        let removed = tokio::task::spawn_blocking(remove).await?;
        self.host.storage().accounts.invalidate_stored(&self.id);
        removed.map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => {
                Error::new(ErrorCode::NotFound, "the workspace has no such file")
            }
            _ => Error::invalid_input(format!("cannot remove that from the workspace: {cause}")),
        })
    }
}

/// Half of the machine's, since the host and tenants' commands need the rest.
fn memory_cap(config: &Config) -> u64 {
    static USUAL: LazyLock<u64> = LazyLock::new(|| memory_bytes().map_or(u64::MAX, |all| all / 2));
    config.sections.tenants.memory_mib.map_or_else(|| *USUAL, |cap| cap.bytes() as u64)
}

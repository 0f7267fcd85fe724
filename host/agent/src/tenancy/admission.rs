//! Whether a tenant may start a turn now, and how it makes room for one.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use headstall_config::folders::{remove_below, size_of};
use headstall_store::TenantRow;
use headstall_types::quota::{Account, Resource, Share};
use headstall_types::{Error, ErrorCode, Result};

use crate::Tenant;
use crate::services::Services;

/// How stale the measurement of a tenant's storage may get while the tenant is active.
const MEASURE_EVERY: Duration = Duration::from_secs(30);

impl Tenant {
    /// The tenant's account, updated with the quotas in `row`.
    pub(crate) fn updated_account(&self, row: &TenantRow) -> Result<Arc<Account>> {
        let account = self.account();
        let quotas = self.host.config().sections.tenants.quotas.with(&row.quotas)?;
        account.update(quotas, row.tokens_today);
        Ok(account)
    }

    /// Checks the tenant's quotas for a new turn, which must hold the returned share until it ends.
    pub(crate) async fn admit(&self, row: &TenantRow, services: &Services) -> Result<Share> {
        let (tenant, account) = (&self.id, self.updated_account(row)?);
        let share = account.take(Resource::Turns, 1)?;
        account.check_tokens()?;
        account.check_cpu()?;
        if account.has_room(Resource::MemoryBytes).is_err() {
            services.processes.release_idle(tenant);
            account.has_room(Resource::MemoryBytes)?;
        }
        if account.has_room(Resource::Processes).is_err() {
            services.programs.release_idle(tenant);
            services.tools.servers.release_idle(tenant);
            account.has_room(Resource::Processes)?;
        }
        self.require_room(&account, 0).await.map(|()| share)
    }

    /// Fails unless the tenant can store `more` bytes.
    pub(crate) async fn require_room(&self, account: &Arc<Account>, more: usize) -> Result<()> {
        let is_first = !account.is_measured();
        if account.claim_measuring(MEASURE_EVERY) {
            let measuring = tokio::spawn(measure(self.clone(), account.clone()));
            // Wait for the measurement only if there is none yet, or the old one would refuse.
            if is_first || account.check_stored(more).is_err() {
                measuring.await??;
            }
        }
        account.check_stored(more)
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

async fn measure(Tenant { id: tenant, host, .. }: Tenant, account: Arc<Account>) -> Result<()> {
    let (folders, quota) = (
        host.home().folders_of_tenant(&tenant),
        account.quotas().stored_mib.saturating_mul(1 << 20),
    );
    let files =
        tokio::task::spawn_blocking(move || folders.map(|one| size_of(&one, quota))).await?;
    let rows = host.storage().stored_bytes(&tenant).await?;
    account.set_stored(files.into_iter().fold(rows, u64::saturating_add));
    Ok(())
}

//! Whether a tenant may start a turn now, and how it makes room for one.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use headstall_config::folders::{remove_below, size_of};
use headstall_types::quota::{Account, Resource, Share};
use headstall_types::{Error, ErrorCode, Result, TenantId};

use crate::Tenant;
use crate::base::Base;
use crate::services::Services;

/// How stale the measure of a tenant's storage may get while it is in use.
const MEASURE_EVERY: Duration = Duration::from_secs(30);

impl Base {
    /// The turn holds the share while it lasts.
    pub async fn admit(
        self: &Arc<Self>,
        tenant: &TenantId,
        account: &Arc<Account>,
        services: &Services,
    ) -> Result<Share> {
        let share = account.take(Resource::Turns, 1)?;
        account.check_tokens()?;
        account.check_cpu()?;
        if account.has_room(Resource::MemoryBytes).is_err() {
            self.processes.release_idle(tenant);
            account.has_room(Resource::MemoryBytes)?;
        }
        if account.has_room(Resource::Processes).is_err() {
            self.programs.release_idle(tenant);
            services.tools.servers.release_idle(tenant);
            account.has_room(Resource::Processes)?;
        }
        self.require_room(tenant, account, 0).await.map(|()| share)
    }

    /// Fails unless the tenant can store `more` bytes.
    pub async fn require_room(
        self: &Arc<Self>,
        tenant: &TenantId,
        account: &Arc<Account>,
        more: usize,
    ) -> Result<()> {
        let is_first = !account.is_measured();
        if account.claim_measuring(MEASURE_EVERY) {
            let measuring = tokio::spawn(measure(self.clone(), tenant.clone(), account.clone()));
            // Only a verdict that may be wrong is worth the wait.
            if is_first || account.check_stored(more).is_err() {
                measuring.await??;
            }
        }
        account.check_stored(more)
    }
}

impl Tenant {
    /// Removes a file or a folder from the workspace that the gateway keeps for it, or all that it
    /// holds for `.`. One that is over its quota can start no turn to do so.
    pub async fn remove_files(&self, path: PathBuf) -> Result<()> {
        let is_plain = |step| matches!(step, Component::Normal(_) | Component::CurDir);
        if path == Path::new("") || !path.components().all(is_plain) {
            return Err(Error::invalid_input("give a path from the workspace, with no `..`"));
        }
        let workspace = self.base.home.workspace(&self.id);
        let remove = move || {
            let steps = path.iter().filter(|step| *step != ".").map(Path::new);
            remove_below(&workspace, &Vec::from_iter(steps))
        };
        let removed = tokio::task::spawn_blocking(remove).await?;
        self.base.accounts.invalidate_stored(&self.id);
        removed.map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => {
                Error::new(ErrorCode::NotFound, "the workspace has no such file")
            }
            _ => Error::invalid_input(format!("cannot remove that from the workspace: {cause}")),
        })
    }
}

async fn measure(base: Arc<Base>, tenant: TenantId, account: Arc<Account>) -> Result<()> {
    let (folders, quota) =
        (base.home.folders_of_tenant(&tenant), account.quotas().stored_mib.saturating_mul(1 << 20));
    let files =
        tokio::task::spawn_blocking(move || folders.map(|one| size_of(&one, quota))).await?;
    let rows = base.storage.stored_bytes(&tenant).await?;
    account.set_stored(files.into_iter().fold(rows, u64::saturating_add));
    Ok(())
}

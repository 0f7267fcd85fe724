//! Chooses and opens the folder that a turn works in.

mod choice;

use std::fmt::Display;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashlink::LruCache;
use headstall_config::home::create_private_dir;
use headstall_config::{Agent, Config, Home};
use headstall_jail::workspace::{TenantFolders, Workspace};
use headstall_sandbox::plugins::Registry;
use headstall_store::Storage;
use headstall_types::ids::Owner;
use headstall_types::{Error, ErrorCode, Result};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::task::spawn_blocking;

pub use self::choice::{StoredWorkspace, WorkspaceChoice};

/// The most workspaces to keep open. Each holds a file descriptor, so the cache is also capped at a
/// sixteenth of the descriptor limit.
const KEPT_OPEN: u64 = 512;

/// A device and an inode.
type FileId = (u64, u64);

pub struct Workspaces {
    config: Arc<Config>,
    home: Home,
    storage: Storage,
    /// Headstall's own files outside the home, which no agent may reach.
    own_files: Vec<PathBuf>,
    /// A confined tenant's turns share one open folder.
    open: Mutex<LruCache<Owner, (Workspace, FileId)>>,
}

impl Workspaces {
    pub fn new(config: &Arc<Config>, plugins: &Registry, home: Home, storage: Storage) -> Self {
        let mut own_files = plugins.files.clone();
        own_files.extend(config.files().map(PathBuf::from).chain(std::env::current_exe()));
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let open = LruCache::new(KEPT_OPEN.min(descriptors / 16) as usize).into();
        Self { config: config.clone(), home, storage, own_files, open }
    }

    /// Opens the folder of a confined tenant, or of its user. Any other tenant gets the `chosen` folder, else the
    /// agent's, else the current one.
    pub async fn open(
        self: &Arc<Self>,
        owner: &Owner,
        agent: &Agent,
        chosen: Option<PathBuf>,
    ) -> Result<Workspace> {
        let (workspaces, owner) = (self.clone(), owner.clone());
        let folder = self.folder(&owner, agent, chosen)?;
        spawn_blocking(move || workspaces.open_at(&owner, folder)).await?
    }

    /// Like [`Self::open`], for a caller that may block.
    pub fn open_blocking(
        &self,
        owner: &Owner,
        agent: &Agent,
        chosen: Option<PathBuf>,
    ) -> Result<Workspace> {
        self.open_at(owner, self.folder(owner, agent, chosen)?)
    }

    /// The folder to open. `None` stands for a confined tenant's own folder.
    fn folder(
        &self,
        owner: &Owner,
        agent: &Agent,
        chosen: Option<PathBuf>,
    ) -> Result<Option<PathBuf>> {
        match (self.config.is_confined(), chosen) {
            (true, Some(_)) => Err(Error::invalid_input(format!(
                "tenant `{}` has a workspace of its own; choose none",
                owner.tenant
            ))),
            (false, None) => Ok(Some(self.config.workspace_of(agent)?.unwrap_or(".".into()))),
            (_, chosen) => Ok(chosen),
        }
    }

    fn open_at(&self, owner: &Owner, folder: Option<PathBuf>) -> Result<Workspace> {
        folder.map_or_else(|| self.open_confined(owner), |folder| self.open_folder(owner, &folder))
    }

    fn open_confined(&self, owner: &Owner) -> Result<Workspace> {
        let folder = self.home.workspace(owner);
        let identify = || fs::metadata(&folder).map(|found| (found.dev(), found.ino()));
        // The tenant did not choose this folder, so a failure is the machine's fault, and the
        // tenant must not see the path.
        let failure = |cause: &dyn Display| Error::new(ErrorCode::StorageFailed, cause);
        let made = identify().or_else(|_| create_private_dir(&folder).and_then(|()| identify()));
        // The inode identifies the folder, since it cannot be reused while the folder is held open.
        let inode = made.map_err(|cause| failure(&cause))?;
        let kept = self
            .open
            .lock()
            .get(owner)
            .filter(|kept| kept.1 == inode)
            .map(|kept| kept.0.duplicate());
        let mut workspace = match kept {
            Some(workspace) => workspace,
            None => {
                let mut workspace =
                    self.open_folder(owner, &folder).map_err(|cause| failure(&cause))?;
                workspace.tenant_folders = Some(Arc::new(TenantFolders {
                    all: self.home.folders_of_tenant(&owner.tenant),
                    volume: self.home.volume.clone(),
                    reserve_mib: self.config.sections.tenants.disk_reserve_mib,
                }));
                self.open.lock().insert(owner.clone(), (workspace.duplicate(), inode));
                workspace
            }
        };
        workspace.account = Some(self.storage.accounts.of(&owner.tenant));
        Ok(workspace)
    }

    fn open_folder(&self, owner: &Owner, folder: &Path) -> Result<Workspace> {
        let mut workspace = Workspace::open(folder, &self.home, &self.own_files)?;
        workspace.package_cache = Some(self.home.package_cache(&owner.tenant, workspace.path()));
        Ok(workspace)
    }
}

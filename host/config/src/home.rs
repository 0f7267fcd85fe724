//! The folder that holds Headstall's own files.

use std::fs::{DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use headstall_types::ids::{Owner, SessionKey, TenantId, file_name};
use headstall_types::{Error, ErrorCode, Result};

const LOCKS: &str = "locks";
const CODE_CACHE: &str = "cache";
const EXEC_STATE: &str = "exec";
const PROGRAM_STATE: &str = "programs";
const LOGINS: &str = "logins";
const MCP_LOGINS: &str = "mcp-logins";
const FILES: &str = "files";
const UNDO: &str = "undo";
const EMBEDDINGS: &str = "embeddings";
const PACKAGE_CACHES: &str = "package-caches";
const WORKSPACES: &str = "workspaces";
const USERS: &str = "user-files";
const SECRET_KEYS: &str = "secret.key";

/// Everything on the volume except caches.
pub const ON_THE_VOLUME: [&str; 8] =
    [EMBEDDINGS, EXEC_STATE, PROGRAM_STATE, FILES, WORKSPACES, USERS, MCP_LOGINS, SECRET_KEYS];

/// Where the config, the sessions and compiled plugins live. No agent can reach it.
#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
    /// The folder for files that replicas share. By default, the home itself.
    #[doc(hidden)]
    pub volume: PathBuf,
}

impl Home {
    /// Opens the folder. If it is missing, it is created so that only its owner can access it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let absolute = create_private_dir(path).and_then(|()| std::path::absolute(path));
        absolute.map(|path| Self { volume: path.clone(), path }).map_err(|cause| {
            let message = format!(
                "cannot use {} as Headstall's home: {cause}; set HEADSTALL_HOME to a folder that \
                 you can write",
                path.display()
            );
            Error::new(ErrorCode::InvalidConfig, message)
        })
    }

    /// Opens `$HEADSTALL_HOME`, else `headstall` in the platform's data folder.
    pub fn from_env() -> Result<Self> {
        let chosen = std::env::var_os("HEADSTALL_HOME").filter(|path| !path.is_empty());
        match chosen.map(PathBuf::from).or_else(|| Some(dirs::data_dir()?.join("headstall"))) {
            Some(path) => Self::open(expand_tilde(&path)),
            None => Err(Error::new(
                ErrorCode::InvalidConfig,
                "this user has no home folder; set HEADSTALL_HOME",
            )),
        }
    }

    /// The folder itself.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the config is when no other is named.
    pub fn config_file(&self) -> PathBuf {
        self.path.join("headstall.json")
    }

    /// The file that pins each installed plugin.
    pub fn lockfile(&self) -> PathBuf {
        self.path.join("plugins.lock")
    }

    /// The key that signs plugins when no other is named.
    pub fn signing_key(&self) -> PathBuf {
        self.path.join("signing.key")
    }

    fn of_tenant(&self, kind: &str, tenant: &TenantId) -> PathBuf {
        self.volume.join(kind).join(file_name(&[tenant.as_str()]))
    }

    /// A user's folders are outside the tenant's own, so that no turn reaches another's files.
    fn of_owner(&self, kind: &str, owner: &Owner) -> PathBuf {
        match self.folder_of_user(owner) {
            Some(folder) => folder.join(kind),
            None => self.of_tenant(kind, &owner.tenant),
        }
    }

    fn folder_of_user(&self, Owner { tenant, user }: &Owner) -> Option<PathBuf> {
        Some(self.of_tenant(USERS, tenant).join(file_name(&[user.as_ref()?.as_str()])))
    }
}

#[doc(hidden)]
impl Home {
    pub fn with_volume(self, volume: Option<PathBuf>) -> Result<Self> {
        let Some(volume) = volume else { return Ok(self) };
        let made = create_private_dir(&volume).and_then(|()| std::path::absolute(&volume));
        let unusable = |cause| {
            Error::new(
                ErrorCode::InvalidConfig,
                format!("cannot use storage.volume, {}: {cause}", volume.display()),
            )
        };
        Ok(Self { volume: made.map_err(unusable)?, ..self })
    }

    pub fn database(&self) -> PathBuf {
        self.path.join("headstall.db")
    }

    pub fn secret_keys(&self) -> PathBuf {
        self.volume.join(SECRET_KEYS)
    }

    /// The workspace of one of the gateway's tenants, or of one of its users.
    pub fn workspace(&self, owner: &Owner) -> PathBuf {
        self.of_owner(WORKSPACES, owner)
    }

    /// Holds a folder of delivered files for each of the owner's sessions.
    pub fn files_of_owner(&self, owner: &Owner) -> PathBuf {
        self.of_owner(FILES, owner)
    }

    pub fn folders_of_tenant(&self, tenant: &TenantId) -> [PathBuf; 8] {
        [UNDO, EMBEDDINGS, EXEC_STATE, PROGRAM_STATE, PACKAGE_CACHES, FILES, WORKSPACES, USERS]
            .map(|kind| self.of_tenant(kind, tenant))
    }

    /// What a user has beside their sessions' own folders. This blocks.
    pub fn folders_of_user(&self, owner: &Owner) -> Vec<PathBuf> {
        let Some(own) = self.folder_of_user(owner) else { return Vec::new() };
        let workspace = self.workspace(owner);
        let (tenant, workspace) = (&owner.tenant, workspace.canonicalize().unwrap_or(workspace));
        vec![self.undo_store(tenant, &workspace), self.package_cache(tenant, &workspace), own]
    }

    /// The copies of one workspace's files, for `/undo`.
    pub fn undo_store(&self, tenant: &TenantId, workspace: &Path) -> PathBuf {
        self.of_tenant(UNDO, tenant).join(file_name(&[&workspace.to_string_lossy()]))
    }

    /// The embeddings of the notes that `owner` has in a workspace.
    pub fn embeddings(&self, owner: &Owner, workspace: &Path) -> PathBuf {
        self.of_owner(EMBEDDINGS, owner).join(file_name(&[&workspace.to_string_lossy()]))
    }

    /// A file that holds some disk space back, so that a full disk still lets data be deleted.
    pub fn ballast(&self) -> PathBuf {
        self.path.join("ballast")
    }

    pub fn locks(&self) -> PathBuf {
        self.path.join(LOCKS)
    }

    pub fn code_cache(&self) -> PathBuf {
        self.path.join(CODE_CACHE)
    }

    /// Whether `folder`, relative to the home, is one that Headstall keeps its own files in.
    pub fn is_reserved(folder: &Path) -> bool {
        folder.iter().next().is_none_or(|top| {
            [
                LOCKS,
                CODE_CACHE,
                PACKAGE_CACHES,
                UNDO,
                EMBEDDINGS,
                EXEC_STATE,
                PROGRAM_STATE,
                LOGINS,
                MCP_LOGINS,
                FILES,
            ]
            .iter()
            .any(|own| top == *own)
        })
    }

    /// The `$HOME` of a session's commands.
    pub fn exec_state(&self, key: &SessionKey) -> PathBuf {
        self.of_tenant(EXEC_STATE, &key.tenant).join(key.file_name())
    }

    /// What package managers have downloaded for a tenant's commands.
    pub fn package_caches(&self, tenant: &TenantId) -> PathBuf {
        self.of_tenant(PACKAGE_CACHES, tenant)
    }

    /// The part of that for one workspace.
    pub fn package_cache(&self, tenant: &TenantId, workspace: &Path) -> PathBuf {
        self.package_caches(tenant).join(file_name(&[&workspace.to_string_lossy()]))
    }

    /// Holds the `$HOME` of each of a session's programs.
    pub fn program_state(&self, key: &SessionKey) -> PathBuf {
        self.of_tenant(PROGRAM_STATE, &key.tenant).join(key.file_name())
    }

    /// The login of an agent, for a plugin and a provider.
    pub fn login(&self, tenant: &TenantId, owner: [&str; 3]) -> PathBuf {
        self.path.join(LOGINS).join(file_name(&[tenant.as_str()])).join(file_name(&owner))
    }

    /// The OAuth tokens of an MCP server. Replicas share them, since refreshing a token may
    /// invalidate the previous one.
    pub fn mcp_login(&self, name: &str, url: &str) -> PathBuf {
        self.volume.join(MCP_LOGINS).join(file_name(&[name, url]))
    }

    /// Holds the files that a session has delivered.
    pub fn files(&self, key: &SessionKey) -> PathBuf {
        self.files_of_owner(&key.owner()).join(key.file_name())
    }

    /// The folders that belong to a session, and are moved or removed with it.
    pub fn folders_of(&self, key: &SessionKey) -> [PathBuf; 3] {
        [self.exec_state(key), self.program_state(key), self.files(key)]
    }
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Removes `folder`. It is not an error if the folder is missing.
pub async fn remove_folder(folder: PathBuf) -> Result<()> {
    let remove = move || {
        crate::folders::remove(&folder).map_err(|cause| {
            let message = format!("cannot remove {}: {cause}; remove it by hand", folder.display());
            Error::new(ErrorCode::StorageFailed, message)
        })
    };
    tokio::task::spawn_blocking(remove).await?
}

pub fn expand_tilde(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// Replaces a file atomically.
pub fn replace_file(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
    let mut draft =
        tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

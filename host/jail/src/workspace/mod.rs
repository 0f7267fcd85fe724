//! The folder that an agent works in, and the only one that it can reach.
//!
//! Everything here blocks.

pub mod fuzz;
pub mod git;
mod guard;
mod place;
mod private;
mod read_only;
mod resolve;
mod tenant_folders;
mod trace;
mod walk;

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use headstall_config::Home;
use headstall_types::quota::Account;
use headstall_types::{Error, Result};

pub use self::guard::{Guard, Protections, Reach, Registration};
pub use self::place::{Draft, Place, replace_in};
pub use self::private::{PrivateFiles, PrivatePaths, paths_in};
pub use self::tenant_folders::TenantFolders;
pub use self::trace::{Link, Trace};
pub use self::walk::Walk;

pub struct Workspace {
    root: Arc<Dir>,
    /// The folder's real path, with no links in it.
    path: PathBuf,
    /// The path as the user gave it, which may be how the model writes it too.
    given_path: PathBuf,
    own_files: Vec<OwnFile>,
    private: PrivatePaths,
    /// The inodes of existing private files, to recognise them under any other name.
    private_inodes: Vec<(u64, u64)>,
    /// Created when first needed.
    guard: OnceLock<Arc<Guard>>,
    /// Where its commands keep the packages that they download.
    pub package_cache: Option<PathBuf>,
    /// Folders outside the workspace that its agent may read but not write.
    pub read_only: Arc<[Self]>,
    /// The tenant whose quota its processes count against.
    pub account: Option<Arc<Account>>,
    /// Present together with `account`.
    pub tenant_folders: Option<Arc<TenantFolders>>,
}

/// One of Headstall's own files or folders. These hold grants and native code, so an agent must
/// not reach them even when its workspace contains them.
#[derive(Clone)]
pub struct OwnFile {
    /// The path by which Headstall finds it.
    pub path: PathBuf,
    /// Identifies the file under any other name, link or letter case.
    inode: (u64, u64),
}

/// Why a path cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("it is outside the workspace")]
    Outside,
    #[error("it is one of Headstall's own files")]
    OwnFile,
    #[error("it is a place for the user's credentials or start-up files")]
    Private,
    #[error("Git's own files, and the hooks and config that it obeys, are read-only")]
    GitControl,
    #[error("it is a folder")]
    Folder,
    #[error("it is not an ordinary file")]
    Special,
    #[error("it is read-only")]
    ReadOnly,
    #[error("it is too long, or its links go in circles")]
    TooLong,
    #[error("it is over {0} MiB (limits.fileMib); use grep or exec")]
    TooLarge(usize),
    /// The tenant's quota or the disk has no room for the file.
    #[error(transparent)]
    NoRoom(Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl PathError {
    pub fn is_not_found(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound};
        matches!(self, Self::Io(cause) if matches!(cause.kind(), NotFound | NotADirectory))
    }
}

impl Workspace {
    /// Opens `folder`. `own_files` are Headstall's own files that lie outside `home`.
    pub fn open(folder: &Path, home: &Home, own_files: &[PathBuf]) -> Result<Self> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::invalid_input(format!(
                "cannot work in {}: {cause}; choose another folder with --workspace or \
                 agents.defaults.workspace",
                folder.display()
            ))
        };
        let own_files = own_files.iter().map(PathBuf::as_path).chain([home.path(), &home.volume]);
        let workspace = Self::try_open(folder, own_files).map_err(|cause| unusable(&cause))?;
        let home_path = fs::canonicalize(home.path()).map_err(|cause| unusable(&cause))?;
        if workspace.path.strip_prefix(home_path).is_ok_and(Home::is_reserved) {
            return Err(unusable(&"it holds Headstall's own files"));
        }
        if PrivateFiles::of_user().holding(&workspace.path).is_some() {
            return Err(unusable(&"it holds your credentials or start-up files"));
        }
        Ok(workspace)
    }

    fn try_open<'a>(folder: &Path, own_files: impl Iterator<Item = &'a Path>) -> io::Result<Self> {
        let path = fs::canonicalize(folder)?;
        let own_files = own_files.filter_map(|path| {
            let metadata = fs::metadata(path).ok()?;
            Some(OwnFile {
                path: std::path::absolute(path).ok()?,
                inode: (metadata.dev(), metadata.ino()),
            })
        });
        let private = PrivateFiles::of_user().within(&path);
        let existing = private.list().filter_map(|path| path.symlink_metadata().ok());
        let private_inodes = existing.map(|found| (found.dev(), found.ino())).collect();
        Ok(Self {
            root: Dir::open_ambient_dir(&path, ambient_authority())?.into(),
            private_inodes,
            private,
            guard: OnceLock::new(),
            package_cache: None,
            path,
            given_path: std::path::absolute(folder)?,
            own_files: own_files.collect(),
            read_only: Arc::default(),
            account: None,
            tenant_folders: None,
        })
    }

    /// A copy that shares the open folder, but does not keep the guard alive.
    pub fn duplicate(&self) -> Self {
        Self {
            root: self.root.clone(),
            path: self.path.clone(),
            given_path: self.given_path.clone(),
            own_files: self.own_files.clone(),
            private: self.private.clone(),
            private_inodes: self.private_inodes.clone(),
            guard: OnceLock::new(),
            package_cache: self.package_cache.clone(),
            read_only: self.read_only.clone(),
            account: self.account.clone(),
            tenant_folders: self.tenant_folders.clone(),
        }
    }

    pub fn guard(&self) -> io::Result<Arc<Guard>> {
        if let Some(guard) = self.guard.get() {
            return Ok(guard.clone());
        }
        Guard::of(self).map(|guard| self.guard.get_or_init(|| guard).clone())
    }

    /// Whether the agent could change what a path leads to.
    pub fn can_change(&self, trace: &Trace) -> bool {
        let mut steps = trace.links.iter().map(|link| &link.path).chain([&trace.real]);
        steps.any(|step| step.starts_with(&self.path) && !self.private.covers(step))
    }

    /// Whether it belongs to one of the gateway's tenants.
    pub fn is_confined(&self) -> bool {
        self.account.is_some()
    }

    pub fn private(&self) -> &PrivatePaths {
        &self.private
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn root(&self) -> &Dir {
        &self.root
    }

    pub fn own_files(&self) -> &[OwnFile] {
        &self.own_files
    }

    /// `path` is relative to the root, and has no links in it.
    fn refuse_private(&self, path: &Path) -> Result<(), PathError> {
        if self.private.covers(&self.path.join(path)) { Err(PathError::Private) } else { Ok(()) }
    }

    fn refuse_own_file(&self, metadata: &cap_std::fs::Metadata) -> Result<(), PathError> {
        use cap_std::fs::MetadataExt;
        let inode = (metadata.dev(), metadata.ino());
        match self.own_files.iter().any(|own| own.inode == inode) {
            true => Err(PathError::OwnFile),
            false if self.private_inodes.contains(&inode) => Err(PathError::Private),
            false => Ok(()),
        }
    }
}

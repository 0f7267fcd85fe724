//! Where a workspace's jails can write, apart from their own `$HOME` and caches.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags, openat};

use crate::workspace::git::Repository;
use crate::workspace::{Trace, Workspace};

/// Its methods take absolute paths with no links in them.
pub struct Reach {
    pub workspace: Workspace,
    /// The workspace's repository, and its Git folder, if that lies outside the workspace.
    pub outer: Option<(Repository, Workspace)>,
    own_files: Vec<PathBuf>,
}

impl Reach {
    pub fn of(workspace: &Workspace) -> io::Result<Self> {
        let outer = Repository::of(workspace)
            .filter(|repository| !repository.common_dir.starts_with(workspace.path()))
            .map(|found| {
                Workspace::try_open(&found.common_dir, [].into_iter()).map(|folder| (found, folder))
            });
        let own_files = workspace.own_files().iter().map(|own| Trace::of(&own.path).real);
        Ok(Self {
            workspace: workspace.duplicate(),
            outer: outer.transpose()?,
            own_files: own_files.collect(),
        })
    }

    pub fn roots(&self) -> impl Iterator<Item = &Workspace> {
        [&self.workspace].into_iter().chain(self.outer.as_ref().map(|(_, folder)| folder))
    }

    /// Where the workspace's repository keeps its config, or would.
    pub fn common_dir(&self) -> PathBuf {
        match &self.outer {
            Some((repository, _)) => repository.common_dir.clone(),
            None => self.workspace.path().join(".git"),
        }
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.root_of(path).is_some()
            && !self.is_headstalls(path)
            && !self.workspace.private.covers(path)
    }

    /// Whether `path` is among Headstall's own files. A tenant's workspace lies in Headstall's
    /// home, but does not count.
    pub fn is_headstalls(&self, path: &Path) -> bool {
        let workspace = self.workspace.path();
        let is_excepted = |own: &Path| workspace.starts_with(own) && path.starts_with(workspace);
        self.own_files.iter().any(|own| path.starts_with(own) && !is_excepted(own))
    }

    /// Opens the folder that holds `path`, without following any link that is swapped in meanwhile.
    pub fn parent_of<'a>(&self, path: &'a Path) -> io::Result<(Dir, &'a Path)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::NotFound)?;
        Ok((self.open_folder(parent)?, name.as_ref()))
    }

    /// Opens a folder or a file, also without following links.
    pub fn open(&self, path: &Path) -> io::Result<OwnedFd> {
        self.open_folder(path).map(Into::into).or_else(|_| {
            let (folder, name) = self.parent_of(path)?;
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            Ok(openat(folder, name, flags, Mode::empty())?)
        })
    }

    fn open_folder(&self, path: &Path) -> io::Result<Dir> {
        let root = self.root_of(path).ok_or(io::ErrorKind::NotFound)?;
        let mut names = path.iter().skip(root.path().iter().count());
        names.try_fold(root.root().try_clone()?, |folder, name| folder.open_dir_nofollow(name))
    }

    fn root_of(&self, path: &Path) -> Option<&Workspace> {
        self.roots().find(|root| path.starts_with(root.path()))
    }
}

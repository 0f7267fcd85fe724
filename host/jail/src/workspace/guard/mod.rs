//! Keeps what a jail writes from taking effect outside it.
//!
//! Mounts protect what exists when a jail starts. They cannot stop a command from making a new
//! repository, or a file such as `.git/commondir`. So the guard records the hazards that exist
//! while no jail runs, which must be the user's. It disarms any other hazard when the kernel
//! reports a change, and when a jail ends.

mod disarm;
mod private;
mod reach;
mod requests;
pub(super) mod sockets;
mod state;
mod tree;
mod watcher;
mod watches;

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::process::Pid;

pub use self::disarm::DISARMED;
pub use self::reach::Reach;
use self::state::State;
pub use self::tree::list;
use self::watches::Watches;
use super::{Workspace, git};

/// All of this process's jails in one folder share a guard, since each sees what the others write.
static GUARDS: Mutex<BTreeMap<PathBuf, Weak<Guard>>> = Mutex::new(BTreeMap::new());

pub struct Guard {
    reach: Reach,
    state: Mutex<State>,
}

/// What a jail must mount in addition to the workspace.
#[derive(Default)]
pub struct Protections {
    /// Where Git writes as it commits, or would once there is a repository.
    pub git_dirs: Vec<PathBuf>,
    /// The common folder of the workspace's repository, if it has one.
    pub repository: Option<PathBuf>,
    /// Git's folders. Each is a mount point, which cannot be renamed.
    pub writable: Vec<(PathBuf, OwnedFd)>,
    /// The files and folders that control Git in the workspace's own repository, to mount
    /// read-only.
    pub sealed: Vec<(PathBuf, OwnedFd)>,
    /// The work tree above the workspace. Without it, Git would treat its files as deleted.
    pub readable: Option<PathBuf>,
    /// Sockets that are served outside the jail, and the ignored dotfiles of the `readable` work
    /// tree.
    pub masked: Vec<PathBuf>,
    /// The `.git` files of other worktrees, which Git only needs to find.
    pub placeholders: Vec<PathBuf>,
}

/// One jail's registration with the guard. It must outlive all of the jail's processes.
pub struct Registration {
    guard: Arc<Guard>,
    id: u64,
}

#[derive(Clone, Copy)]
enum Depth {
    /// Looks for new repositories only where the kernel has reported a change.
    Reported,
    Full,
}

/// A file or folder that jails have a mount on. It is held open so that its inode cannot be reused.
struct PinnedMount {
    path: PathBuf,
    file: File,
    /// Whether a jail was started without a mount on this file.
    has_lapsed: bool,
}

impl Guard {
    pub(super) fn of(workspace: &Workspace) -> io::Result<Arc<Self>> {
        if let Some(guard) = Self::existing(workspace) {
            return Ok(guard);
        }
        let guard = Arc::new(Self { reach: Reach::of(workspace)?, state: Mutex::default() });
        let mut guards = GUARDS.lock();
        guards.retain(|_, guard| guard.strong_count() > 0);
        let other = guards.get(workspace.path()).and_then(Weak::upgrade);
        let guard = other.filter(|other| other.is_of(workspace)).unwrap_or(guard);
        guards.insert(workspace.path().into(), Arc::downgrade(&guard));
        Ok(guard)
    }

    fn existing(workspace: &Workspace) -> Option<Arc<Self>> {
        let guard = GUARDS.lock().get(workspace.path())?.upgrade()?;
        guard.is_of(workspace).then_some(guard)
    }

    /// Compares inodes, since the folder may have been recreated under the same path.
    fn is_of(&self, workspace: &Workspace) -> bool {
        use cap_std::fs::MetadataExt;
        let inode = |of: &Workspace| of.root().dir_metadata().map(|it| (it.dev(), it.ino())).ok();
        inode(&self.reach.workspace) == inode(workspace)
    }

    pub fn reach(&self) -> &Reach {
        &self.reach
    }

    /// Call this before a jail starts.
    pub fn enter(self: &Arc<Self>) -> io::Result<(Registration, Protections)> {
        let mut state = self.state.lock();
        // Tenants' folders get no watcher: nobody edits them from outside, and a gateway has too
        // many to watch.
        if !state.has_watcher && !self.reach.workspace.is_confined() {
            state.tree.watches = Watches::new();
            state.tree.is_scanned = false;
            let reports = state.tree.watches.as_ref().map(|watches| watches.handle.clone());
            watcher::start(Arc::downgrade(self), reports)?;
            state.has_watcher = true;
        }
        let (id, protections) = state.enter(&self.reach)?;
        let is_watched = state.has_watcher;
        drop(state);
        let registration = Registration { guard: self.clone(), id };
        if !is_watched && protections.repository.is_some() {
            requests::answer_during(&registration)?;
        }
        Ok((registration, protections))
    }

    /// Whether a file at this path, which is absolute and has no links, could control Git's
    /// behaviour.
    pub fn is_obeyed_by_git(&self, path: &Path) -> bool {
        let lower = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
        let findings = self.state.lock().survey(&self.reach, path);
        let is_in = |folder: &PathBuf| lower(path).starts_with(lower(folder));
        let is_in_git_dir =
            || findings.git_dirs.iter().any(|own| is_in(own) && self.reach.holds(own));
        findings.controls.iter().any(is_in)
            || git::completes_git_dir(path)
            || is_in_git_dir() && !path.ends_with("info/exclude")
    }

    fn sweep(&self, depth: Depth) {
        self.state.lock().sweep(&self.reach, depth);
    }
}

impl Registration {
    /// Lets the guard end the jail, whose first process leads this `group`.
    pub fn started(&self, group: Pid) {
        self.guard.state.lock().started(self.id, group);
    }

    /// Sweeps, and returns notices of what the guard did while the jail ran.
    pub fn end(self) -> Vec<String> {
        self.guard.state.lock().leave(&self.guard.reach, self.id)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.guard.state.lock().leave(&self.guard.reach, self.id);
    }
}

impl PinnedMount {
    fn of(reach: &Reach, path: &Path) -> Option<Self> {
        Some(Self { path: path.into(), file: reach.open(path).ok()?.into(), has_lapsed: false })
    }

    /// Whether the mount is still in effect. Replacing a file from outside a jail removes the
    /// jail's mount on it.
    fn holds(&self) -> bool {
        !self.has_lapsed && self.is(self.path.symlink_metadata())
    }

    /// Opens whatever is at the path now, for a new jail to mount.
    fn reopen(&mut self, reach: &Reach) -> Option<OwnedFd> {
        let file = reach.open(&self.path).ok().map(File::from);
        self.has_lapsed |= !file.as_ref().is_some_and(|file| self.is(file.metadata()));
        file.map(Into::into)
    }

    fn is(&self, other: io::Result<Metadata>) -> bool {
        let inode = |found: io::Result<Metadata>| found.map(|it| (it.dev(), it.ino())).ok();
        inode(other) == inode(self.file.metadata())
    }
}

//! An index of the repositories, links and sockets in a jail's reach. While the kernel reports
//! changes, only what changed is read again.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, FileType, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::Reach;
use super::watches::Watches;

/// The kernel's own folders, which a workspace of `/` would hold.
const VIRTUAL: [&str; 3] = ["/dev", "/proc", "/sys"];

#[derive(Default)]
pub struct Tree {
    /// The folders that hold a `.git` or a `HEAD`.
    pub repositories: BTreeSet<PathBuf>,
    pub links: BTreeSet<PathBuf>,
    pub sockets: BTreeSet<PathBuf>,
    pub watches: Option<Watches>,
    pub is_scanned: bool,
}

impl Tree {
    /// Brings the whole index up to date.
    pub fn refresh(&mut self, reach: &Reach) {
        self.catch_up(reach);
        if !self.is_scanned || !self.watches.as_ref().is_some_and(Watches::are_complete) {
            self.rescan(reach);
        }
    }

    /// Applies the changes that the kernel has reported.
    pub fn catch_up(&mut self, reach: &Reach) {
        let Some(watches) = self.watches.as_mut().filter(|_| self.is_scanned) else { return };
        let Some(changed) = watches.take_changes() else { return self.rescan(reach) };
        let mut last_folder: Option<&Path> = None;
        for path in &changed {
            if !last_folder.is_some_and(|folder| path.starts_with(folder))
                && let Ok(found) = path.symlink_metadata()
            {
                self.scan(path.clone(), found.file_type(), reach);
                last_folder = found.is_dir().then_some(path);
            }
        }
    }

    fn rescan(&mut self, reach: &Reach) {
        *self = Self { watches: self.watches.take(), is_scanned: true, ..Self::default() };
        for root in reach.roots() {
            if let Ok(found) = root.path().symlink_metadata() {
                self.scan(root.path().into(), found.file_type(), reach);
            }
        }
    }

    /// Scans breadth first, so that if watches run out, only the deepest folders lack them.
    fn scan(&mut self, start: PathBuf, kind: FileType, reach: &Reach) {
        let mut queue = VecDeque::from([(start, kind)]);
        while let Some((path, kind)) = queue.pop_front() {
            if kind.is_symlink() {
                self.links.insert(path.clone());
            } else if kind.is_socket() {
                self.sockets.insert(path.clone());
            }
            if is_sign_of_git(&path) {
                self.repositories.extend(path.parent().map(PathBuf::from));
            }
            let is_skipped = || {
                path.ends_with(".git/objects") || VIRTUAL.iter().any(|own| path == Path::new(own))
            };
            if kind.is_dir() && !is_skipped() && reach.holds(&path) {
                // Watch before listing, so that every entry is either reported or listed.
                if let Some(watches) = &mut self.watches
                    && watches.add(&path).is_err_and(|_| make_listable(&path))
                {
                    let _ = watches.add(&path);
                }
                let is_plain =
                    |path: &Path, kind: &FileType| kind.is_file() && !is_sign_of_git(path);
                queue.extend(list(&path).filter(|(path, kind)| !is_plain(path, kind)));
            }
        }
    }
}

fn is_sign_of_git(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case("HEAD"))
}

/// What is in `folder`, if anything.
pub fn list(folder: &Path) -> impl Iterator<Item = (PathBuf, FileType)> + use<> {
    let entries = fs::read_dir(folder).or_else(|cause| {
        let is_fixed = cause.kind() == ErrorKind::PermissionDenied && make_listable(folder);
        if is_fixed { fs::read_dir(folder) } else { Err(cause) }
    });
    let entries = entries.into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.path(), entry.file_type().ok()?)))
}

/// Restores read permission. Git can pass through a folder that cannot be listed, so such a folder
/// could hide a hazard.
fn make_listable(folder: &Path) -> bool {
    let mode = folder.symlink_metadata().map_or(0, |found| found.permissions().mode());
    mode & 0o500 == 0o100
        && fs::set_permissions(folder, Permissions::from_mode(mode | 0o400)).is_ok()
}

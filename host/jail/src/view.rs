//! Decides what a jail finds at each path, from mount requests that may be nested.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use crate::workspace::{Reach, Trace};

/// If one path has two requests, the variant that is listed later wins.
#[derive(strum::EnumDiscriminants)]
#[strum_discriminants(name(Rank), derive(PartialOrd))]
pub enum MountRequest {
    /// Creates an empty folder, if the path would otherwise be invisible.
    Placeholder,
    /// Recreates one of the host's links, if the path would otherwise be invisible.
    Link(PathBuf),
    /// Mounts the path read-only, if it would otherwise be invisible.
    Show,
    /// Mounts the path read-only, if it would otherwise be writable.
    PinnedMount(OwnedFd),
    /// Covers the path, if it would otherwise be visible. The folders above it may still be moved.
    Mask,
    /// Like `Mask`, but the folders above it cannot be moved.
    Hide,
    /// Read-only, and the folders above it cannot be moved. `Show` and `Hide` combine to this.
    Uncover,
    /// Like `Hide`, but it also overrides a request to show the path.
    Forbid,
    /// Mounted already, as the system's folders are.
    Present,
    Write(OwnedFd),
}

pub enum Mount {
    Placeholder,
    Link(PathBuf),
    Cover { is_folder: bool },
    ReadOnlyPath,
    ReadOnly(OwnedFd),
    Writable(OwnedFd),
    Present,
}

/// The requests by real path. The map's order puts a folder before its contents.
#[derive(Default)]
pub struct View(BTreeMap<PathBuf, MountRequest>);

#[derive(Clone, Copy, PartialEq)]
enum Access {
    None,
    Read,
    Write,
}

impl View {
    pub fn request(&mut self, path: impl Into<PathBuf>, request: MountRequest) {
        let path = path.into();
        let winner = match (self.0.remove(&path), request) {
            (Some(MountRequest::Hide), MountRequest::Show)
            | (Some(MountRequest::Show), MountRequest::Hide) => MountRequest::Uncover,
            (Some(other), request) if Rank::from(&other) > Rank::from(&request) => other,
            (_, request) => request,
        };
        self.0.insert(path, winner);
    }

    /// Shows what a path leads to, and the links on the way.
    pub fn show(&mut self, Trace { real, links }: Trace) {
        if real.exists() {
            for link in links.into_iter().filter(|link| !link.path.starts_with("/proc")) {
                self.request(link.path, MountRequest::Link(link.target));
            }
            self.request(real, MountRequest::Show);
        }
    }

    /// Resolves the requests to mounts. Also returns whether anything is hidden in a folder that
    /// the jail can write.
    pub fn resolve(self, reach: &Reach) -> io::Result<(BTreeMap<PathBuf, Mount>, bool)> {
        let (mut mounts, mut hides_in_reach) = (BTreeMap::new(), false);
        for (path, request) in self.0 {
            let above = path.ancestors().skip(1).find_map(|folder| mounts.get_key_value(folder));
            let access = above.map_or(Access::None, |(_, mount): (_, &Mount)| mount.access());
            let must_stay = matches!(
                request,
                MountRequest::Hide | MountRequest::Uncover | MountRequest::Forbid
            );
            let mount = match (request, access) {
                (MountRequest::Present, _) => Mount::Present,
                (MountRequest::Write(handle), _) => Mount::Writable(handle),
                (MountRequest::Placeholder, Access::None) => Mount::Placeholder,
                (MountRequest::Link(target), Access::None) => Mount::Link(target),
                (MountRequest::Show | MountRequest::Uncover, Access::None) => Mount::ReadOnlyPath,
                (MountRequest::Uncover, Access::Write) => Mount::ReadOnly(reach.open(&path)?),
                (MountRequest::PinnedMount(handle), Access::Write) => Mount::ReadOnly(handle),
                (
                    MountRequest::Mask | MountRequest::Hide | MountRequest::Forbid,
                    Access::Read | Access::Write,
                ) => match path.symlink_metadata() {
                    Ok(found) if !found.is_symlink() => Mount::Cover { is_folder: found.is_dir() },
                    _ => continue,
                },
                _ => continue,
            };
            // A mount point cannot be renamed, so make each folder above into one. Otherwise a
            // command could move the folder away, and the next jail would cover the wrong path.
            if must_stay && access == Access::Write {
                hides_in_reach = true;
                let is_loose = |folder: &&Path| !mounts.contains_key(*folder);
                let loose: Vec<_> = path.ancestors().skip(1).take_while(is_loose).collect();
                for folder in loose {
                    mounts.insert(folder.into(), Mount::Writable(reach.open(folder)?));
                }
            }
            mounts.insert(path, mount);
        }
        Ok((mounts, hides_in_reach))
    }
}

impl Mount {
    fn access(&self) -> Access {
        match self {
            Self::Placeholder | Self::Link(_) | Self::Cover { .. } => Access::None,
            Self::ReadOnlyPath | Self::ReadOnly(_) | Self::Present => Access::Read,
            Self::Writable(_) => Access::Write,
        }
    }
}

//! Checks that nothing has changed since a listing, at the cost of one `lstat` for each entry.
//!
//! The kernel's change notifications would be cheaper, but they miss a write through a memory
//! mapping or through a hard link in an ignored folder. Everything here blocks.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use headstall_jail::workspace::Workspace;
use rustix::fs::{AtFlags, statat};

use super::version::{Stamp, Stat, stamp_of};

/// A folder's stamp changes with the names in it, so no folder has to be read again.
pub struct Stamps {
    /// `None` once a path could have changed without a change to its stamp.
    seen: Option<Vec<(CString, Stamp)>>,
    began: SystemTime,
}

impl Stamps {
    pub fn new() -> Self {
        Self { seen: Some(Vec::new()), began: SystemTime::now() }
    }

    /// `stat` must date from before the file or folder was read.
    pub fn add(&mut self, path: &Path, stat: Option<&Stat>) {
        let stat = stat.filter(|stat| stat.is_settled(self.began));
        match (&mut self.seen, CString::new(path.as_os_str().as_bytes()), stat) {
            (Some(seen), Ok(path), Some(stat)) => seen.push((path, stat.stamp)),
            _ => self.seen = None,
        }
    }

    /// Whether every stamp is unchanged. `false` may also mean that it is not known.
    pub fn are_current(&self, workspace: &Workspace) -> bool {
        let is_current = |(path, stamp): &(CString, Stamp)| {
            statat(workspace.root(), path.as_c_str(), AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|now| {
                let changed = (now.st_ctime, now.st_ctime_nsec as i64);
                let written = (now.st_mtime, now.st_mtime_nsec as i64);
                stamp_of(now.st_ino, now.st_size.cast_unsigned(), changed, written) == *stamp
            })
        };
        self.seen.as_ref().is_some_and(|seen| seen.iter().all(is_current))
    }
}

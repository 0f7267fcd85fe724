//! Distinguishes Unix sockets that are served outside the jail from those served inside.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

/// Identifies a socket's file. Inode numbers are reused, so the modification time is included.
#[derive(PartialEq, Eq, Hash)]
pub struct SocketId([u64; 2], [i64; 2]);

/// The socket at `path`, unless it is a file that its server left behind.
pub fn served_at(path: &Path) -> Option<SocketId> {
    let found = path.symlink_metadata().ok().filter(|found| found.file_type().is_socket())?;
    // The server does not notice this probe: connecting to a stream socket fails with a type error.
    let probe = UnixDatagram::unbound().and_then(|probe| probe.connect(path));
    let is_stale = probe.is_err_and(|cause| cause.kind() == ErrorKind::ConnectionRefused);
    (!is_stale).then(|| SocketId([found.dev(), found.ino()], [found.mtime(), found.mtime_nsec()]))
}

/// The paths that sockets are bound to in one network namespace, as their servers gave them.
pub struct Bound(Vec<PathBuf>);

impl Bound {
    pub fn on_host() -> Self {
        Self::beside("self")
    }

    /// The sockets in the network namespace of the process with this id.
    pub fn beside(process: impl std::fmt::Display) -> Self {
        Self::parse(&fs::read(format!("/proc/{process}/net/unix")).unwrap_or_default())
    }

    pub fn parse(table: &[u8]) -> Self {
        let paths = table.lines().skip(1).filter_map(|row| {
            // The path comes after seven columns, which are padded with spaces.
            let path =
                (0..7).try_fold(row, |rest, _| Some(rest.trim_start().split_once_str(" ")?.1))?;
            (!path.starts_with(b"@")).then(|| OsStr::from_bytes(path).into())
        });
        let mut paths: Vec<_> = paths.collect();
        paths.sort();
        paths.dedup();
        Self(paths)
    }

    /// Whether `socket`, a path with no links, is bound. A socket that was bound by a relative path
    /// is matched by its file name.
    pub fn has(&self, socket: &Path) -> bool {
        let mut namesakes = self.0.iter().filter(|bound| bound.file_name() == socket.file_name());
        namesakes.any(|bound| {
            bound.is_relative() || bound.canonicalize().is_ok_and(|real| real == socket)
        })
    }

    pub fn real_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().filter(|path| path.is_absolute()).filter_map(|path| path.canonicalize().ok())
    }
}

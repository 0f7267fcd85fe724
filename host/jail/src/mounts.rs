//! The arguments that tell bubblewrap what to mount.
//!
//! Whatever an agent could have swapped for a link is mounted from a handle, never by its path.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use command_fds::CommandFdExt;
use tokio::process::Command;

use super::BindMount;
use super::view::Mount;

pub const SYSTEM: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];

/// Each jail has its own, in memory.
pub const TEMPORARY: [&str; 2] = ["/tmp", "/dev/shm"];

/// The parts of `/etc` that ordinary programs need. The rest may hold secrets.
const ETC: [&str; 16] = [
    "alternatives",
    "ca-certificates",
    "fonts",
    "gitconfig",
    "group",
    "hosts",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "localtime",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "ssl/certs",
    "ssl/openssl.cnf",
];

#[derive(Default)]
pub struct Mounts {
    arguments: Vec<OsString>,
    handles: Vec<OwnedFd>,
    /// Empty folders mounted over hidden ones. They are made read-only last, since other mounts may
    /// need mount points in them.
    covers: Vec<PathBuf>,
}

impl Mounts {
    /// Uses each feature of bubblewrap that a job does, so that an old version fails here.
    pub fn for_probe() -> io::Result<Self> {
        let mut mounts = Self::system(1 << 20);
        mounts.bind_handle("--ro-bind-fd", fs::File::open("/usr")?, "/usr".as_ref());
        Ok(mounts)
    }

    pub fn system(temporary_bytes: usize) -> Self {
        let mut mounts = Self::default();
        for path in system_paths() {
            match fs::read_link(&path) {
                Ok(target) if path.parent() == Some("/".as_ref()) => {
                    mounts.add("--symlink", [target, path])
                }
                _ => mounts.add("--ro-bind-try", [&path, &path]),
            }
        }
        mounts.add("--proc", ["/proc"]);
        mounts.add("--dev", ["/dev"]);
        for folder in TEMPORARY {
            mounts.add("--size", [temporary_bytes.to_string()]);
            mounts.add("--tmpfs", [folder]);
        }
        mounts
    }

    pub fn mount(&mut self, path: &Path, mount: Mount) {
        match mount {
            Mount::Placeholder => self.add("--dir", [path]),
            Mount::Link(target) => self.add("--symlink", [&target, path]),
            Mount::Cover { is_folder: true } => {
                self.add("--size", ["4096"]);
                self.add("--tmpfs", [path]);
                self.covers.push(path.into());
            }
            Mount::Cover { is_folder: false } => {
                self.add("--ro-bind", ["/dev/null".as_ref(), path])
            }
            Mount::ReadOnlyPath => self.add("--ro-bind", [path, path]),
            Mount::ReadOnly(handle) => self.bind_handle("--ro-bind-fd", handle, path),
            Mount::Writable(handle) => self.bind_handle("--bind-fd", handle, path),
            Mount::Present => {}
        }
    }

    pub fn lend(&mut self, BindMount { file, at, is_writable }: &BindMount) {
        self.covers.retain(|cover| !cover.starts_with(at));
        self.add(if *is_writable { "--bind" } else { "--ro-bind" }, [file, at]);
    }

    /// Makes a read-only file that exists only in the jail.
    pub fn write(&mut self, path: &str, content: &[u8]) -> io::Result<()> {
        self.bind_handle("--file", file_with(content)?, path.as_ref());
        Ok(())
    }

    /// Makes a read-only script in the jail, which may be mounted over one of the host's files.
    pub fn write_program(&mut self, path: &Path, script: &str) -> io::Result<()> {
        self.add("--perms", ["0555"]);
        self.bind_handle("--ro-bind-data", file_with(script.as_bytes())?, path);
        Ok(())
    }

    pub fn filter_system_calls(&mut self, filter: &[u8]) -> io::Result<()> {
        file_with(filter).map(|file| self.pass("--seccomp", file))
    }

    /// Gives bubblewrap a handle to which an option refers.
    pub fn pass(&mut self, option: &str, handle: impl Into<OwnedFd>) {
        let handle = handle.into();
        self.add(option, [handle.as_raw_fd().to_string()]);
        self.handles.push(handle);
    }

    pub fn apply(mut self, command: &mut Command) {
        // These mounts are in memory, and the root and `/dev` have no size limit of their own.
        for folder in
            std::mem::take(&mut self.covers).into_iter().chain(["/dev", "/"].map(Into::into))
        {
            self.add("--remount-ro", [folder]);
        }
        command.args(self.arguments).arg("--").preserved_fds(self.handles);
    }

    fn bind_handle(&mut self, option: &str, handle: impl Into<OwnedFd>, at: &Path) {
        self.pass(option, handle);
        self.arguments.push(at.into());
    }

    pub fn add<const N: usize>(&mut self, option: &str, values: [impl Into<OsString>; N]) {
        self.arguments.push(option.into());
        self.arguments.extend(values.map(Into::into));
    }
}

fn file_with(content: &[u8]) -> io::Result<fs::File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

/// The host's paths that every jail can read.
pub fn system_paths() -> impl Iterator<Item = PathBuf> {
    SYSTEM.iter().map(PathBuf::from).chain(ETC.iter().map(|name| Path::new("/etc").join(name)))
}

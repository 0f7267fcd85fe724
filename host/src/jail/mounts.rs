//! What a jail sees of the file system.
//!
//! Whatever an agent could have swapped for a link is mounted from a handle, never by its path.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, OpenOptions};
use command_fds::CommandFdExt;
use tokio::process::Command;

use super::{JAILED_HOME, Job, Loan};
use crate::limits::Limits;
use crate::workspace::Workspace;

pub const SYSTEM: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];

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
}

impl Mounts {
    /// Uses each feature of bubblewrap that a job does, so that an old version fails here.
    pub fn for_probe() -> io::Result<Self> {
        let mut mounts = Self::system(1 << 20);
        mounts.bind_handle("--ro-bind-fd", fs::File::open("/usr")?, "/usr".as_ref());
        Ok(mounts)
    }

    pub fn for_job(job: &Job, read_only: &[PathBuf], limits: &Limits) -> io::Result<Self> {
        let workspace = job.workspace;
        let mut mounts = Self::system(limits.exec_memory_mib.bytes());
        let mut visible: Vec<_> =
            SYSTEM.iter().map(|path| (PathBuf::from(path), PathBuf::from(path))).collect();
        for path in read_only {
            // Inside the workspace it is visible anyway, and the agent could make it a link.
            let real =
                fs::canonicalize(path).ok().filter(|real| !real.starts_with(workspace.path()));
            let Some(real) = real.filter(|_| link_within(workspace, path).is_none()) else {
                continue;
            };
            mounts.add("--ro-bind", [&real, path]);
            visible.push((real, path.clone()));
        }
        let own_files = real_own_files(workspace)?;
        for own in &own_files {
            for (real, shown) in &visible {
                if let Ok(within) = own.strip_prefix(real) {
                    mounts.hide(own, &shown.join(within));
                }
            }
        }

        mounts.bind_handle("--bind-fd", workspace.root().try_clone()?, workspace.path());
        mounts.guard_own_files(workspace, &own_files)?;
        mounts.guard_git(workspace)?;
        mounts.add("--bind", [job.state, JAILED_HOME.as_ref()]);
        for Loan { file, at, is_writable } in &job.loans {
            mounts.add(if *is_writable { "--bind" } else { "--ro-bind" }, [file, at]);
        }
        mounts.add("--chdir", [workspace.path()]);
        Ok(mounts)
    }

    pub fn apply(mut self, command: &mut Command) {
        // The root and `/dev` are in memory, with no cap of their own.
        self.add("--remount-ro", ["/dev"]);
        self.add("--remount-ro", ["/"]);
        command.args(self.arguments).arg("--").preserved_fds(self.handles);
    }

    fn system(temporary_bytes: usize) -> Self {
        let mut mounts = Self::default();
        let etc = ETC.iter().map(|name| Path::new("/etc").join(name));
        for path in SYSTEM.iter().map(PathBuf::from).chain(etc) {
            match fs::read_link(&path) {
                Ok(target) if path.parent() == Some("/".as_ref()) => {
                    mounts.add("--symlink", [target, path])
                }
                _ => mounts.add("--ro-bind-try", [&path, &path]),
            }
        }
        mounts.add("--proc", ["/proc"]);
        mounts.add("--dev", ["/dev"]);
        for folder in ["/tmp", "/dev/shm"] {
            mounts.add("--size", [temporary_bytes.to_string()]);
            mounts.add("--tmpfs", [folder]);
        }
        mounts
    }

    /// A mount point cannot be renamed. So each folder above one of Headstall's files becomes
    /// one, or a command could move the folder away and put a config of its own at that path.
    fn guard_own_files(
        &mut self,
        workspace: &Workspace,
        own_files: &BTreeSet<PathBuf>,
    ) -> io::Result<()> {
        let inside = || own_files.iter().filter_map(|own| own.strip_prefix(workspace.path()).ok());
        let above: BTreeSet<_> = inside().flat_map(|own| own.ancestors().skip(1)).collect();
        for folder in above.into_iter().filter(|folder| !folder.as_os_str().is_empty()) {
            self.bind_handle(
                "--bind-fd",
                workspace.root().open_dir_nofollow(folder)?,
                &workspace.path().join(folder),
            );
        }
        for own in inside().map(|own| workspace.path().join(own)) {
            self.hide(&own, &own);
        }
        Ok(())
    }

    fn guard_git(&mut self, workspace: &Workspace) -> io::Result<()> {
        let path = workspace.path().join(".git");
        let Ok(git) = workspace.root().open_dir_nofollow(".git") else {
            // In a linked worktree it is a file, which names the real folder.
            return self.bind_read_only(workspace, workspace.root(), ".git");
        };
        // What is missing could be made from inside the jail.
        let config = git.open_with("config", OpenOptions::new().write(true).create_new(true));
        for made in [git.create_dir("hooks"), config.map(drop)] {
            let is_harmless = |cause: &io::Error| {
                matches!(
                    cause.kind(),
                    ErrorKind::AlreadyExists
                        | ErrorKind::PermissionDenied
                        | ErrorKind::ReadOnlyFilesystem
                )
            };
            made.or_else(|cause| if is_harmless(&cause) { Ok(()) } else { Err(cause) })?;
        }
        self.bind_handle("--bind-fd", git.try_clone()?, &path);
        self.bind_read_only(workspace, &git, ".git/hooks")?;
        self.bind_read_only(workspace, &git, ".git/config")
    }

    /// Protects `path`, whose last name is in `folder`, if it is a file or a folder.
    fn bind_read_only(
        &mut self,
        workspace: &Workspace,
        folder: &Dir,
        path: &str,
    ) -> io::Result<()> {
        use rustix::fs::{Mode, OFlags, openat};
        let name = path.rsplit('/').next().unwrap_or(path);
        if folder.symlink_metadata(name).is_ok_and(|found| found.is_file() || found.is_dir()) {
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            self.bind_handle(
                "--ro-bind-fd",
                openat(folder, name, flags, Mode::empty())?,
                &workspace.path().join(path),
            );
        }
        Ok(())
    }

    fn hide(&mut self, own: &Path, shown_at: &Path) {
        if own.is_dir() {
            self.add("--perms", ["0500"]);
            self.add("--size", ["4096"]);
            self.add("--tmpfs", [shown_at]);
        } else {
            self.add("--ro-bind", ["/dev/null".as_ref(), shown_at]);
        }
    }

    fn bind_handle(&mut self, option: &str, handle: impl Into<OwnedFd>, at: &Path) {
        let handle = handle.into();
        self.add(option, [handle.as_raw_fd().to_string().as_ref(), at]);
        self.handles.push(handle);
    }

    fn add<const N: usize>(&mut self, option: &str, values: [impl Into<OsString>; N]) {
        self.arguments.push(option.into());
        self.arguments.extend(values.map(Into::into));
    }
}

/// Headstall's own files with links resolved, less those inside another of them.
fn real_own_files(workspace: &Workspace) -> io::Result<BTreeSet<PathBuf>> {
    let mut real = BTreeSet::new();
    for own in workspace.own_files() {
        if let Some(link) = link_within(workspace, &own.path) {
            return Err(io::Error::other(format!(
                "Headstall finds {} through the link {}, which a command could replace; use a \
                 narrower workspace, or give Headstall the real path",
                own.path.display(),
                link.display()
            )));
        }
        real.insert(fs::canonicalize(&own.path)?);
    }
    let is_inside_another =
        |own: &PathBuf| own.ancestors().skip(1).any(|above| real.contains(above));
    Ok(real.iter().filter(|own| !is_inside_another(own)).cloned().collect())
}

/// A link on the way to `path` that lies in the workspace.
pub fn link_within<'a>(workspace: &Workspace, path: &'a Path) -> Option<&'a Path> {
    path.ancestors().find(|step| {
        let folder = || step.parent().and_then(|folder| fs::canonicalize(folder).ok());
        step.is_symlink() && folder().is_some_and(|folder| workspace.resolve(folder).is_ok())
    })
}

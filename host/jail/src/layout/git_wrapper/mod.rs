//! Wraps the jail's Git in a script. Git would otherwise leave a command half done when it meets a
//! read-only file.
//!
//! The script is mounted over the program, so no change to the `PATH` gets around it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::mounts::Mounts;
use crate::workspace::{Protections, Trace, Workspace};

const FOLDER: &str = "/run/git";
/// Where `wrapper.sh` finds the real Git that it wraps.
const FIRST_PREFIX: &str = "/run/git/0";
/// A relocatable Git, such as conda's, finds these folders beside its `bin`.
const PREFIX_PARTS: [&str; 5] = ["etc", "lib", "lib64", "libexec", "share"];

pub struct GitWrapper {
    common_dir: PathBuf,
    has_read_only_files: bool,
}

impl GitWrapper {
    /// `None` unless the workspace has a repository.
    pub fn needed_with(protections: &Protections, workspace: &Workspace) -> Option<Self> {
        let common_dir = protections.repository.clone()?;
        let is_in_work_tree = |(path, _): &(PathBuf, _)| {
            !path.starts_with(&common_dir) && *path != workspace.path().join(".git")
        };
        let has_read_only_files = protections.readable.is_some()
            || protections.sealed.iter().any(is_in_work_tree)
            || workspace.private().list().next().is_some();
        Some(Self { common_dir, has_read_only_files })
    }

    /// Call this after the mounts that show the folders of `search_path`. This blocks.
    pub fn mount(
        &self,
        search_path: &str,
        workspace: &Workspace,
        mounts: &mut Mounts,
    ) -> io::Result<()> {
        let folder = Path::new(FOLDER);
        for (index, program) in programs_on(search_path, workspace).iter().enumerate() {
            let prefix = format!("{FOLDER}/{index}");
            mounts.add("--ro-bind", [program, &Path::new(&prefix).join("bin/git")]);
            let real_prefix = program.ancestors().nth(2).unwrap_or(program);
            for part in PREFIX_PARTS {
                mounts.add("--symlink", [real_prefix.join(part), Path::new(&prefix).join(part)]);
            }
            let wrapper = include_str!("wrapper.sh").replace(FIRST_PREFIX, &prefix);
            mounts.write_program(program, &wrapper)?;
        }
        mounts.write_program(&folder.join("hook.sh"), include_str!("hook.sh"))?;
        mounts.write("/run/git/config.sh", include_bytes!("config.sh"))?;
        if self.has_read_only_files {
            mounts.write("/run/git/files.sh", include_bytes!("files.sh"))?;
        }
        mounts.write("/run/git/repository", self.common_dir.as_os_str().as_bytes())
    }
}

/// The Git binaries on `search_path`. A script named `git` is skipped, since it ends up running one
/// of these binaries.
fn programs_on(search_path: &str, workspace: &Workspace) -> BTreeSet<PathBuf> {
    let is_binary = |file: &Path| {
        let mut start = [0; 4];
        File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == *b"\x7fELF"
    };
    std::env::split_paths(search_path)
        .map(|folder| folder.join("git"))
        .filter(|file| file.is_file())
        .map(|file| Trace::of(&file))
        .filter(|trace| !workspace.can_change(trace))
        .map(|trace| trace.real)
        .filter(|file| file.ends_with("git") && is_binary(file))
        .collect()
}

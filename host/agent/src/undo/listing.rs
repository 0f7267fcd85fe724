//! Lists all of a workspace that a snapshot covers, and notes where it did not look.
//!
//! Everything here blocks.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cap_std::fs::{Dir, ReadDir};
use headstall_jail::workspace::{Walk, Workspace};
use headstall_types::limits::Count;
use ignore::gitignore::Gitignore;
use tokio_util::sync::CancellationToken;

use super::stamps::Stamps;
use super::version::Stat;

/// Each level holds a file descriptor and a stack frame.
const MAX_DEPTH: usize = 128;
/// Skipped at any depth, even where no `.gitignore` says so.
const SKIPPED: [&str; 2] = [".git", "node_modules"];
/// Marks a folder that can be regenerated, such as Cargo's `target`.
const CACHE_MARK: &str = "CACHEDIR.TAG";
/// Marks a Python virtual environment, which often has no such tag and no `.gitignore`.
const VENV_MARK: &str = "pyvenv.cfg";
/// The other entries of a virtual environment. A folder with more than these is a project whose
/// environment is at its top level.
const VENV_PARTS: [&str; 8] =
    [".gitignore", "bin", "etc", "include", "lib", "lib64", "man", "share"];

pub struct Listed {
    pub path: PathBuf,
    /// Absent for what is skipped.
    pub stat: Option<Stat>,
    /// Everything under this path is in the listing too.
    pub is_complete: bool,
}

struct Lister<'a> {
    workspace: &'a Workspace,
    /// The ignore rules of each folder, from the root down.
    rules: Vec<Gitignore>,
    listed: Vec<Listed>,
    stamps: Stamps,
    limit: Count,
    cancel: &'a CancellationToken,
}

pub fn list(
    workspace: &Workspace,
    limit: Count,
    cancel: &CancellationToken,
) -> Result<(Vec<Listed>, Stamps)> {
    tracing::debug!("listing the workspace for /undo");
    let mut stamps = Stamps::new();
    stamps
        .add(Path::new("."), workspace.root().dir_metadata().ok().as_ref().map(Stat::of).as_ref());
    let (rules, listed) = Default::default();
    let mut lister = Lister { workspace, rules, listed, stamps, limit, cancel };
    ensure!(lister.descend(workspace.root(), Path::new(""))?, "the workspace cannot be read");
    Ok((lister.listed, lister.stamps))
}

impl Lister<'_> {
    /// False if the folder cannot be listed.
    fn descend(&mut self, folder: &Dir, path: &Path) -> Result<bool> {
        ensure!(!self.cancel.is_cancelled(), "the turn was stopped");
        let Ok(entries) = folder.entries() else { return Ok(false) };
        self.rules.push(self.workspace.ignore_rules(folder, path));
        let mut is_complete = true;
        for entry in entries {
            let Ok(entry) = entry else {
                self.stamps.add(path, None);
                is_complete = false;
                break;
            };
            let stat = entry.metadata().ok().as_ref().map(Stat::of);
            let listed = self.visit(path.join(entry.file_name()), stat)?;
            self.listed.push(listed);
            ensure!(
                self.listed.len() <= self.limit.get(),
                "the workspace has over {} files that are not ignored (limits.undoFiles)",
                self.limit
            );
        }
        self.rules.pop();
        Ok(is_complete)
    }

    fn visit(&mut self, path: PathBuf, stat: Option<Stat>) -> Result<Listed> {
        let skipped = |path| Ok(Listed { path, stat: None, is_complete: false });
        let name = path.file_name().unwrap_or_default();
        let is_skipped = SKIPPED.iter().any(|skipped| name == *skipped)
            || self.workspace.private().covers(&self.workspace.path().join(&path))
            || stat.is_some_and(|stat| Walk::is_ignored(&self.rules, &path, stat.is_folder()));
        // A `.gitignore` that ignores itself still decides what is covered, so stamp it too.
        if !is_skipped || name == ".gitignore" {
            self.stamps.add(&path, stat.as_ref());
        }
        let Some(stat) = stat.filter(|_| !is_skipped) else { return skipped(path) };
        if !stat.is_folder() {
            return Ok(Listed {
                path,
                stat: stat.has_content().then_some(stat),
                is_complete: true,
            });
        }
        // This refuses whatever is out of an agent's reach.
        let place = self.workspace.resolve(Path::new(".").join(&path));
        let place = place.ok().filter(|place| place.path() == path && self.rules.len() < MAX_DEPTH);
        let folder = place.as_ref().and_then(|place| place.as_folder());
        let Some(folder) = folder.filter(|folder| !can_be_made_again(folder)) else {
            return skipped(path);
        };
        Ok(Listed { is_complete: self.descend(folder, &path)?, path, stat: Some(stat) })
    }
}

fn can_be_made_again(folder: &Dir) -> bool {
    let is_part = |name: OsString| name == VENV_MARK || VENV_PARTS.iter().any(|part| name == *part);
    let has_only_parts =
        |mut all: ReadDir| all.all(|one| one.is_ok_and(|it| is_part(it.file_name())));
    folder.exists(CACHE_MARK)
        || folder.exists(VENV_MARK) && folder.entries().is_ok_and(has_only_parts)
}

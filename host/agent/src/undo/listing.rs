//! Lists all of a workspace that a snapshot covers, and notes where it did not look.
//!
//! Everything here blocks.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cap_std::fs::Dir;
use headstall_jail::workspace::{Walk, Workspace};
use headstall_types::limits::Count;
use ignore::gitignore::Gitignore;
use tokio_util::sync::CancellationToken;

use super::version::Stat;

/// Each level holds a file descriptor and a stack frame.
const MAX_DEPTH: usize = 128;
/// Skipped at any depth, even where no `.gitignore` says so.
const SKIPPED: [&str; 2] = [".git", "node_modules"];
/// Marks a folder that can be made again, such as Cargo's `target`.
const CACHE_MARK: &str = "CACHEDIR.TAG";

pub struct Listed {
    pub path: PathBuf,
    /// Absent for what is skipped.
    pub stat: Option<Stat>,
    /// Whatever lies under it is in the listing too.
    pub is_complete: bool,
}

struct Lister<'a> {
    workspace: &'a Workspace,
    /// Those of each folder from the root down.
    rules: Vec<Gitignore>,
    listed: Vec<Listed>,
    limit: Count,
    cancel: &'a CancellationToken,
}

pub fn list(
    workspace: &Workspace,
    limit: Count,
    cancel: &CancellationToken,
) -> Result<Vec<Listed>> {
    let mut lister = Lister { workspace, rules: Vec::new(), listed: Vec::new(), limit, cancel };
    ensure!(lister.descend(workspace.root(), Path::new(""))?, "the workspace cannot be read");
    Ok(lister.listed)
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
        let Some(stat) = stat else { return skipped(path) };
        if SKIPPED.iter().any(|name| path.file_name() == Some(name.as_ref()))
            || self.workspace.private().covers(&self.workspace.path().join(&path))
            || Walk::is_ignored(&self.rules, &path, stat.is_folder())
        {
            return skipped(path);
        }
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
        let Some(folder) = folder.filter(|folder| !folder.exists(CACHE_MARK)) else {
            return skipped(path);
        };
        Ok(Listed { is_complete: self.descend(folder, &path)?, path, stat: Some(stat) })
    }
}

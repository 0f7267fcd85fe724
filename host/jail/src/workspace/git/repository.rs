//! The repository that a workspace belongs to, which may keep its files elsewhere.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::config::Git;
use super::{gitfile_target, is_git_dir, owner_of_record, read, worktrees};
use crate::workspace::{PrivateFiles, Trace, Workspace};

/// Its paths have no links in them.
#[derive(Clone)]
pub struct Repository {
    /// The top of the work tree, which is the workspace or a folder above it.
    pub top: PathBuf,
    pub git_dir: PathBuf,
    /// In a linked worktree, this differs from `git_dir` and contains it.
    pub common_dir: PathBuf,
}

impl Repository {
    /// Finds the workspace's repository. Commands get write access to the result, so nothing that
    /// they could have written may redirect this search to another repository.
    pub fn of(workspace: &Workspace) -> Option<Self> {
        let has_git = |folder: &&Path| {
            let git = folder.join(".git");
            is_git_dir(&git) || gitfile_target(&git).is_some()
        };
        let top = workspace.path().ancestors().find(has_git)?;
        let found = Self::at(top, workspace)?;
        if found.common_dir.starts_with(workspace.path()) {
            return Some(found);
        }
        let private = PrivateFiles::of_user();
        let is_users = |folder: &Path| {
            folder.metadata().is_ok_and(|found| found.uid() == rustix::process::getuid().as_raw())
        };
        let is_own = |path: &Path| {
            workspace.own_files().iter().any(|own| path.starts_with(Trace::of(&own.path).real))
        };
        // A repository that contains the home folder is off limits, since it holds start-up files.
        let is_off_limits = workspace.is_confined()
            || private.home.as_ref().is_some_and(|home| home.starts_with(top))
            || private.holding(&found.common_dir).is_some()
            || is_own(workspace.path())
            || is_own(&found.common_dir)
            || workspace.path().starts_with(&found.common_dir);
        (!is_off_limits && is_users(top) && is_users(&found.common_dir)).then_some(found)
    }

    fn at(top: &Path, workspace: &Workspace) -> Option<Self> {
        let entry = top.join(".git");
        let found = |git_dir: &Path, common_dir: &Path| Self {
            top: top.into(),
            git_dir: git_dir.into(),
            common_dir: common_dir.into(),
        };
        if entry.symlink_metadata().ok()?.is_dir() {
            return Some(found(&entry, &entry));
        }
        // Anything can write a `.git` file, so the repository must point back at this folder.
        let git_dir = gitfile_target(&entry)?.canonicalize().ok()?;
        if let Some(owner) = owner_of_record(&git_dir).filter(|owner| is_git_dir(owner)) {
            return (worktrees::gitfile_of(&git_dir)? == entry).then(|| found(&git_dir, owner));
        }
        let settings = Git::find(workspace)?.parse(&read(&git_dir.join("config"))?)?;
        let work_tree = settings.iter().rfind(|setting| setting.key == "core.worktree")?.path();
        (Trace::of(&git_dir.join(work_tree)).real == top).then(|| found(&git_dir, &git_dir))
    }

    /// The dotfiles outside `workspace` that Git ignores, such as `.env`. Git needs none of them.
    pub fn ignored_dotfiles(&self, workspace: &Path) -> Vec<PathBuf> {
        let skipped = workspace.to_owned();
        let mut walk = WalkBuilder::new(&self.top);
        walk.hidden(false).ignore(false).parents(false);
        walk.filter_entry(move |entry| entry.file_name() != ".git" && entry.path() != skipped);
        let is_dotfile = |path: &Path| {
            path.file_name().is_some_and(|name| name.as_bytes().starts_with(b".") && name != ".git")
        };
        let mut ignored = HashSet::new();
        for entry in walk.build().flatten() {
            if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                let inner = entry.path().read_dir().into_iter().flatten().flatten();
                let files =
                    inner.filter(|inner| inner.file_type().is_ok_and(|kind| kind.is_file()));
                ignored.extend(files.map(|file| file.path()).filter(|path| is_dotfile(path)));
            } else {
                ignored.remove(entry.path());
            }
        }
        ignored.into_iter().collect()
    }
}

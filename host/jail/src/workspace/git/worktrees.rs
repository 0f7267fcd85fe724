//! Linked worktrees. Git prunes the record of one whose `.git` file it cannot see.

use std::path::{Path, PathBuf};

use super::{gitfile_target, pointer_in};
use crate::workspace::Trace;

#[derive(PartialEq, Eq, Hash)]
pub struct Worktree {
    /// Its folder in the repository, which holds its `HEAD` and its index.
    pub record: PathBuf,
    pub gitfile: PathBuf,
}

/// The worktrees of `git_dir` whose record and `.git` file point at each other.
pub fn of(git_dir: &Path) -> impl Iterator<Item = Worktree> + use<> {
    git_dir.join("worktrees").read_dir().into_iter().flatten().filter_map(|entry| {
        let record = entry.ok()?.path();
        let gitfile =
            pointer_in(&record.join("gitdir"), "").filter(|file| file.ends_with(".git"))?;
        let is_mutual = Trace::of(&gitfile_target(&gitfile)?).real == record;
        is_mutual.then_some(Worktree { record, gitfile })
    })
}

/// The `.git` file that a record names, with no links in its path.
pub fn gitfile_of(record: &Path) -> Option<PathBuf> {
    Some(Trace::of(&pointer_in(&record.join("gitdir"), "")?).real)
}

//! Reverts the turns' changes, wherever a path is still as they left it.
//!
//! Everything here blocks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::Result;
use cap_std::fs::{Dir, DirEntry, MetadataExt, OpenOptions, OpenOptionsExt};
use headstall_jail::workspace::{Workspace, replace_in};

use super::store::Store;
use super::version::{Stat, Version, beside, hash};
use super::{Bounds, Change, TurnChanges, Undone, by_path, describe, gaps, shown};

/// The most paths that a report names under each heading.
const MAX_NAMED: usize = 50;
/// What a folder's owner needs in order to change what is in it.
const OWNER_ACCESS: u32 = 0o700;

struct Restorer<'a> {
    workspace: &'a Workspace,
    store: &'a Store,
    bounds: Bounds,
}

/// What became of a path.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Restored,
    Removed,
    /// Restored only as far back as somebody else's change to the path.
    PartlyRestored,
    /// A repository that the turn made, and where it is now.
    SetAside(String),
    ChangedSince,
    HasNoCopy,
    HoldsMore,
    HasHistory,
    Protected,
    Failed(String),
}

/// Reverts `turns`. Also returns whether the result is final, so that a retry would not help.
pub fn undo(
    workspace: &Workspace,
    store: &Store,
    bounds: Bounds,
    turns: &[TurnChanges],
) -> (Undone, bool) {
    let (restorer, paths) = (Restorer { workspace, store, bounds }, by_path(turns));
    let latest = || paths.values().filter_map(|changes| changes.last());
    let mut outcomes = BTreeMap::new();
    let mut apply = |change: &Change, step: &dyn Fn(&Change) -> Result<Option<Outcome>>| {
        if !outcomes.contains_key(&change.path) {
            let failed = |cause| Some(Outcome::Failed(format!("{cause:#}")));
            outcomes
                .extend(step(change).unwrap_or_else(failed).map(|one| (change.path.clone(), one)));
        }
    };
    // A folder is handled before its contents, except when it is removed or may become read-only.
    latest().for_each(|change| apply(change, &|change| restorer.check(change)));
    // Handle `.git` after its siblings, since what happens to it depends on what is left beside it.
    let mut deepest_first = Vec::from_iter(latest());
    deepest_first.sort_by_cached_key(|Change { path, .. }| {
        (Reverse(path.iter().count()), path.ends_with(".git"))
    });
    deepest_first.iter().for_each(|change| apply(change, &|change| restorer.remove(change)));
    latest().for_each(|change| apply(change, &|change| restorer.put_back(change)));
    latest().rev().for_each(|change| apply(change, &|change| restorer.set_folder_mode(change)));

    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, outcome) in outcomes {
        let is_done = matches!(outcome, Outcome::Restored | Outcome::Removed);
        let is_partial = is_done && paths[&*path].len() > 1;
        groups
            .entry(if is_partial { Outcome::PartlyRestored } else { outcome })
            .or_default()
            .insert(path);
    }
    let has_changed_files = groups.keys().any(|outcome| *outcome < Outcome::ChangedSince);
    let is_final = !groups.keys().any(|outcome| matches!(outcome, Outcome::Failed(_)));
    let verb = if has_changed_files { "Took back" } else { "Could take back none of" };
    let mut report =
        format!("{verb} the changes to files of {}.\n{}", describe(turns), gaps(turns));
    for (outcome, group) in groups {
        let lines = summarize(&group, |path| {
            paths[path].last().is_some_and(|last| last.before.is_folder() != last.after.is_folder())
        });
        report += &format!("{}:\n", outcome.heading());
        report.extend(lines.iter().take(MAX_NAMED).map(|line| format!("  {line}\n")));
        if lines.len() > MAX_NAMED {
            report += &format!("  and {} more\n", lines.len() - MAX_NAMED);
        }
    }
    if !is_final {
        report += "The next /undo tries this again. To go further back, give it a number of turns.";
    }
    (Undone { report: report.trim_end().into(), has_changed_files }, is_final)
}

/// A line for each path. A folder that was added or removed `as_a_whole` stands for its contents.
fn summarize(paths: &BTreeSet<PathBuf>, as_a_whole: impl Fn(&Path) -> bool) -> Vec<String> {
    let mut tops: Vec<(&Path, usize)> = Vec::new();
    for path in paths {
        match tops.last_mut() {
            Some((top, inside)) if path.starts_with(*top) && as_a_whole(top) => *inside += 1,
            _ => tops.push((path, 0)),
        }
    }
    let line = |(path, inside)| match inside {
        0 => shown(path),
        1 => format!("{}/, with 1 entry", shown(path)),
        _ => format!("{}/, with {inside} entries", shown(path)),
    };
    tops.into_iter().map(line).collect()
}

/// Each step returns an outcome once it is done with the path.
impl Restorer<'_> {
    fn check(&self, change: &Change) -> Result<Option<Outcome>> {
        let Change { path, before, after } = change;
        let whole = self.workspace.path().join(path);
        let has_content = before.to_parts().1.is_some();
        if self.workspace.private().covers(&whole)
            || has_content && self.workspace.guard()?.is_obeyed_by_git(&whole)
        {
            return Ok(Some(Outcome::Protected));
        }
        if [before, after].contains(&&Version::Unknown) {
            return Ok(Some(Outcome::HasNoCopy));
        }
        Ok(match self.current(path)? {
            now if now == *before => Some(change.success()),
            now if now != *after => Some(Outcome::ChangedSince),
            Version::Folder { mode } if mode & OWNER_ACCESS != OWNER_ACCESS => {
                self.chmod(path, mode | OWNER_ACCESS).map(|()| None)?
            }
            _ => None,
        })
    }

    /// Skips a file or a link that is to be restored as one, since `put_back` replaces it in one
    /// step.
    fn remove(&self, change: &Change) -> Result<Option<Outcome>> {
        let Change { path, before, after } = change;
        let is_new = *before == Version::Absent;
        if *after == Version::Absent || !is_new && before.is_folder() == after.is_folder() {
            return Ok(None);
        }
        if !after.is_folder() && self.current(path)? != *after {
            return Ok(Some(Outcome::ChangedSince));
        }
        let (folder, name) = beside(self.workspace, path)?;
        if is_new && after.is_folder() && name == ".git" {
            return self.set_repository_aside(&folder).map(Some);
        }
        match if after.is_folder() { folder.remove_dir(name) } else { folder.remove_file(name) } {
            Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => {
                Ok(Some(Outcome::HoldsMore))
            }
            removed => Ok(removed.map(|()| is_new.then_some(Outcome::Removed))?),
        }
    }

    /// There is no copy of a repository's history, so a repository is moved instead of deleted. One
    /// that has both history and working files may be in use, and stays.
    fn set_repository_aside(&self, folder: &Dir) -> Result<Outcome> {
        let is_bare_bones = |entry: io::Result<DirEntry>| {
            entry.is_ok_and(|entry| ["info", "pack"].iter().any(|own| entry.file_name() == *own))
        };
        let is_empty = folder.read_dir(".git/objects").is_ok_and(|mut all| all.all(is_bare_bones))
            && folder.read_dir(".git/objects/pack").is_ok_and(|mut all| all.next().is_none());
        // A confined tenant could not get the repository back from the store.
        let is_alone = folder.entries()?.nth(1).is_none() && !self.workspace.is_confined();
        if !is_empty && !is_alone {
            return Ok(Outcome::HasHistory);
        }
        let place = self.store.place_for_repository()?;
        Ok(match rustix::fs::renameat(folder, ".git", rustix::fs::CWD, &place) {
            Ok(()) if is_empty => Outcome::Removed,
            Ok(()) => Outcome::SetAside(shown(&place)),
            // The store is on another file system.
            Err(_) if is_empty => headstall_config::folders::remove_in(folder, ".git".as_ref())
                .map(|()| Outcome::Removed)?,
            Err(_) => Outcome::HasHistory,
        })
    }

    fn put_back(&self, change: &Change) -> Result<Option<Outcome>> {
        let Change { path, before, after } = change;
        if before.is_folder() && after.is_folder() {
            return Ok(None);
        }
        // Its folder may have gone since, or have become a link.
        let has_folder =
            !beside(self.workspace, path).is_err_and(|why| why.kind() == ErrorKind::NotFound);
        if !has_folder || ![*after, Version::Absent].contains(&self.current(path)?) {
            return Ok(Some(Outcome::ChangedSince));
        }
        let (folder, name) = beside(self.workspace, path)?;
        match *before {
            Version::File { mode, content } => {
                let content = self.store.content(content)?;
                replace_in(&folder, name, |draft| write_file(&folder, name, draft, &content, mode))?
            }
            Version::Link { target } => {
                let target = OsString::from_vec(self.store.content(target)?);
                replace_in(&folder, name, |draft| folder.symlink_contents(target, draft))?
            }
            _ => return Ok(folder.create_dir(name).map(|()| None)?),
        }
        Ok(Some(Outcome::Restored))
    }

    fn set_folder_mode(&self, change: &Change) -> Result<Option<Outcome>> {
        if let Version::Folder { mode } = change.before {
            self.chmod(&change.path, mode)?;
        }
        Ok(Some(Outcome::Restored))
    }

    fn current(&self, path: &Path) -> Result<Version> {
        let Some(stat) = Stat::at(self.workspace, path)? else { return Ok(Version::Absent) };
        let content =
            stat.has_content().then(|| stat.read(self.workspace, path, self.bounds.file_bytes));
        Ok(stat.version(content.and_then(Result::ok).as_deref().map(hash)))
    }

    fn chmod(&self, path: &Path, mode: u32) -> Result<()> {
        use rustix::fs::{Mode, OFlags, openat};
        let (folder, name) = beside(self.workspace, path)?;
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = std::fs::File::from(openat(folder, name, flags, Mode::empty())?);
        let special = handle.metadata()?.permissions().mode() & 0o7000;
        Ok(handle.set_permissions(Permissions::from_mode(special | mode))?)
    }
}

fn write_file(folder: &Dir, name: &Path, draft: &str, content: &[u8], mode: u32) -> io::Result<()> {
    let owner = folder.symlink_metadata(name).or_else(|_| folder.dir_metadata())?;
    let mut options = OpenOptions::new();
    let mut file =
        folder.open_with(draft, options.write(true).create_new(true).mode(0o600))?.into_std();
    // Ignore a failure: only root may keep another user's ownership, and only root needs to.
    let _ = fchown(&file, Some(owner.uid()), Some(owner.gid()));
    file.write_all(content)?;
    file.set_permissions(Permissions::from_mode(mode))
}

impl Change {
    fn success(&self) -> Outcome {
        if self.before == Version::Absent { Outcome::Removed } else { Outcome::Restored }
    }
}

impl Outcome {
    fn heading(&self) -> String {
        match self {
            Self::Restored => "Restored".into(),
            Self::Removed => "Removed".into(),
            Self::PartlyRestored => "Restored only as far back as somebody else's change".into(),
            Self::SetAside(place) => {
                format!("Moved to {place}, where it stays as long as this session")
            }
            Self::HasHistory => {
                "Left, because there is no copy of this repository's history".into()
            }
            Self::ChangedSince => "Left, because it has been changed since".into(),
            Self::HasNoCopy => {
                "Left, because it was too large, unreadable or moved from an ignored place".into()
            }
            Self::HoldsMore => "Left, because the folder holds other files".into(),
            Self::Protected => "Left, because no agent may write it".into(),
            Self::Failed(why) => format!("Failed ({why})"),
        }
    }
}

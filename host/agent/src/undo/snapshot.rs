//! The workspace, or some paths of it, at one moment, and what differs between two such moments.
//!
//! Everything here blocks.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use headstall_jail::workspace::{PathError, Workspace};
use tokio_util::sync::CancellationToken;

use super::listing::{self, Listed};
use super::stamps::Stamps;
use super::store::Store;
use super::version::{Stat, Version};
use super::{Bounds, Change};

pub struct Snapshot {
    entries: HashMap<PathBuf, Entry>,
    /// The whole workspace has been listed.
    is_whole: bool,
    /// The listing's stamps, as long as all the entries come from that listing.
    stamps: Option<Stamps>,
    began: SystemTime,
}

#[derive(Clone, Copy)]
struct Entry {
    version: Version,
    stat: Option<Stat>,
    /// A path under this one that has no entry does not exist.
    is_complete: bool,
}

/// Where a snapshot is taken, and where its copies go.
pub struct Source<'a> {
    pub workspace: &'a Workspace,
    pub store: &'a Store,
    pub bounds: Bounds,
}

impl Snapshot {
    pub fn new() -> Self {
        Self { entries: HashMap::new(), is_whole: false, stamps: None, began: SystemTime::now() }
    }

    /// Whether the workspace is certain to be unchanged. This is much cheaper than a listing.
    pub fn is_current(&self, workspace: &Workspace) -> bool {
        self.stamps.as_ref().is_some_and(|stamps| stamps.are_current(workspace))
    }

    /// The same snapshot for the present moment, if nothing has changed.
    pub fn renewed(self, workspace: &Workspace) -> Option<Self> {
        let began = SystemTime::now();
        self.is_current(workspace).then_some(Self { began, ..self })
    }

    /// Adds everything that is not ignored. A file is read only if the store does not know its
    /// stamp.
    pub fn add_workspace(&mut self, source: &Source, cancel: &CancellationToken) -> Result<()> {
        if self.is_whole {
            return Ok(());
        }
        let (Source { workspace, store, bounds }, now) = (source, SystemTime::now());
        let (listed, stamps) = listing::list(workspace, bounds.files, cancel)?;
        let files = listed.iter().filter_map(|one| one.stat).filter(Stat::has_content);
        let sizes = files.map(|stat| stat.size).filter(|size| *size <= bounds.file_bytes as u64);
        ensure!(
            sizes.sum::<u64>() <= bounds.workspace_bytes(),
            "the workspace has over {} MiB that is not ignored (half of {})",
            bounds.workspace_bytes() >> 20,
            bounds.set_by
        );

        let transaction = store.begin()?;
        let mut known = store.known_files()?;
        let mut entries = HashMap::with_capacity(listed.len());
        for Listed { path, stat, is_complete } in listed {
            ensure!(!cancel.is_cancelled(), "the turn was stopped");
            let entry = match (stat, known.remove(path.as_os_str())) {
                (Some(stat), Some((stamp, hash))) if stamp == Some(stat.stamp) => {
                    Entry { version: stat.version(Some(hash)), stat: Some(stat), is_complete }
                }
                (stat, old) => {
                    let entry = stat.map_or(Ok(Entry::SKIPPED), |stat| source.copy(&path, stat))?;
                    match stat.zip(entry.version.to_parts().1) {
                        Some((stat, hash)) => store.know_file(
                            &path,
                            stat.is_settled(now).then_some(stat.stamp),
                            hash,
                        )?,
                        None if old.is_some() => store.forget_file(&path)?,
                        None => {}
                    }
                    Entry { is_complete: is_complete && entry.is_complete, ..entry }
                }
            };
            entries.insert(path, entry);
        }
        known.keys().try_for_each(|gone| store.forget_file(gone.as_ref()))?;
        transaction.commit()?;
        self.stamps = self.entries.is_empty().then_some(stamps);
        // Entries that were there already are from an earlier moment, so they win.
        entries.extend(self.entries.drain());
        (self.entries, self.is_whole) = (entries, true);
        Ok(())
    }

    /// Adds one path and the folders above it, even if they are ignored.
    pub fn add_path(&mut self, source: &Source, path: &Path) -> Result<()> {
        let mut steps = Vec::from_iter(path.ancestors().filter(|step| *step != ""));
        while let Some(step) = steps.pop() {
            let entry = match self.entry(step) {
                entry if entry.is_skipped() => {
                    self.stamps = None;
                    source.inspect(step)?
                }
                entry => entry,
            };
            self.entries.insert(step.into(), entry);
        }
        Ok(())
    }

    /// What has changed since this snapshot, among the paths that it covers.
    pub fn changes(&self, source: &Source) -> Result<Vec<Change>> {
        let mut now = Self::new();
        if self.is_whole {
            now.add_workspace(source, &CancellationToken::new())?;
        }
        let changed = self.entries.iter().filter(|(path, old)| old.differs_from(&now.entry(path)));
        let added = now.entries.iter().filter(|(path, _)| !self.entries.contains_key(*path));
        let touched = BTreeSet::from_iter(changed.chain(added).map(|(path, _)| path));
        let copied = self.entries.values().filter(|old| old.version != Version::Unknown);
        let inodes = HashSet::<u64>::from_iter(copied.filter_map(|old| Some(old.stat?.inode)));

        let mut changes = Vec::new();
        for path in touched {
            let (old, mut new) = (self.entry(path), now.entry(path));
            // It was covered, and is ignored now.
            if new.is_skipped() && self.entries.contains_key(path) && !old.is_skipped() {
                new = source.inspect(path)?;
            }
            if old.version == Version::Absent && self.is_new_repository(source, path) {
                new = source.inspect(path)?;
            }
            if old.is_skipped() || new.is_skipped() || !old.differs_from(&new) {
                continue;
            }
            // A file that was moved here from a place that is not covered would be lost by undoing.
            let is_moved_in = new.stat.is_some_and(|stat| {
                stat.has_content()
                    && stat.is_older_than(self.began)
                    && !inodes.contains(&stat.inode)
            });
            let after = if is_moved_in { Version::Unknown } else { new.version };
            changes.push(Change { path: path.clone(), before: old.version, after });
        }
        Ok(changes)
    }

    /// Whether `path` is a `.git` that was created since, and not moved here. Only the folder
    /// itself is recorded.
    fn is_new_repository(&self, source: &Source, path: &Path) -> bool {
        let stat = |path: &Path| Stat::at(source.workspace, path).ok().flatten();
        path.ends_with(".git")
            && stat(path).is_some_and(|stat| !stat.is_older_than(self.began))
            && stat(&path.join("HEAD")).is_some()
    }

    fn entry(&self, path: &Path) -> Entry {
        self.entries.get(path).copied().unwrap_or_else(|| {
            let above = path.ancestors().find_map(|above| self.entries.get(above));
            match above.map_or(self.is_whole, |above| above.is_complete) {
                true => Entry::ABSENT,
                false => Entry::SKIPPED,
            }
        })
    }
}

impl Entry {
    const ABSENT: Self = Self { version: Version::Absent, stat: None, is_complete: true };
    /// A path that is not covered. Not even its name is ever shown.
    const SKIPPED: Self = Self { version: Version::Unknown, stat: None, is_complete: false };

    fn is_skipped(&self) -> bool {
        self.version == Version::Unknown && self.stat.is_none()
    }

    fn differs_from(&self, other: &Self) -> bool {
        let stamp = |entry: &Self| entry.stat.map(|stat| stat.stamp);
        self.version != other.version
            || self.version == Version::Unknown && stamp(self) != stamp(other)
    }
}

impl Source<'_> {
    fn inspect(&self, path: &Path) -> Result<Entry> {
        Ok(match Stat::at(self.workspace, path) {
            Ok(None) => Entry::ABSENT,
            Ok(Some(stat)) => Entry { is_complete: !stat.is_folder(), ..self.copy(path, stat)? },
            Err(_) => Entry::SKIPPED,
        })
    }

    /// Stores the content, if there is any and it fits.
    fn copy(&self, path: &Path, stat: Stat) -> Result<Entry> {
        let content =
            stat.has_content().then(|| stat.read(self.workspace, path, self.bounds.file_bytes));
        let hash = match content {
            Some(Ok(content)) => self.store.keep(&content)?,
            None | Some(Err(PathError::TooLarge(_) | PathError::Io(_))) => None,
            Some(Err(_)) => return Ok(Entry::SKIPPED),
        };
        Ok(Entry { version: stat.version(hash), stat: Some(stat), is_complete: true })
    }
}

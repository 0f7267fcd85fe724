//! Monitors private paths in the workspace. A mount can hide only what exists, and it stops working
//! when the user replaces the file.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::disarm::Entry;
use super::{PinnedMount, Reach};
use crate::workspace::Trace;

/// What was at each private path when the first jail started.
#[derive(Default)]
pub struct PrivateState {
    links: BTreeMap<PathBuf, PathBuf>,
    hidden: BTreeMap<PathBuf, Option<PinnedMount>>,
}

impl PrivateState {
    pub fn record(reach: &Reach) -> Self {
        let private = &reach.workspace.private;
        let links = private.links.iter().filter(|link| is_exposed(reach, link));
        let links = links.filter_map(|link| Some((link.clone(), link.read_link().ok()?)));
        let existing = watched(reach).into_iter().filter(|path| path.symlink_metadata().is_ok());
        let hidden = existing.map(|path| (path.clone(), PinnedMount::of(reach, &path)));
        Self { links: links.collect(), hidden: hidden.collect() }
    }

    /// A hidden file that has been replaced, and so is hidden no longer.
    pub fn replaced(&mut self, reach: &Reach) -> Option<PathBuf> {
        let mut replaced = None;
        for (path, seal) in &mut self.hidden {
            if seal.as_ref().is_some_and(|seal| !seal.holds()) {
                *seal = PinnedMount::of(reach, path);
                replaced = Some(path.clone());
            }
        }
        replaced
    }

    /// Restores links and sets new files aside. Returns each path with what was done to it.
    pub fn restore(&self, reach: &Reach) -> Vec<(PathBuf, io::Result<String>)> {
        let mut outcomes = Vec::new();
        for (path, target) in &self.links {
            if path.read_link().ok().as_ref() != Some(target) {
                outcomes.push((path.clone(), restore_link(reach, path, target)));
            }
        }
        let is_new =
            |path: &PathBuf| !self.hidden.contains_key(path) && !self.links.contains_key(path);
        for path in watched(reach).into_iter().filter(is_new) {
            let link = Trace::of(&path).links.into_iter().next().map(|link| link.path);
            if let Some(path) = link.or_else(|| has_content(&path).then_some(path)) {
                let outcome = Entry::open(reach, &path).and_then(|entry| entry.set_aside());
                outcomes.push((path, outcome));
            }
        }
        outcomes
    }
}

fn watched(reach: &Reach) -> BTreeSet<PathBuf> {
    let private = &reach.workspace.private;
    private.list().filter(|path| private.is_sensitive(path) && is_exposed(reach, path)).collect()
}

/// Whether a jail can write in the folder that holds `path`.
fn is_exposed(reach: &Reach, path: &Path) -> bool {
    path.parent().is_some_and(|folder| reach.holds(folder))
}

/// Codex's sandbox makes an empty `.aws` and `.codex` while a command runs, to mount over.
fn has_content(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            found.mode() & 0o500 != 0o500 || super::list(path).next().is_some()
        }
        found => found.is_ok(),
    }
}

fn restore_link(reach: &Reach, path: &Path, target: &Path) -> io::Result<String> {
    let entry = Entry::open(reach, path)?;
    if path.symlink_metadata().is_ok() {
        entry.set_aside()?;
    }
    entry.folder.symlink_contents(target, entry.name)?;
    Ok(format!("put back the link from {} to {}", path.display(), target.display()))
}

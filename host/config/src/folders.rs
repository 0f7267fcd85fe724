//! Measures and removes folders that agents write to. An agent can nest folders past the longest
//! path and remove its own permissions, so this uses directory handles and restores permissions.
//!
//! Everything here blocks.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, MetadataExt, Permissions, PermissionsExt};

/// Far deeper than real trees go, and well within the stack.
pub const MAX_DEPTH: usize = 256;
/// The least size that is counted for a file or folder, so that empty ones use up the quota too.
const INODE_BYTES: u64 = 4 << 10;
const TO_LIST: u32 = 0o500;
const TO_EMPTY: u32 = 0o700;
/// The deepest that a removal recurses, since each level holds a file handle.
const REMOVAL_DEPTH: usize = 32;

/// The folder's size in bytes, capped at `enough`. A tree that is too deep counts as `enough`.
pub fn size_of(folder: &Path, enough: u64) -> u64 {
    let Ok((parent, name)) = beside(folder) else { return 0 };
    let mut left = enough;
    if fits(&parent, name, 0, &mut left) { enough - left } else { enough }
}

/// The size of all of `folders`. Counting goes on well past the `quota`, so that it shows whether a
/// tenant that is over has added more.
pub fn size_of_all(folders: &[PathBuf], quota: u64) -> u64 {
    let enough = quota.saturating_mul(2).saturating_add(1 << 30);
    folders.iter().map(|folder| size_of(folder, enough)).fold(0, u64::saturating_add)
}

/// Removes `folder`. It is not an error if the folder is missing.
pub fn remove(folder: &Path) -> io::Result<()> {
    match beside(folder).and_then(|(parent, name)| remove_in(&parent, name)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Removes the path that `steps` form below `folder`, without following links. With no steps, it
/// empties `folder`.
pub fn remove_below(folder: &Path, steps: &[&Path]) -> io::Result<()> {
    let (parent, name) = beside(folder)?;
    let top = open(&parent, name, TO_EMPTY)?;
    let Some((last, way)) = steps.split_last() else { return empty(&top) };
    remove_in(&way.iter().try_fold(top, |outer, step| open(&outer, step, TO_EMPTY))?, last)
}

/// Removes a file, a link or a whole folder.
pub fn remove_in(parent: &Dir, name: &Path) -> io::Result<()> {
    if !parent.symlink_metadata(name)?.is_dir() {
        return parent.remove_file(name);
    }
    empty(&open(parent, name, TO_EMPTY)?)?;
    parent.remove_dir(name)
}

/// Empties `top`. The libraries' own removal functions are not used, since they recurse without a
/// bound.
fn empty(top: &Dir) -> io::Result<()> {
    while !empty_or_lift(top, top, 0)? {}
    Ok(())
}

/// Empties `folder`, but moves subfolders that are too deep up to `top` for a later pass. Returns
/// true if none had to be moved.
fn empty_or_lift(top: &Dir, folder: &Dir, depth: usize) -> io::Result<bool> {
    let mut is_done = true;
    for name in names_in(folder)? {
        if !folder.symlink_metadata(&name)?.is_dir() {
            folder.remove_file(&name)?;
            continue;
        }
        let inner = open(folder, &name, TO_EMPTY)?;
        if depth == REMOVAL_DEPTH {
            folder.rename(&name, top, headstall_types::ids::random_hex())?;
            is_done = false;
        } else {
            is_done &= empty_or_lift(top, &inner, depth + 1)?;
            folder.remove_dir(&name)?;
        }
    }
    Ok(is_done)
}

/// Subtracts the size of `name` from `left`. Returns false if it is too large or too deep.
fn fits(parent: &Dir, name: &Path, depth: usize, left: &mut u64) -> bool {
    let Ok(found) = parent.symlink_metadata(name) else { return true };
    match left.checked_sub(found.len().max(found.blocks().saturating_mul(512)).max(INODE_BYTES)) {
        Some(rest) if depth <= MAX_DEPTH => *left = rest,
        _ => return false,
    }
    let Some(Ok(inner)) = found.is_dir().then(|| open(parent, name, TO_LIST)) else { return true };
    names_in(&inner).unwrap_or_default().iter().all(|name| fits(&inner, name, depth + 1, left))
}

pub fn names_in(folder: &Dir) -> io::Result<Vec<PathBuf>> {
    folder.entries()?.map(|entry| Ok(entry?.file_name().into())).collect()
}

fn open(parent: &Dir, name: &Path, access: u32) -> io::Result<Dir> {
    let found = parent.symlink_metadata(name)?;
    if found.is_dir() && found.mode() & access != access {
        parent.set_permissions(name, Permissions::from_mode(found.mode() | access))?;
    }
    parent.open_dir_nofollow(name)
}

fn beside(folder: &Path) -> io::Result<(Dir, &Path)> {
    let (parent, name) = folder.parent().zip(folder.file_name()).ok_or(ErrorKind::InvalidInput)?;
    Ok((Dir::open_ambient_dir(parent, cap_std::ambient_authority())?, name.as_ref()))
}

//! Measures and removes folders that agents fill. They can nest them past any path's length, and
//! take away their own permissions, so this goes by handles and gives the permissions back.
//!
//! Everything here blocks.

use std::io::{self, ErrorKind};
use std::path::Path;

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, MetadataExt, Permissions, PermissionsExt};

/// Far deeper than real trees go, and well within the stack.
pub const MAX_DEPTH: usize = 256;
/// Counted for each file and folder, so that empty ones run out too.
const INODE_BYTES: u64 = 4 << 10;
const TO_LIST: u32 = 0o500;
const TO_EMPTY: u32 = 0o700;

/// It stops counting past `enough`, and takes a tree that is too deep to be that large.
pub fn size_of(folder: &Path, enough: u64) -> u64 {
    let Ok((parent, name)) = beside(folder) else { return 0 };
    let mut total = 0_u64;
    let is_whole = walk(&parent, name, TO_LIST, 0, &mut |bytes| {
        total = total.saturating_add(bytes.max(INODE_BYTES));
        total <= enough
    });
    if is_whole { total } else { total.max(enough) }
}

/// One that is not there is no failure.
pub fn remove(folder: &Path) -> io::Result<()> {
    match beside(folder).and_then(|(parent, name)| remove_in(&parent, name)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Removes a file, a link or a whole folder.
pub fn remove_in(parent: &Dir, name: &Path) -> io::Result<()> {
    if !parent.symlink_metadata(name)?.is_dir() {
        return parent.remove_file(name);
    }
    walk(parent, name, TO_EMPTY, 0, &mut |_| true);
    parent.remove_dir_all(name)
}

fn beside(folder: &Path) -> io::Result<(Dir, &Path)> {
    let (parent, name) = folder.parent().zip(folder.file_name()).ok_or(ErrorKind::InvalidInput)?;
    Ok((Dir::open_ambient_dir(parent, cap_std::ambient_authority())?, name.as_ref()))
}

/// Shows `visit` each entry's length until it returns false, and returns whether all were seen.
fn walk(
    parent: &Dir,
    name: &Path,
    access: u32,
    depth: usize,
    visit: &mut dyn FnMut(u64) -> bool,
) -> bool {
    let Ok(found) = parent.symlink_metadata(name) else { return true };
    if !visit(found.len()) || depth > MAX_DEPTH {
        return false;
    }
    if found.is_dir() && found.mode() & access != access {
        let _ = parent.set_permissions(name, Permissions::from_mode(found.mode() | access));
    }
    let Some(Ok(inner)) = found.is_dir().then(|| parent.open_dir_nofollow(name)) else {
        return true;
    };
    let mut entries = inner.entries().into_iter().flatten().flatten();
    entries.all(|entry| walk(&inner, entry.file_name().as_ref(), access, depth + 1, visit))
}

//! Shows turns' changes as a patch in Git's form.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use similar::TextDiff;

use super::store::Store;
use super::version::Version;
use super::{Change, TurnChanges, by_path, describe, gaps, shown};

/// Past this size, changed files are only named, and past twice this size they are only counted.
const MAX_PATCH_BYTES: usize = 256 << 10;
/// The time limit for one diff. After it, the diff is still correct, but may not be minimal.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);
/// Each line takes some tens of bytes while it is compared.
const MAX_COMPARED_BYTES: usize = 4 << 20;

/// This blocks.
pub fn render(store: &Store, turns: &[TurnChanges]) -> Result<String> {
    let mut patch =
        format!("These are the changes to files of {}.\n{}", describe(turns), gaps(turns));
    let changes = Vec::from_iter(by_path(turns).into_values().flatten());
    for (at, change) in changes.iter().enumerate() {
        if patch.len() > 2 * MAX_PATCH_BYTES {
            patch += &format!("And {} more.\n", changes.len() - at);
            break;
        }
        let Change { path, before, after } = change;
        if [before, after].contains(&&Version::Unknown) {
            patch += &format!("Changed, with no copy to compare: {}\n", shown(path));
            continue;
        }
        let has_changes_inside =
            changes.get(at + 1).is_some_and(|next| next.path.parent() == Some(path));
        match (*before, *after) {
            (Version::Folder { mode: old }, Version::Folder { mode: new }) => {
                patch +=
                    &format!("Folder's mode changed from {old:o} to {new:o}: {}\n", shown(path));
            }
            _ if has_changes_inside => {}
            (_, Version::Folder { .. }) => patch += &format!("Folder added: {}\n", shown(path)),
            (Version::Folder { .. }, _) => patch += &format!("Folder removed: {}\n", shown(path)),
            _ => {}
        }
        let [old, new] = [*before, *after].map(|version| match version {
            Version::Folder { .. } => Version::Absent,
            other => other,
        });
        if old != new {
            patch +=
                &file_patch(store, path, [old, new], MAX_PATCH_BYTES.saturating_sub(patch.len()))?;
        }
    }
    Ok(patch.trim_end_matches('\n').into())
}

fn file_patch(store: &Store, path: &Path, versions: [Version; 2], room: usize) -> Result<String> {
    let [(old_mode, old_hash), (new_mode, new_hash)] = versions.map(Version::to_parts);
    let [old_name, new_name] = ["a", "b"].map(|side| shown(&Path::new(side).join(path)));
    let mut patch = format!("diff --git {old_name} {new_name}\n");
    match (old_mode.unwrap_or_default(), new_mode.unwrap_or_default()) {
        (0, new) => patch += &format!("new file mode {new:o}\n"),
        (old, 0) => patch += &format!("deleted file mode {old:o}\n"),
        (old, new) if old != new => patch += &format!("old mode {old:o}\nnew mode {new:o}\n"),
        _ => {}
    }
    if old_hash == new_hash {
        return Ok(patch);
    }
    let too_long = |patch| Ok(patch + "The change is too long to show.\n");
    if room == 0 {
        return too_long(patch);
    }
    let side = |hash: Option<_>, name| match hash {
        Some(hash) => store.content(hash).map(|content| (name, content)),
        None => Ok(("/dev/null".to_owned(), Vec::new())),
    };
    let ((old_name, old), (new_name, new)) = (side(old_hash, old_name)?, side(new_hash, new_name)?);
    let Some((old, new)) = as_text(&old).zip(as_text(&new)) else {
        return Ok(patch + &format!("Binary files {old_name} and {new_name} differ\n"));
    };
    if old.len() + new.len() > MAX_COMPARED_BYTES {
        return too_long(patch);
    }
    let lines = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new);
    let hunks = lines.unified_diff().header(&old_name, &new_name).to_string();
    if hunks.len() > room { too_long(patch) } else { Ok(patch + &hunks) }
}

fn as_text(content: &[u8]) -> Option<&str> {
    str::from_utf8(content).ok().filter(|text| !text.contains('\0'))
}

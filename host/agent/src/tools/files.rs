//! What the file tools share.

use std::os::unix::fs::MetadataExt;

use headstall_jail::workspace::{PathError, Place, Workspace};
use headstall_types::{secret, text};

use super::{ToolError, near};

/// Builds the error for a failure to `verb` a path.
pub fn cannot<'a>(
    verb: &'a str,
    path: &'a str,
    workspace: &'a Workspace,
) -> impl Fn(PathError) -> ToolError + Copy + 'a {
    move |cause| {
        let near = cause.is_not_found().then(|| near::path(workspace, path)).flatten();
        let near = near.map(|near| format!(" {near}")).unwrap_or_default();
        ToolError::new(format!("Cannot {verb} {}: {cause}.{near}", text::clip(path, 500)))
    }
}

/// Refuses to save the placeholder that a model saw for a key, which would destroy the key.
pub fn refuse_withheld_key(new: &str, old: &str) -> Result<(), String> {
    let mark = secret::MARK;
    if new.contains(mark) && !old.contains(mark) {
        return Err(format!(
            "`{mark}` stands for a key in the file; use edit on the text around it"
        ));
    }
    Ok(())
}

/// Writes the file, and returns a note for the model if that broke its hard links.
///
/// Writing through them could change a file outside the workspace, such as one in pnpm's store.
pub fn save(place: &Place, content: &str) -> Result<&'static str, PathError> {
    let has_links = place.open().is_ok_and(|old| old.metadata().is_ok_and(|old| old.nlink() > 1));
    place.write(content.as_bytes())?;
    Ok(match has_links {
        true => {
            " It had another hard link, which keeps the old content and is now a separate file."
        }
        false => "",
    })
}

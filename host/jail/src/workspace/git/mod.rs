//! What the host must know about Git to keep an agent from controlling the user's own Git.

mod alias;
pub mod config;
mod edit;
mod hazards;
mod repository;
mod todo;
pub mod worktrees;

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use headstall_types::text;

pub use self::edit::Edit;
pub use self::hazards::{Findings, Hazard, Inspection, is_safe_address};
pub use self::repository::Repository;
pub use self::todo::{break_at_exec_steps, is_exec_step};

/// Git reads no larger gitfile, and no real config or hook script comes near it.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// Whether Git might treat a folder as a Git directory, given which names it `has`. Git also checks
/// the content of `HEAD`, but that is ignored here since anything can change it.
fn is_git_dir_with(has: impl Fn(&str) -> bool) -> bool {
    has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

pub fn is_git_dir(folder: &Path) -> bool {
    is_git_dir_with(|name| folder.join(name).symlink_metadata().is_ok())
}

/// Whether making `path` would turn a folder above it into a bare repository.
pub fn completes_git_dir(path: &Path) -> bool {
    path.ancestors().filter_map(|step| step.parent().zip(step.file_name())).any(|(folder, new)| {
        let will_have = |name: &str| {
            new.eq_ignore_ascii_case(name) || folder.join(name).symlink_metadata().is_ok()
        };
        is_git_dir_with(will_have) && !is_git_dir(folder)
    })
}

/// Reads a regular file of at most `MAX_FILE_BYTES`.
pub fn read(path: &Path) -> Option<Vec<u8>> {
    // Opening a pipe would wait for its writer.
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    file.metadata().ok()?.is_file().then(|| text::read_at_most(file, MAX_FILE_BYTES).ok()?)?
}

/// The path that `file` holds after `prefix`, resolved against the file's folder.
fn pointer_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    Some(file.parent()?.join(pointer(&read(file)?, prefix)?))
}

pub(super) fn pointer<'a>(content: &'a [u8], prefix: &str) -> Option<&'a OsStr> {
    let line = content.strip_prefix(prefix.as_bytes())?.trim_end_with(|end| "\r\n".contains(end));
    // Git reads the path as a C string, so it ends at the first NUL.
    Some(OsStr::from_bytes(line.split_str("\0").next().unwrap_or_default()))
}

/// Where a `.git` file points.
fn gitfile_target(file: &Path) -> Option<PathBuf> {
    pointer_in(file, "gitdir: ")
}

/// The repository that a linked worktree's record belongs to.
fn owner_of_record(record: &Path) -> Option<&Path> {
    record.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()
}

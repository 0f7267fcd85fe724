//! Writes the config's files, with a backup of whatever they replace.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use headstall_types::{Error, ErrorCode, Result};

use super::Source;

const BYTE_ORDER_MARK: &str = "\u{feff}";

impl Source {
    /// Writes the files that differ from those of `original`, and returns their backups.
    pub fn save_over(&self, original: &Self) -> Result<Vec<PathBuf>> {
        let mut changes = Vec::new();
        for old in &original.files {
            let Some(new) =
                self.files.iter().find(|new| new.path == old.path && new.text != old.text)
            else {
                continue;
            };
            let failed = |cause: &dyn std::fmt::Display| cannot_write(old.name.as_ref(), cause);
            let path = old.path.as_ref().ok_or_else(|| failed(&"it is no file"))?;
            // Write to a link's target, so that the link itself is not replaced.
            let path = path.canonicalize().map_err(|cause| failed(&cause))?;
            let on_disk = fs::read(&path).map_err(|cause| failed(&cause))?;
            let mark = match on_disk.strip_suffix(old.text.as_bytes()) {
                Some(b"") => "",
                Some(start) if start == BYTE_ORDER_MARK.as_bytes() => BYTE_ORDER_MARK,
                _ => return Err(failed(&"it is not UTF-8, or has just changed; save it as UTF-8")),
            };
            changes.push((path, format!("{mark}{}", new.text)));
        }
        changes.sort();
        changes.dedup();
        let backups = changes.iter().map(|(path, text)| write(path, text).transpose());
        backups.flatten().collect()
    }
}

/// Replaces the file atomically, and returns the backup of the old file, if there was one. Only its
/// owner can read a new file, since it may hold keys.
pub fn write(path: &Path, text: &str) -> Result<Option<PathBuf>> {
    let attempt = || {
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        new.write_all(text.as_bytes())?;
        let mut backup = None;
        if let Ok(old) = path.metadata() {
            new.as_file().set_permissions(old.permissions())?;
            fs::copy(path, backup.insert(unused(path.with_added_extension("bak"))))?;
        }
        new.as_file().sync_all()?;
        new.persist(path)?;
        io::Result::Ok(backup)
    };
    attempt().map_err(|cause| cannot_write(path, &cause))
}

/// `path`, with a number after it if that is taken.
pub fn unused(path: PathBuf) -> PathBuf {
    let numbered = (1..u32::MAX).map(|number| path.with_added_extension(number.to_string()));
    let mut names = std::iter::once(path.clone()).chain(numbered);
    names.find(|name| name.symlink_metadata().is_err()).unwrap_or(path.clone())
}

pub fn cannot_write(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::new(ErrorCode::InvalidConfig, format!("cannot write {}: {cause}", path.display()))
}

//! Makes new hazards in a jail's reach harmless. The user may have created them, so a copy is kept.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use cap_std::fs::{Dir, MetadataExt, OpenOptions, Permissions, PermissionsExt};
use headstall_types::ids::random_hex;
use headstall_types::text;

use super::Reach;
use crate::workspace::git::config::{self, Git};
use crate::workspace::git::{Hazard, break_at_exec_steps};

/// The extension that a disarmed file gets.
pub const DISARMED: &str = "disarmed";

const MAX_REWRITTEN_BYTES: usize = 1 << 20;

/// Disarms all of `hazards` that are in `path`, and returns a description of what it did.
pub fn disarm(reach: &Reach, path: &Path, hazards: &HashSet<&Hazard>) -> io::Result<String> {
    let entry = Entry::open(reach, path)?;
    let is_part = |hazard: &&Hazard| matches!(hazard, Hazard::Setting { .. } | Hazard::Step { .. });
    if !hazards.iter().all(is_part) {
        return entry.set_aside();
    }
    let file = reach.workspace.open_file(&entry.folder, entry.name).map_err(io::Error::other)?;
    let content =
        text::read_at_most(file, MAX_REWRITTEN_BYTES)?.ok_or(io::ErrorKind::FileTooLarge)?;
    let (harmless, what) = if hazards.iter().any(|hazard| matches!(hazard, Hazard::Step { .. })) {
        let is_hazard =
            |line: &[u8]| hazards.contains(&Hazard::Step { file: path.into(), line: line.into() });
        (break_at_exec_steps(&content, is_hazard), "`exec` steps".into())
    } else {
        let settings = Git::find(&reach.workspace).and_then(|git| git.parse(&content));
        let Some(settings) = settings else { return entry.set_aside() };
        let (removed, kept): (Vec<_>, Vec<_>) = settings.iter().partition(|&setting| {
            hazards.contains(&Hazard::Setting { file: path.into(), setting: setting.clone() })
        });
        let keys = removed.iter().map(|setting| setting.key.to_str_lossy());
        (config::render(kept), text::clip_message(&text::list(keys)))
    };
    let (copy, draft) = (entry.spare_name(), format!("{}.{DISARMED}", random_hex()));
    entry.create(&copy, &content)?;
    entry.create(draft.as_ref(), &harmless)?;
    entry.folder.rename(&draft, &entry.folder, entry.name)?;
    Ok(format!("took {what} out of {}, and kept a copy as {}", path.display(), copy.display()))
}

/// A name in a folder of the jail's reach.
pub struct Entry<'a> {
    pub folder: Dir,
    pub name: &'a Path,
    path: &'a Path,
}

impl<'a> Entry<'a> {
    /// Opens the folder that holds `path`, and restores its write permission if a command removed
    /// it.
    pub fn open(reach: &Reach, path: &'a Path) -> io::Result<Self> {
        let (folder, name) = reach.parent_of(path)?;
        let mode = folder.dir_metadata()?.mode();
        if mode & 0o200 == 0 {
            folder.set_permissions(".", Permissions::from_mode(mode | 0o200))?;
        }
        Ok(Self { folder, name, path })
    }

    pub fn set_aside(&self) -> io::Result<String> {
        let Self { folder, name, path } = self;
        // Remove a link, since renaming it would not change where it leads.
        if let Ok(target) = folder.read_link_contents(name) {
            folder.remove_file(name)?;
            return Ok(format!("removed the link from {} to {}", path.display(), target.display()));
        }
        let (spare, found) = (self.spare_name(), folder.symlink_metadata(name)?);
        folder.rename(name, folder, &spare)?;
        // Clear the execute bits, since some hooks run every program in a folder.
        if found.is_file() {
            folder.set_permissions(&spare, Permissions::from_mode(found.mode() & 0o666))?;
        }
        Ok(format!("renamed {} to {}", path.display(), spare.display()))
    }

    pub fn create(&self, name: &Path, content: &[u8]) -> io::Result<()> {
        self.folder
            .open_with(name, OpenOptions::new().write(true).create_new(true))?
            .write_all(content)
    }

    fn spare_name(&self) -> PathBuf {
        let usual = self.name.with_added_extension(DISARMED);
        match self.folder.symlink_metadata(&usual) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => usual,
            _ => format!(".{}.{DISARMED}", random_hex()).into(),
        }
    }
}

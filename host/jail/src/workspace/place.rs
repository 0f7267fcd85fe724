//! Reads and writes at a resolved path.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};
use headstall_types::ids::random_hex;
use headstall_types::text;

use super::{PathError, Workspace};

/// A place inside the workspace, where there may or may not be something.
pub struct Place<'a> {
    pub(super) workspace: &'a Workspace,
    /// The deepest folder on the way that exists.
    pub(super) folder: Arc<Dir>,
    /// The path's names below `folder`. If there are none, the place is `folder` itself.
    pub(super) rest: Vec<OsString>,
    pub(super) path: PathBuf,
    pub(super) is_git_control: bool,
    pub(super) was_missing: bool,
}

/// A file under a temporary name. It is removed unless it is finished.
pub struct Draft {
    pub file: File,
    folder: Dir,
    temporary: Option<String>,
    name: OsString,
}

impl Place<'_> {
    /// The path relative to the workspace's root, with no links in it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn as_folder(&self) -> Option<&Dir> {
        self.rest.is_empty().then_some(&*self.folder)
    }

    /// Fails if nothing was there when the path was resolved, which saves trying to open it.
    pub fn existing(self) -> Result<Self, PathError> {
        if self.was_missing {
            Err(io::Error::from(rustix::io::Errno::NOENT).into())
        } else {
            Ok(self)
        }
    }

    pub fn open(&self) -> Result<File, PathError> {
        match &self.rest[..] {
            [] => Err(PathError::Folder),
            [name] => self.workspace.open_file(&self.folder, name.as_ref()),
            _ => Err(io::Error::from(rustix::io::Errno::NOENT).into()),
        }
    }

    /// The whole file, unless it has more than `limit` bytes.
    pub fn read(&self, limit: usize) -> Result<Vec<u8>, PathError> {
        self.read_if(limit, |_| Ok(()))
    }

    /// Like [`Self::read`], but first asks `allow` about the file's size.
    pub fn read_if(
        &self,
        limit: usize,
        allow: impl FnOnce(usize) -> io::Result<()>,
    ) -> Result<Vec<u8>, PathError> {
        let (file, too_large) = (self.open()?, PathError::TooLarge(limit >> 20));
        match usize::try_from(file.metadata()?.len()) {
            Ok(size) if size <= limit => allow(size)?,
            _ => return Err(too_large),
        }
        text::read_at_most(file, limit)?.ok_or(too_large)
    }

    /// Creates or replaces the file atomically, so that a crash leaves the old one or the new.
    pub fn write(&self, content: &[u8]) -> Result<(), PathError> {
        let mut draft = self.draft(content.len())?;
        draft.file.write_all(content)?;
        Ok(draft.finish()?)
    }

    /// Starts a file that will take this place, and reserves `bytes` for it.
    pub fn draft(&self, bytes: usize) -> Result<Draft, PathError> {
        let workspace = self.workspace;
        if self.is_git_control
            || workspace.guard()?.is_obeyed_by_git(&workspace.path.join(&self.path))
        {
            return Err(PathError::GitControl);
        }
        let (name, missing_folders) = self.rest.split_last().ok_or(PathError::Folder)?;
        let old = match self.open() {
            Ok(file) => Some(file.metadata()?),
            Err(cause) if cause.is_not_found() => None,
            Err(cause) => return Err(cause),
        };
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(PathError::ReadOnly);
        }
        workspace.reserve_space(bytes).map_err(PathError::NoRoom)?;
        let mut folder = self.folder.try_clone()?;
        for missing in missing_folders {
            match folder.create_dir(missing) {
                Err(cause) if cause.kind() != ErrorKind::AlreadyExists => return Err(cause.into()),
                _ => folder = folder.open_dir_nofollow(missing)?,
            }
        }

        let (temporary, mut options) = (temporary_name(), OpenOptions::new());
        let file = folder.open_with(&temporary, options.write(true).create_new(true))?.into_std();
        let draft = Draft { file, folder, temporary: Some(temporary), name: name.clone() };
        if let Some(old) = &old {
            // Only root may keep another user's ownership, and only root needs to.
            let _ = fchown(&draft.file, Some(old.uid()), Some(old.gid()));
            draft.file.set_permissions(old.permissions())?;
        }
        Ok(draft)
    }
}

impl Draft {
    pub fn finish(mut self) -> io::Result<()> {
        if let Some(temporary) = &self.temporary {
            self.folder.rename(temporary, &self.folder, &self.name)?;
        }
        self.temporary = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            let _ = self.folder.remove_file(temporary);
        }
    }
}

fn temporary_name() -> String {
    format!(".headstall-{}.tmp", random_hex())
}

/// Calls `make` to create an entry of `folder` under a temporary name, then renames it to `name`.
pub fn replace_in(
    folder: &Dir,
    name: &Path,
    make: impl FnOnce(&str) -> io::Result<()>,
) -> io::Result<()> {
    let draft = temporary_name();
    let replaced = make(&draft).and_then(|()| folder.rename(&draft, folder, name));
    replaced.inspect_err(|_| drop(folder.remove_file(&draft)))
}

impl Workspace {
    /// Opens an ordinary file directly in `folder`.
    pub(super) fn open_file(&self, folder: &Dir, name: &Path) -> Result<File, PathError> {
        // Opening a pipe would wait for its writer.
        let file = folder.open_with(
            name,
            OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true),
        )?;
        let metadata = file.metadata()?;
        self.refuse_own_file(&metadata)?;
        if metadata.is_file() { Ok(file.into_std()) } else { Err(PathError::Special) }
    }
}

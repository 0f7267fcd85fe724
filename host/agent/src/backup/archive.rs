//! The backup's tar file. Agents change their folders while it is written, so no symlink in them is
//! followed.
//!
//! Everything here blocks.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read};
use std::path::Path;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, MetadataExt, OpenOptions};
use headstall_config::folders::{self, MAX_DEPTH};
use tar::{Builder, EntryType, Header};

/// Unpacking uses full paths, which the system limits to 4,096 bytes, the target folder included.
const MAX_PATH_BYTES: usize = 3_000;
/// Holes are written out in full, so a larger file that is almost all holes could fill the disk.
const MAX_SPARSE_BYTES: u64 = 64 << 10;
/// The name of the last entry. An archive without it has been truncated.
const END: &str = "end";

pub struct Archive<'a>(Builder<BufWriter<&'a File>>);

impl<'a> Archive<'a> {
    pub fn new(file: &'a File) -> Self {
        Self(Builder::new(BufWriter::new(file)))
    }

    /// Adds `name` from `folder`, if it is there, as `under/name`.
    pub fn add(&mut self, folder: &Path, name: &Path, under: &str) -> io::Result<()> {
        // The operator's own links are followed, such as one to a config.
        let Ok(real) = folder.join(name).canonicalize() else { return Ok(()) };
        let (Some(parent), Some(own)) = (real.parent(), real.file_name()) else { return Ok(()) };
        let parent = Dir::open_ambient_dir(parent, cap_std::ambient_authority())?;
        self.add_entry(&parent, own.as_ref(), &Path::new(under).join(name))
    }

    pub fn finish(mut self) -> io::Result<()> {
        let mut header = Header::new_gnu();
        header.set_size(0);
        header.set_mode(0o600);
        self.0.append_data(&mut header, END, io::empty())?;
        self.0.into_inner()?.into_inner()?;
        Ok(())
    }

    fn add_entry(&mut self, folder: &Dir, name: &Path, at: &Path) -> io::Result<()> {
        let found = folder.symlink_metadata(name);
        let Some(found) = unless_gone(found, at)? else { return Ok(()) };
        let is_holes = found.len() > MAX_SPARSE_BYTES.max(found.blocks().saturating_mul(512 * 100));
        if is_holes || at.as_os_str().len() > MAX_PATH_BYTES || at.iter().count() > MAX_DEPTH {
            let why = if is_holes { "it is over 99% holes" } else { "its path is too long" };
            tracing::warn!("leaving {} out of the backup: {why}", at.display());
            return Ok(());
        }
        let mut header = Header::new_gnu();
        header.set_mode(found.mode() & 0o777 | if found.is_dir() { 0o700 } else { 0o400 });
        header.set_mtime(found.mtime().try_into().unwrap_or(0));
        header.set_size(0);
        if found.is_symlink() {
            header.set_entry_type(EntryType::Symlink);
            let target = unless_gone(folder.read_link_contents(name), at)?;
            target.map_or(Ok(()), |target| self.0.append_link(&mut header, at, target))
        } else if found.is_dir() {
            header.set_entry_type(EntryType::Directory);
            self.0.append_data(&mut header, at, io::empty())?;
            let Some(inner) = unless_gone(folder.open_dir_nofollow(name), at)? else {
                return Ok(());
            };
            let names = unless_gone(folders::names_in(&inner), at)?.unwrap_or_default();
            names.iter().try_for_each(|name| self.add_entry(&inner, name, &at.join(name)))
        } else if found.is_file() {
            let opened = folder.open_with(
                name,
                OpenOptions::new().read(true).nonblock(true).follow(FollowSymlinks::No),
            );
            let Some(file) = unless_gone(opened, at)? else { return Ok(()) };
            // The file may grow or shrink as it is read, so cut or pad it to the size in the
            // header.
            let size = file.metadata()?.len();
            header.set_size(size);
            self.0.append_data(&mut header, at, file.chain(io::repeat(0)).take(size))
        } else {
            Ok(())
        }
    }
}

/// Skips a file that an agent has removed, swapped or made unreadable, so that no agent can stop a
/// backup.
fn unless_gone<T>(outcome: io::Result<T>, at: &Path) -> io::Result<Option<T>> {
    let is_swapped =
        |cause: &io::Error| cause.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error());
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause)
            if is_swapped(&cause)
                || matches!(
                    cause.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::NotADirectory
                ) =>
        {
            tracing::warn!("leaving {} out of the backup: {cause}", at.display());
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

pub fn unpack(file: File, folder: &Path) -> io::Result<()> {
    tar::Archive::new(BufReader::new(file)).unpack(folder)?;
    folder.join(END).exists().then_some(()).ok_or_else(|| io::Error::other("it ends early"))
}

/// Moves the entries of `source` that pass `is_wanted` to `target`, replacing any of the same name.
pub fn move_into(
    source: &Path,
    target: &Path,
    is_wanted: impl Fn(&Path) -> bool,
) -> io::Result<()> {
    for entry in fs::read_dir(source).into_iter().flatten() {
        let name = entry?.file_name();
        if !is_wanted(name.as_ref()) {
            continue;
        }
        let (old, new) = (source.join(&name), target.join(&name));
        if new.is_dir() {
            folders::remove(&new)?;
        }
        match fs::rename(&old, &new) {
            Err(cause) if cause.kind() == ErrorKind::CrossesDevices => {
                copy(source, name.as_ref(), target)?
            }
            moved => moved?,
        }
    }
    Ok(())
}

/// Copies through a temporary archive, which preserves links and modes.
fn copy(source: &Path, name: &Path, target: &Path) -> io::Result<()> {
    let (file, scratch) = (tempfile::NamedTempFile::new_in(target)?, tempfile::tempdir_in(target)?);
    let mut archive = Archive::new(file.as_file());
    archive.add(source, name, "moved")?;
    archive.finish()?;
    unpack(file.reopen()?, scratch.path())?;
    fs::rename(scratch.path().join("moved").join(name), target.join(name))
}

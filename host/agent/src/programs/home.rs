//! A program's `$HOME`. The program can write anything there, so no link in it is followed.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_fs_ext::OpenOptionsSyncExt;
use cap_std::fs::{Dir, OpenOptions};
use headstall_config::home::create_private_dir;
use headstall_types::text;

/// Everything here blocks.
#[derive(Clone)]
pub struct ProgramHome(pub PathBuf);

impl ProgramHome {
    /// Creates the home if needed, and removes the `disposable` paths from it.
    pub fn prepare(&self, disposable: &[PathBuf]) -> io::Result<()> {
        self.wipe_if_marked()?;
        create_private_dir(&self.0)?;
        let home = self.open()?;
        disposable.iter().try_for_each(|path| {
            unless_missing(headstall_config::folders::remove_in(&home, path.as_ref()))
        })
    }

    /// Replaces `path` with a symlink to `target`, or just removes it if there is no target.
    pub fn link(&self, path: &Path, target: Option<PathBuf>) -> io::Result<()> {
        let home = self.open()?;
        let _ = home.remove_file(path);
        let Some(target) = target else { return Ok(()) };
        path.parent().map_or(Ok(()), |folder| home.create_dir_all(folder))?;
        home.symlink_contents(target, path)
    }

    /// `None` if the file has more than `limit` bytes.
    pub fn read(&self, path: &Path, limit: usize) -> io::Result<Option<Vec<u8>>> {
        let file = self.open()?.open_with(path, OpenOptions::new().read(true).nonblock(true))?;
        text::read_at_most(file, limit)
    }

    /// Marks the home to be wiped before its next use, even if the host dies.
    pub fn mark(&self) -> io::Result<()> {
        std::fs::write(self.marker(), "")
    }

    pub fn wipe_if_marked(&self) -> io::Result<()> {
        if self.marker().exists() {
            headstall_config::folders::remove(&self.0)?;
            std::fs::remove_file(self.marker())?;
        }
        Ok(())
    }

    fn marker(&self) -> PathBuf {
        self.0.with_added_extension("marked")
    }

    fn open(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.0, cap_std::ambient_authority())
    }
}

fn unless_missing(removed: io::Result<()>) -> io::Result<()> {
    removed.or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

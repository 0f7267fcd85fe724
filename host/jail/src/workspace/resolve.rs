//! Follows a path beneath the workspace's handle, one name at a time.
//!
//! The system never follows a link for us, so a command that swaps one in meanwhile gains nothing.
//! cap-std would confine the path too, but it refuses every absolute link, and does not tell which
//! folders a path went through.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use headstall_config::home::expand_tilde;

use super::{PathError, Place, Workspace};

/// Linux's own limits.
const MAX_PATH_BYTES: usize = 4_096;
pub(super) const MAX_LINKS: usize = 40;

impl Workspace {
    /// Finds where `path` leads, whether or not anything is there yet.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<Place<'_>, PathError> {
        let path = expand_tilde(path.as_ref());
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(PathError::TooLong);
        }
        let mut resolver = Resolver {
            workspace: self,
            folders: Vec::new(),
            rest: Vec::new(),
            links: 0,
            passes_git_control: false,
            met_missing: false,
        };
        resolver.follow(&path)?;

        let path = resolver.path();
        self.refuse_private(&path)?;
        let folder =
            resolver.folders.pop().map_or_else(|| self.root.clone(), |(_, last)| last.into());
        let is_git_control = resolver.passes_git_control || is_git_control(&path);
        let was_missing = resolver.met_missing && !resolver.rest.is_empty();
        Ok(Place {
            workspace: self,
            folder,
            rest: resolver.rest,
            path,
            is_git_control,
            was_missing,
        })
    }
}

struct Resolver<'a> {
    workspace: &'a Workspace,
    /// The open folders from the root down, with their names.
    folders: Vec<(OsString, Dir)>,
    /// The names below the last folder: a file, or a path that does not exist.
    rest: Vec<OsString>,
    links: usize,
    passes_git_control: bool,
    /// The first name of `rest` does not exist.
    met_missing: bool,
}

impl Resolver<'_> {
    fn follow(&mut self, mut path: &Path) -> Result<(), PathError> {
        if path.is_absolute() {
            let roots = [&self.workspace.path, &self.workspace.given_path];
            path = roots
                .into_iter()
                .find_map(|root| path.strip_prefix(root).ok())
                .ok_or(PathError::Outside)?;
            self.folders.clear();
        }
        path.components().try_for_each(|component| match component {
            Component::Normal(name) => self.enter(name),
            Component::ParentDir if self.rest.pop().is_some() || self.folders.pop().is_some() => {
                Ok(())
            }
            Component::CurDir => Ok(()),
            _ => Err(PathError::Outside),
        })
    }

    fn enter(&mut self, name: &OsStr) -> Result<(), PathError> {
        if !self.rest.is_empty() {
            self.rest.push(name.into());
            return Ok(());
        }
        let folder = self.folders.last().map_or(&*self.workspace.root, |(_, folder)| folder);
        self.met_missing = false;
        match folder.symlink_metadata(name) {
            Ok(found) if found.is_symlink() => {
                self.links += 1;
                if self.links > MAX_LINKS {
                    return Err(PathError::TooLong);
                }
                let target = folder.read_link_contents(name)?;
                self.passes_git_control |= is_git_control(&self.path().join(name));
                return self.follow(&target);
            }
            Ok(found) if found.is_dir() => {
                let entered = folder.open_dir_nofollow(name)?;
                self.workspace.refuse_own_file(&entered.dir_metadata()?)?;
                self.folders.push((name.into(), entered));
                return Ok(());
            }
            Ok(found) => self.workspace.refuse_own_file(&found)?,
            Err(cause) if cause.kind() == ErrorKind::NotFound => self.met_missing = true,
            Err(cause) => return Err(cause.into()),
        }
        self.rest.push(name.into());
        Ok(())
    }

    fn path(&self) -> PathBuf {
        self.folders.iter().map(|(name, _)| name).chain(&self.rest).collect()
    }
}

/// Whether the path controls Git by its name alone, even in a repository that does not exist yet. A
/// `.git` file and a `commondir` point Git at another folder's hooks and config.
fn is_git_control(path: &Path) -> bool {
    let names: Vec<_> = path.iter().map(OsStr::to_ascii_lowercase).collect();
    let Some(git) = names.iter().position(|name| name == ".git") else { return false };
    let is_control = |name: &OsString| {
        [".git", "commondir", "config", "config.worktree", "hooks"]
            .iter()
            .any(|control| name == control)
    };
    names.len() == git + 1 || names[git + 1..].iter().any(is_control)
}

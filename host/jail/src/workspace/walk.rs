//! Visits what is under a folder, by name, skipping what Git ignores.
//!
//! The `ignore` crate's own walker opens files by path, so a link could lead it outside.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use headstall_types::text;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use tokio_util::sync::CancellationToken;

use super::{PathError, Place, Workspace};

/// Each level holds a file descriptor and a stack frame.
const MAX_DEPTH: usize = 128;
/// Far above any real `.gitignore`.
const MAX_IGNORE_BYTES: usize = 256 << 10;

/// A file, folder or link that a walk came to. Links are not followed.
pub struct Found<'a> {
    workspace: &'a Workspace,
    folder: &'a Dir,
    /// Relative to the workspace's root.
    pub path: &'a Path,
    pub is_folder: bool,
}

impl Found<'_> {
    pub fn open(&self) -> Result<File, PathError> {
        self.workspace.open_file(self.folder, self.path.file_name().unwrap_or_default().as_ref())
    }
}

pub struct Walk<'a> {
    workspace: &'a Workspace,
    /// The rules of each folder from the root down.
    rules: Vec<Gitignore>,
    obeys_rules: bool,
    cancel: &'a CancellationToken,
}

impl<'a> Walk<'a> {
    pub fn run(
        start: &Place<'a>,
        cancel: &'a CancellationToken,
        mut visit: impl FnMut(Found) -> ControlFlow<()>,
    ) -> Result<(), PathError> {
        let mut walk =
            Self { workspace: start.workspace, rules: Vec::new(), obeys_rules: true, cancel };
        let folder = start.require_folder()?;
        let mut above: Vec<_> = start.path().ancestors().skip(1).collect();
        while let Some(path) = above.pop() {
            let place = walk.workspace.resolve(Path::new(".").join(path))?;
            walk.rules.push(walk.workspace.ignore_rules(place.require_folder()?, path));
        }
        let _ = walk.descend(folder, start.path(), &mut visit);
        Ok(())
    }

    /// Like [`Self::run`], but no `.gitignore` leaves anything out.
    pub fn run_through_ignored(
        start: &Place<'a>,
        cancel: &'a CancellationToken,
        mut visit: impl FnMut(Found) -> ControlFlow<()>,
    ) -> Result<(), PathError> {
        let mut walk =
            Self { workspace: start.workspace, rules: Vec::new(), obeys_rules: false, cancel };
        let _ = walk.descend(start.require_folder()?, start.path(), &mut visit);
        Ok(())
    }

    fn descend(
        &mut self,
        folder: &Dir,
        path: &Path,
        visit: &mut impl FnMut(Found) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.rules.push(self.workspace.ignore_rules(folder, path));
        // As in ripgrep, a folder that cannot be read is skipped.
        for (name, is_folder) in list(folder).unwrap_or_default() {
            if self.cancel.is_cancelled() {
                return ControlFlow::Break(());
            }
            let path = path.join(&name);
            let is_private = self.workspace.refuse_private(&path).is_err();
            if name == Path::new(".git")
                || is_private
                || self.obeys_rules && Self::is_ignored(&self.rules, &path, is_folder)
            {
                continue;
            }
            visit(Found { workspace: self.workspace, folder, path: &path, is_folder })?;
            if is_folder
                && self.rules.len() < MAX_DEPTH
                && let Ok(inner) = folder.open_dir_nofollow(&name)
                && inner
                    .dir_metadata()
                    .is_ok_and(|found| self.workspace.refuse_own_file(&found).is_ok())
            {
                self.descend(&inner, &path, visit)?;
            }
        }
        self.rules.pop();
        ControlFlow::Continue(())
    }

    /// `rules` are those of each folder from the root down. The last that matches decides.
    pub fn is_ignored(rules: &[Gitignore], path: &Path, is_folder: bool) -> bool {
        let path = Path::new("/").join(path);
        let mut verdicts = rules.iter().rev().map(|rules| rules.matched(&path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

impl Workspace {
    /// The rules of the `.gitignore` in `folder`, which is at `path`.
    pub fn ignore_rules(&self, folder: &Dir, path: &Path) -> Gitignore {
        let read = || {
            let file = self.open_file(folder, ".gitignore".as_ref()).ok()?;
            let mut rules = GitignoreBuilder::new(Path::new("/").join(path));
            for line in
                text::decode_lossy(&text::read_at_most(file, MAX_IGNORE_BYTES).ok()??).lines()
            {
                // Git also skips a line that it cannot parse.
                let _ = rules.add_line(None, line);
            }
            rules.build().ok()
        };
        read().unwrap_or_else(Gitignore::empty)
    }
}

impl Place<'_> {
    /// Each name in this folder, sorted, and whether it is a folder.
    pub fn list(&self) -> Result<Vec<(PathBuf, bool)>, PathError> {
        Ok(list(self.require_folder()?)?)
    }

    fn require_folder(&self) -> Result<&Dir, PathError> {
        self.as_folder().ok_or_else(|| match self.open() {
            Ok(_) => std::io::Error::from(rustix::io::Errno::NOTDIR).into(),
            Err(cause) => cause,
        })
    }
}

fn list(folder: &Dir) -> std::io::Result<Vec<(PathBuf, bool)>> {
    let entries = folder.entries()?.map(|entry| {
        let entry = entry?;
        Ok((PathBuf::from(entry.file_name()), entry.file_type()?.is_dir()))
    });
    let mut entries = entries.collect::<std::io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(|(name, _)| (name.as_os_str().to_ascii_lowercase(), name.clone()));
    Ok(entries)
}

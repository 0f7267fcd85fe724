//! The Git repository that a workspace is a subfolder of.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use headstall_config::Home;
use headstall_jail::workspace::Workspace;

pub struct Repository {
    /// Confines reads, so that a link in a cloned repository puts no other file in a prompt.
    pub root: Workspace,
    /// The folders above the workspace, as paths from the root, the root first.
    pub folders: Vec<PathBuf>,
}

impl Repository {
    pub fn around(workspace: &Workspace, home: &Home) -> Option<Self> {
        let (root, git) = workspace
            .path()
            .ancestors()
            .find_map(|folder| Some((folder, folder.join(".git").symlink_metadata().ok()?)))?;
        // Like Git, ignore a repository that another user has put in a shared folder such as
        // `/tmp`.
        let owners = [rustix::process::geteuid().as_raw(), workspace.path().metadata().ok()?.uid()];
        if root == workspace.path() || !owners.contains(&git.uid()) {
            return None;
        }
        let above = workspace.path().strip_prefix(root).ok()?.ancestors().skip(1);
        let mut folders = Vec::from_iter(above.map(Path::to_owned));
        folders.reverse();
        Some(Self { root: super::open_beside(workspace, root, home).ok()?, folders })
    }
}

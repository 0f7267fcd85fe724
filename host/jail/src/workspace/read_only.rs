//! Folders outside the workspace that an agent may read: those of the user's skills.

use std::path::Path;

use headstall_config::home::expand_tilde;

use super::{PathError, Place, Workspace};

impl Workspace {
    /// Like [`Self::resolve`], but the path may also lead into a folder that is only for reading.
    pub fn resolve_to_read(&self, path: impl AsRef<Path>) -> Result<Place<'_>, PathError> {
        let path = expand_tilde(path.as_ref());
        let mut places = self.read_only.iter().filter(|_| path.is_absolute());
        places.find_map(|folder| folder.resolve(&path).ok()).map_or_else(|| self.resolve(path), Ok)
    }

    /// The prefix to put before paths from a walk of `place`, so that the model can use them.
    pub fn prefix_of<'a>(&self, place: &Place<'a>) -> &'a Path {
        if std::ptr::eq(self, place.workspace) { "".as_ref() } else { place.workspace.path() }
    }
}

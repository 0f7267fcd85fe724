//! The folder that a plugin is written in.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use headstall_types::{Error, Result, text};

use super::invalid;
use super::manifest::{MAX_BYTES, Manifest};

const SOURCES: [&str; 4] = ["app.py", "plugin.js", "plugin.toml", "plugin.ts"];

impl Manifest {
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let file = folder.join("plugin.toml");
        let bytes = File::open(&file).and_then(|file| text::read_at_most(file, MAX_BYTES));
        let bytes = bytes.map_err(|cause| {
            Error::invalid_input(format!(
                "cannot read {}: {cause}; name a plugin's folder, or make one with `headstall plugin new`",
                file.display()
            ))
        })?;
        Self::parse(&bytes.ok_or_else(Self::too_large)?)
    }

    /// Where a build in `folder` goes.
    pub fn file_in(&self, folder: &Path) -> PathBuf {
        folder.join("dist").join(format!("{}.wasm", self.id))
    }
}

/// `path`, or the built plugin in it if it is a folder. This never builds, since that would run the
/// author's code outside the sandbox.
pub fn built_file(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.into());
    }
    let (file, folder) = (Manifest::in_folder(path)?.file_in(path), path.display());
    let Ok(built) = file.metadata().and_then(|file| file.modified()) else {
        return Err(invalid(format!(
            "{folder} has not been built; if you trust its code, run `headstall plugin build {folder}`"
        )));
    };
    let in_src = fs::read_dir(path.join("src")).into_iter().flatten().flatten();
    let mut sources = in_src.map(|entry| entry.path()).chain(SOURCES.map(|name| path.join(name)));
    if sources.any(|one| one.metadata().and_then(|one| one.modified()).is_ok_and(|at| at > built)) {
        tracing::warn!(
            "{folder} has changed since it was built; run `headstall plugin build {folder}`"
        );
    }
    Ok(file)
}

//! Copies a config to another place, adjusted so that it keeps its meaning.

use std::path::{Path, PathBuf};

use headstall_types::{Error, Result};
use serde::Serialize;

use crate::Config;
use crate::home::{create_private_dir, expand_tilde};
use crate::source::save::{cannot_write, unused, write};

/// What [`Config::copy_to`] did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// The copy.
    pub file: PathBuf,
    /// Where the config that it replaced is now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<PathBuf>,
    /// The keys that Headstall reads.
    pub kept: Vec<String>,
    /// The keys that are in the copy, and have no effect.
    pub ignored: Vec<String>,
}

impl Config {
    /// Where OpenClaw would look for its config, going by the environment.
    pub fn openclaw_file() -> PathBuf {
        let variable =
            |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let home = variable("OPENCLAW_HOME").unwrap_or_else(|| "~".into());
        let state = variable("OPENCLAW_STATE_DIR").unwrap_or_else(|| home.join(".openclaw"));
        expand_tilde(
            &variable("OPENCLAW_CONFIG_PATH").unwrap_or_else(|| state.join("openclaw.json")),
        )
    }

    /// Copies the config's text to `file`, and what it includes to a folder beside that. Relative
    /// paths become absolute in the copy, and the agent that OpenClaw would run is marked as the
    /// default. The original is only read.
    pub fn copy_to(&self, file: &Path, may_replace: bool) -> Result<Imported> {
        let file = file
            .canonicalize()
            .or_else(|_| std::path::absolute(file))
            .map_err(|cause| cannot_write(file, &cause))?;
        if self.files().any(|own| own.canonicalize().is_ok_and(|own| own == file)) {
            let message =
                format!("{} is both the original and the copy; name another", file.display());
            return Err(Error::invalid_input(message));
        }
        if file.symlink_metadata().is_ok() && !may_replace {
            return Err(Error::invalid_input(format!(
                "{} exists; pass --force to replace it, which keeps a backup",
                file.display()
            )));
        }

        let source = &self.source;
        let folder = unused(file.with_extension("d"));
        let copy_of = |index: usize| {
            let name = source.files[index].path.as_deref().and_then(Path::file_name);
            format!("{index}-{}", name.unwrap_or_default().display())
        };
        let relative =
            self.paths().into_iter().filter(|(_, path)| !path.trim().starts_with(['/', '~', '$']));
        let mut edits = Vec::from_iter(relative.map(|(key, path)| {
            let absolute = PathBuf::from_iter(self.resolve_path(path).components());
            source.set(&key, absolute.to_string_lossy().into())
        }));
        let passed_over = self.skipped_first_agent().map(|scope| scope.path.join(["default"]));
        edits.extend(passed_over.map(|key| source.set(&key, true.into())));
        edits.extend(source.includes.iter().map(|include| {
            let from_root =
                folder.file_name().filter(|_| include.name.file == 0).unwrap_or_default();
            source.repoint(
                include,
                &Path::new(from_root).join(copy_of(include.file)).to_string_lossy(),
            )
        }));

        let text_of = |index: usize| {
            source.files[index].with(edits.iter().filter(|edit| edit.file() == index))
        };
        for index in 1..source.files.len() {
            create_private_dir(&folder).map_err(|cause| cannot_write(&folder, &cause))?;
            write(&folder.join(copy_of(index)), &text_of(index))?;
        }
        Ok(Imported {
            backup: write(&file, &text_of(0))?,
            file,
            kept: self.keys.read.iter().cloned().collect(),
            ignored: self.keys.ignored.iter().cloned().collect(),
        })
    }
}

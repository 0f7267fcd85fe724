//! The config file: JSON5, in OpenClaw's shape.

mod agents;
mod keys;
mod models;
mod plugins;
mod source;
mod tools;

use std::fmt::Display;
use std::fs::File;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::agents::{Agent, Thinking};
pub(crate) use self::keys::is_near_miss;
pub(crate) use self::models::{Api, ModelRow, ProviderSection};
use self::source::Source;
pub(crate) use self::tools::Unjailed;
use crate::home::expand_tilde;
use crate::limits::Limits;
use crate::{Error, ErrorCode, Home, Result, text};

/// A hundred times a large real config.
const MAX_FILE_BYTES: usize = 4 << 20;

/// A checked config. The default has no file, and only the built-in providers.
#[derive(Clone, Default)]
pub struct Config {
    pub(crate) sections: Sections,
    source: Source,
    file: Option<PathBuf>,
    warnings: Vec<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(crate) struct Sections {
    pub models: models::ModelsSection,
    pub agents: agents::AgentsSection,
    pub tools: tools::ToolsSection,
    pub plugins: plugins::PluginsSection,
    pub programs: tools::ProgramsSection,
    pub limits: Limits,
}

impl Config {
    /// Reads the config in `home`, if there is one.
    pub fn load_from(home: &Home) -> Result<Self> {
        let file = home.config_file();
        if file.symlink_metadata().is_ok() {
            return Self::load(file);
        }
        Ok(Self { source: Source::new(file.display(), ""), ..Self::default() })
    }

    /// Reads a config file. Relative paths in it start from its folder.
    pub fn load(file: impl AsRef<Path>) -> Result<Self> {
        let file = file.as_ref();
        let unreadable = |cause: &dyn Display| {
            let message = format!("cannot read the config {}: {cause}", file.display());
            Error::new(ErrorCode::InvalidConfig, message)
        };
        let bytes = File::open(file)
            .and_then(|opened| text::read_at_most(opened, MAX_FILE_BYTES))
            .map_err(|cause| unreadable(&cause))?
            .ok_or_else(|| unreadable(&format_args!("it is over {} MiB", MAX_FILE_BYTES >> 20)))?;
        let config = Self::from_source(Source::new(file.display(), &text::decode(&bytes)))?;
        let file = std::path::absolute(file).map_err(|cause| unreadable(&cause))?;
        Ok(Self { file: Some(file), ..config })
    }

    /// Reads a config from JSON5 text.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_source(Source::new("the config", text))
    }

    /// What the config holds that Headstall ignores.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn from_source(source: Source) -> Result<Self> {
        let value = source.parse()?;
        let warnings = keys::check(&value, &source)?;
        let sections = source.deserialize(value)?;
        let config = Self { sections, source, file: None, warnings };
        config.check_agent_ids()?;
        Ok(config)
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The config's file, or a phrase that stands for it in a message.
    pub(crate) fn name(&self) -> &str {
        self.source.name()
    }

    /// An error about the value at `path`, with its file and line.
    pub(crate) fn error_at(&self, path: &[impl AsRef<str>], message: impl Display) -> Error {
        self.source.error_at(path, message)
    }

    /// Makes a path from the config usable from any folder.
    pub(crate) fn resolve_path(&self, path: &str) -> PathBuf {
        let folder = self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        folder.join(expand_tilde(Path::new(path.trim())))
    }

    /// Like [`Self::resolve_path`], but a bare name is left for the caller to search for.
    pub(crate) fn resolve_program(&self, command: &str) -> PathBuf {
        if command.contains('/') { self.resolve_path(command) } else { command.trim().into() }
    }
}

/// Replaces each `${NAME}` with that environment variable, or names the first that is not set.
pub(crate) fn expand_variables(text: &str) -> Result<String, &str> {
    let mut expanded = String::new();
    let mut rest = text.trim();
    while let Some((before, after)) = rest.split_once("${")
        && let Some((name, after)) = after.split_once('}')
    {
        let value = std::env::var(name.trim()).ok().filter(|value| !value.trim().is_empty());
        expanded.extend([before, value.ok_or(name.trim())?.trim()]);
        rest = after;
    }
    Ok(expanded + rest)
}

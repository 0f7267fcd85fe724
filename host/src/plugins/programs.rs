//! The programs that a harness needs on the machine.

use std::path::PathBuf;

use serde::Deserialize;

use super::Plugin;
use crate::config::DEFAULT_RUNTIME;
use crate::{Config, Error, ErrorCode, Result, text};

/// A manifest's `[programs.NAME]`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProgramSettings {
    /// The oldest release that the harness works with.
    pub min_version: Option<semver::Version>,
    /// A command for the user to run. The host never runs it.
    install: Option<String>,
}

impl ProgramSettings {
    pub fn how_to_install(&self) -> String {
        match &self.install {
            Some(command) => {
                format!("install it with `{}`", text::one_line(&text::clip_message(command)))
            }
            None => "install it".into(),
        }
    }
}

impl Plugin {
    pub fn require_programs(&self, config: &Config) -> Result<()> {
        self.manifest().programs.iter().try_for_each(|(name, settings)| {
            find_program(config, name).map(drop).map_err(|cause| {
                let message = format!(
                    "runtime `{}` needs `{name}`, and {cause}; {} (or set programs.{name}.command), \
                     or choose `{DEFAULT_RUNTIME}` with `--runtime {DEFAULT_RUNTIME}` or \
                     agentRuntime.id",
                    self.id(),
                    settings.how_to_install()
                );
                Error::new(ErrorCode::RuntimeUnavailable, message)
            })
        })
    }
}

pub fn find_program(config: &Config, name: &str) -> Result<PathBuf, String> {
    let command = config.program(name);
    which::which(&command).map_err(|_| match command.is_absolute() {
        true => format!("{} is not a program", command.display()),
        false => format!("{} is not on PATH", command.display()),
    })
}

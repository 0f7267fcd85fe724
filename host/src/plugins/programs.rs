//! The programs that a harness needs on the machine.

use std::path::{Component, PathBuf};

use serde::Deserialize;
use url::Url;

use super::{Origin, Plugin};
use crate::config::DEFAULT_RUNTIME;
use crate::{Config, Error, ErrorCode, Result, text};

/// A manifest's `[programs.NAME]`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProgramSettings {
    /// The oldest release that the harness works with.
    pub min_version: Option<semver::Version>,
    /// A command for the user to run. The host never runs it.
    pub(super) install: Option<String>,
    /// What it keeps beside its `bin` folder, each named after the program.
    #[serde(default)]
    pub install_parts: Vec<String>,
    /// Paths in its home that it would take orders from. They are removed before each turn.
    #[serde(default)]
    pub disposable: Vec<PathBuf>,
    /// A line that has one of these near its start is left out of the trajectory.
    #[serde(default)]
    pub untraced: Vec<String>,
    pub login: Option<LoginSettings>,
}

/// How a program signs in to a subscription.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoginSettings {
    pub provider: String,
    pub arguments: Vec<String>,
    /// Where it then keeps the login, from its home.
    pub file: PathBuf,
    /// Where the proxy sends its model requests.
    pub(super) base_url: String,
    /// Those that it may reach itself, to renew the login.
    pub hosts: Vec<String>,
}

impl LoginSettings {
    pub fn url_of(&self, route: &str) -> Result<Url> {
        Url::parse(&format!("{}{route}", self.base_url)).map_err(super::invalid)
    }
}

impl ProgramSettings {
    pub fn check(&self, name: &str) -> Result<(), String> {
        let is_own = |part: &String| part.starts_with(name) && !part.contains('/');
        if !self.install_parts.iter().all(is_own) {
            return Err(format!(
                "each of `install_parts` must be a name that starts with `{name}`"
            ));
        }
        let mut steps = self.login.iter().flat_map(|login| login.file.components());
        match steps.all(|step| matches!(step, Component::Normal(_))) {
            true => Ok(()),
            false => Err("a login's `file` must be inside the program's home".into()),
        }
    }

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
    /// For what rests on the plugin's word, `because` the host cannot hold it to that.
    pub fn require_trust(&self, because: &str) -> Result<()> {
        if self.origin == Origin::Bundled {
            return Ok(());
        }
        let digest = self.digest();
        if self.entry.accept_digest.as_deref().is_some_and(|own| own.trim() == digest) {
            return Ok(());
        }
        let id = self.id();
        let message = format!(
            "{because}, so `{id}` must be trusted; if it is, set plugins.entries.{id}.acceptDigest \
             to \"{digest}\""
        );
        Err(Error::new(ErrorCode::RuntimeUnavailable, message))
    }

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

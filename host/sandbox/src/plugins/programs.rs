//! The programs that a harness needs on the machine.

use std::collections::BTreeMap;
use std::path::{Component, PathBuf};
use std::sync::LazyLock;

use headstall_config::{Config, DEFAULT_RUNTIME, is_variable_name};
use headstall_types::{Error, ErrorCode, Result, text};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{Origin, Plugin};

/// A manifest's `[programs.NAME]`.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProgramSettings {
    /// The harness can run without it.
    #[serde(default)]
    pub optional: bool,
    /// The oldest release that the harness works with.
    pub min_version: Option<semver::Version>,
    /// A command for the user to run. The host never runs it.
    pub(super) install: Option<String>,
    /// What the program keeps beside its `bin` folder. Each name must start with the program's
    /// name.
    #[serde(default)]
    pub install_parts: Vec<String>,
    /// Paths in the program's home that it would read instructions from. They are removed before
    /// each turn.
    #[serde(default)]
    pub disposable: Vec<PathBuf>,
    /// A line that has one of these near its start is left out of the trajectory.
    #[serde(default)]
    pub untraced: Vec<String>,
    pub login: Option<LoginSettings>,
    pub own_home: Option<OwnHome>,
    /// The section of the plugin's settings that may name a server to use in its place.
    pub remote_settings: Option<String>,
}

/// Where a program keeps what the user does with it outside Headstall.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnHome {
    /// Relative to the user's home.
    pub folder: PathBuf,
    /// The environment variable that overrides `folder`, both for Headstall and for the program.
    pub variable: String,
    /// The dotted path of the plugin's setting that must be `true`.
    pub enabled_by: String,
}

/// How a program signs in to a subscription.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoginSettings {
    pub provider: String,
    pub arguments: Vec<String>,
    /// Where the program saves the login, relative to its home.
    pub file: PathBuf,
    /// Where the proxy sends its model requests.
    pub base_url: String,
    /// The hosts that the program may reach directly, to renew the login.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// If this is set, the host keeps the login, and the program never sees it.
    pub tokens: Option<TokenSettings>,
}

/// How to renew a login by OAuth. Locations in the login's file are JSON pointers.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenSettings {
    pub token_url: String,
    pub client_id: String,
    pub access_token: String,
    pub refresh_token: String,
    pub id_token: Option<String>,
    /// Where to write the time of each renewal.
    pub renewed_at: Option<String>,
    /// More headers for model requests, each with a pointer to its value.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

impl ProgramSettings {
    pub fn check(&self, name: &str) -> Result<(), String> {
        let is_own = |part: &String| part.starts_with(name) && !part.contains('/');
        if !self.install_parts.iter().all(is_own) {
            return Err(format!(
                "each of `install_parts` must be a name that starts with `{name}`"
            ));
        }
        let is_inside = |path: &PathBuf| {
            path.file_name().is_some()
                && path.components().all(|step| matches!(step, Component::Normal(_)))
        };
        if self.login.as_ref().is_some_and(|login| !is_inside(&login.file)) {
            return Err("a login's `file` must be inside the program's home".into());
        }
        let mut tokens = self.login.iter().flat_map(|login| &login.tokens);
        if !tokens.all(|own| Url::parse(&own.token_url).is_ok_and(|url| url.scheme() == "https")) {
            return Err("a login's `token_url` must be an https:// address".into());
        }
        match &self.own_home {
            Some(home) if !is_inside(&home.folder) || !is_variable_name(&home.variable) => Err(
                "`own_home` needs a `folder` inside the user's home, and a `variable` in capitals"
                    .into(),
            ),
            _ => Ok(()),
        }
    }

    pub fn how_to_install(&self) -> String {
        match &self.install {
            Some(command) => {
                format!("install it with `{}`", text::clip_line(command))
            }
            None => "install it".into(),
        }
    }
}

impl Plugin {
    /// Fails unless the plugin is bundled or the operator has accepted its digest. This is for
    /// promises that the host cannot enforce, and `because` says which.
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

    /// The settings of a program that the manifest or the operator lets the plugin run.
    pub fn program(&self, name: &str) -> Option<&ProgramSettings> {
        static PLAIN: LazyLock<ProgramSettings> = LazyLock::new(ProgramSettings::default);
        let operators = || self.entry.programs.contains_key(name).then(|| &*PLAIN);
        self.manifest().programs.get(name).or_else(operators)
    }

    pub fn has_programs(&self) -> bool {
        !(self.manifest().programs.is_empty() && self.entry.programs.is_empty())
    }

    pub fn require_programs(&self, config: &Config) -> Result<()> {
        let mut needed =
            self.manifest().programs.iter().filter(|(name, settings)| {
                !settings.optional && self.remote_tenant(name).is_none()
            });
        needed.try_for_each(|(name, settings)| self.locate(config, name, settings).map(drop))
    }

    pub fn locate(
        &self,
        config: &Config,
        name: &str,
        settings: &ProgramSettings,
    ) -> Result<PathBuf> {
        find_program(config, name).map_err(|cause| {
            let message = format!(
                "runtime `{}` needs `{name}`, and {cause}; {} (or set programs.{name}.command), \
                 or choose `{DEFAULT_RUNTIME}` with `--runtime {DEFAULT_RUNTIME}` or \
                 agentRuntime.id",
                self.id(),
                settings.how_to_install()
            );
            Error::new(ErrorCode::RuntimeUnavailable, message)
        })
    }

    /// The variable and the folder that hold the user's own data for a program, if the user has
    /// allowed access.
    pub fn own_home(&self, name: &str) -> Result<(String, PathBuf)> {
        let (id, denial) = (self.id(), |why| Error::new(ErrorCode::Denied, why));
        let OwnHome { folder, variable, enabled_by } = self
            .program(name)
            .and_then(|settings| settings.own_home.as_ref())
            .ok_or_else(|| {
                denial(format!(
                    "plugin `{id}` has no [programs.{name}.own_home] in its plugin.toml"
                ))
            })?;
        let settings = Value::from(self.entry.config.clone());
        if enabled_by.split('.').fold(&settings, |section, key| &section[key]) != true {
            return Err(denial(format!(
                "this would let `{name}` read and change your own ~/{}; to allow that, set \
                 plugins.entries.{id}.config.{enabled_by} to true",
                folder.display()
            )));
        }
        self.require_trust("it would get a folder of yours")?;
        let chosen = std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let folder = chosen.unwrap_or_else(|| dirs::home_dir().unwrap_or_default().join(folder));
        let found = folder.canonicalize().map_err(|cause| {
            Error::invalid_input(format!(
                "cannot open {}: {cause}; if `{name}` keeps its files elsewhere, set {variable}",
                folder.display()
            ))
        })?;
        Ok((variable.clone(), found))
    }
}

pub fn find_program(config: &Config, name: &str) -> Result<PathBuf, String> {
    let command = config.program(name);
    which::which(&command).map_err(|_| match command.is_absolute() {
        true => format!("{} is not a program", command.display()),
        false => format!("{} is not on PATH", command.display()),
    })
}

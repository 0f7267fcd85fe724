//! Subscriptions: a program's own sign-in, kept for each agent.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use headstall_config::home::create_private_dir;
use headstall_config::{Home, provider_id};
use headstall_models::{LoginRoute, Model};
use headstall_net::Clients;
use headstall_sandbox::plugins::{LoginSettings, Plugin, find_program};
use headstall_types::{Error, ErrorCode, Result, TenantId, text};
use url::Url;

use super::tokens::TokenStore;
use crate::services::Services;

/// What a sign-in needs of the user's environment to find its interpreter, a browser and the web.
const SIGN_IN_VARIABLES: [&str; 9] = [
    "PATH",
    "TERM",
    "BROWSER",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "DBUS_SESSION_BUS_ADDRESS",
    "HTTPS_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
];

#[derive(Clone, PartialEq)]
pub struct Credentials {
    pub settings: LoginSettings,
    /// The login's file, as a canonical path.
    pub file: PathBuf,
    /// Detects a new sign-in: a jail that has the earlier file mounted would never see the new one.
    inode: u64,
    /// This and `token_url` come from the manifest, redirected by any `origins` of the operator's.
    base_url: Url,
    token_url: Option<Url>,
}

impl Credentials {
    pub(super) fn find(
        home: &Home,
        tenant: &TenantId,
        agent: &str,
        plugin: &Plugin,
        provider: &str,
    ) -> Option<Self> {
        let settings = plugin.manifest().login(provider)?.1.clone();
        let file = home.login(tenant, [agent, plugin.id(), provider]).canonicalize().ok()?;
        let moved = |url: &str| Some(plugin.identity().web.moved(url.parse().ok()?));
        let base_url = moved(&settings.base_url)?;
        let token_url = settings.tokens.as_ref().and_then(|tokens| moved(&tokens.token_url));
        Some(Self { settings, inode: file.metadata().ok()?.ino(), file, base_url, token_url })
    }

    /// Returns `model` with this login's credentials. The token is renewed first if it is about to
    /// expire, or is the `refused` one. Run this to completion, or the new tokens could be lost.
    pub async fn authorize(
        &self,
        model: &Model,
        http: &Clients,
        refused: Option<&str>,
    ) -> Result<Model> {
        let Some((settings, token_url)) =
            self.settings.tokens.as_ref().zip(self.token_url.as_ref())
        else {
            return Ok(model.on_login(&self.base_url, Default::default(), LoginRoute::Program));
        };
        let store =
            TokenStore { provider: &self.settings.provider, file: &self.file, settings, token_url };
        let tokens = store.fresh(http, refused).await?;
        let headers = store.headers(&tokens)?;
        Ok(model.on_login(
            &self.base_url,
            headers,
            LoginRoute::Host { access_token: tokens.access_token },
        ))
    }
}

/// One agent's login to one provider.
pub struct Login {
    services: Arc<Services>,
    plugin: Arc<Plugin>,
    program: String,
    settings: LoginSettings,
    file: PathBuf,
}

impl Login {
    pub(crate) fn find(
        services: &Arc<Services>,
        tenant: &TenantId,
        provider: &str,
        agent: Option<&str>,
    ) -> Result<Self> {
        if services.config.is_confined() {
            return Err(Error::new(
                ErrorCode::Denied,
                "a gateway's tenant cannot sign in; give it a key of its own",
            ));
        }
        let (agent, provider) = (&services.config.agent(agent)?.id, provider_id(provider));
        let of = |plugin: &Arc<Plugin>| {
            let (program, settings) = plugin.manifest().login(&provider)?;
            Some(Self {
                services: services.clone(),
                plugin: plugin.clone(),
                program: program.into(),
                settings: settings.clone(),
                file: services.home.login(tenant, [agent, plugin.id(), &provider]),
            })
        };
        services.plugins.enabled().find_map(of).ok_or_else(|| {
            let programs =
                services.plugins.enabled().flat_map(|one| one.manifest().programs.values());
            let known = programs.filter_map(|program| Some(&program.login.as_ref()?.provider));
            Error::invalid_input(format!(
                "no runtime signs in to `{provider}`; those with a sign-in are: {}",
                text::list(known)
            ))
        })
    }

    /// Runs the program's own sign-in on this terminal, outside the jail, with `more` arguments.
    pub async fn sign_in(&self, more: &[OsString]) -> Result<()> {
        let Self { services, plugin, program, settings, .. } = self;
        plugin.require_programs(&services.config)?;
        plugin.require_trust("a sign-in runs outside the jail")?;
        let command = find_program(&services.config, program).map_err(Error::internal)?;
        let scratch = self.folder().and_then(tempfile::tempdir_in).map_err(unsaved)?;
        let variables = SIGN_IN_VARIABLES.map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = tokio::process::Command::new(command);
        command.args(&settings.arguments).args(more).current_dir(&scratch).kill_on_drop(true);
        command.env_clear().envs(variables.into_iter().flatten()).env("HOME", scratch.path());
        let (status, made) =
            (command.status().await.map_err(Error::internal)?, scratch.path().join(&settings.file));
        if !status.success() || !made.is_file() {
            let message = format!("`{program}` did not sign in ({status}), so nothing has changed");
            return Err(Error::new(ErrorCode::AuthFailed, message));
        }
        fs::rename(made, &self.file).map_err(unsaved)
    }

    /// Where the program keeps the login that the user made with it directly, if there is one.
    pub fn users_own(&self) -> Option<PathBuf> {
        Some(dirs::home_dir()?.join(&self.settings.file)).filter(|file| file.is_file())
    }

    /// Uses the login in `file`, and renews it in place. Renewing invalidates the old tokens, so
    /// with a copy either it or the original would go stale.
    pub fn reuse(&self, file: &Path) -> Result<()> {
        self.plugin.require_trust("it would get a file of yours")?;
        let file =
            std::path::absolute(file).ok().filter(|file| file.is_file()).ok_or_else(|| {
                Error::invalid_input(format!("there is no login in {}", file.display()))
            })?;
        self.sign_out()?;
        self.folder().and_then(|_| symlink(file, &self.file)).map_err(unsaved)
    }

    /// Forgets the login, and returns whether there was one. A reused login's file is left in
    /// place.
    pub fn sign_out(&self) -> Result<bool> {
        match fs::remove_file(&self.file) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(unsaved),
        }
    }

    fn folder(&self) -> io::Result<&Path> {
        let folder = self.file.parent().ok_or(ErrorKind::NotFound)?;
        create_private_dir(folder).map(|()| folder)
    }
}

fn unsaved(cause: io::Error) -> Error {
    Error::new(ErrorCode::StorageFailed, format!("cannot change the login: {cause}"))
}

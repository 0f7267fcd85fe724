//! Whether a key or a login pays for a turn.

use std::sync::Arc;

use headstall_config::{Auth, Config, Home};
use headstall_models::Model;
use headstall_sandbox::plugins::{Plugin, Registry};
use headstall_types::{Error, ErrorCode, Result, TenantId};

use super::Credentials;

pub enum Payer {
    /// The provider's key, if it takes one.
    Key,
    Login(Box<Credentials>),
    /// The model is the harness's own.
    Harness,
}

impl Payer {
    /// The login, if the program needs its file. A login whose tokens the host can renew is not
    /// lent.
    pub fn lent_login(&self) -> Option<&Credentials> {
        match self {
            Self::Login(login) if login.settings.tokens.is_none() => Some(login),
            _ => None,
        }
    }
}

/// Knows the keys and the logins that a tenant can pay with.
pub struct Payers {
    config: Arc<Config>,
    plugins: Arc<Registry>,
    home: Home,
}

impl Payers {
    pub fn new(config: Arc<Config>, plugins: Arc<Registry>, home: Home) -> Self {
        Self { config, plugins, home }
    }

    /// Fails if nothing can pay for `model` on `harness`.
    pub fn choose(
        &self,
        tenant: &TenantId,
        agent: &str,
        harness: &Plugin,
        model: &Model,
    ) -> Result<Payer> {
        if model.provider.owner.is_some() {
            return Ok(Payer::Harness);
        }
        let provider = &model.provider.id;
        let signed_in =
            |plugin: &Plugin| Credentials::find(&self.home, tenant, agent, plugin, provider);
        if self.config.is_confined() {
            return model.endpoint().map(|_| Payer::Key);
        }
        let auth = self.config.provider(provider).and_then(|(_, section)| section.auth);
        let lacks_key = model.endpoint().is_err_and(|error| *error.code() == ErrorCode::MissingKey);
        // Any runtime can use a login whose tokens the host holds.
        let is_shared = |plugin: &&Plugin| {
            plugin.manifest().login(provider).is_some_and(|(_, login)| login.tokens.is_some())
        };
        let shared = || self.plugins.enabled().map(|plugin| &**plugin).filter(is_shared);
        let login = match auth {
            Some(Auth::Oauth) => signed_in(harness).or_else(|| shared().find_map(signed_in)),
            // Another runtime uses the shared login only if it has no key, as a key reaches more
            // models.
            None => {
                signed_in(harness).or_else(|| shared().filter(|_| lacks_key).find_map(signed_in))
            }
            Some(Auth::ApiKey | Auth::Token | Auth::AwsSdk) => None,
        };
        let could_sign_in =
            || harness.manifest().login(provider).is_some() || shared().next().is_some();
        match (login, auth) {
            (Some(login), _) => Ok(Payer::Login(Box::new(login))),
            (None, Some(Auth::Oauth)) if could_sign_in() => Err(Error::new(
                ErrorCode::MissingKey,
                format!(
                    "models.providers.{provider}.auth is \"oauth\", and agent `{agent}` has no \
                     login; run `headstall login {provider} --agent {agent}`"
                ),
            )),
            (None, _) => model.endpoint().map(|_| Payer::Key).map_err(|error| {
                let other = self.plugins.enabled().find(|plugin| signed_in(plugin).is_some());
                let hint = match other {
                    _ if !lacks_key => return error,
                    Some(_) if auth.is_some() => {
                        format!("to use the login instead, remove models.providers.{provider}.auth")
                    }
                    Some(other) => format!(
                        "runtime `{}` cannot use the login, which is for `{}`",
                        harness.id(),
                        other.id()
                    ),
                    None if could_sign_in() => {
                        format!("to use a subscription instead, run `headstall login {provider}`")
                    }
                    None => return error,
                };
                error.map_message(|message| format!("{message}; {hint}"))
            }),
        }
    }
}

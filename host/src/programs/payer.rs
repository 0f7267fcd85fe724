//! Whether a key or a login pays for a turn.

use super::Credentials;
use crate::config::Auth;
use crate::models::Model;
use crate::plugins::Plugin;
use crate::services::Services;
use crate::{Error, ErrorCode, Result, TenantId};

pub enum Payer {
    /// The provider's key, if it takes one.
    Key,
    Login(Credentials),
    /// The model is the harness's own.
    Harness,
}

impl Payer {
    pub fn login(&self) -> Option<&Credentials> {
        if let Self::Login(login) = self { Some(login) } else { None }
    }
}

impl Services {
    /// Fails if nothing can pay for `model` on `harness`.
    pub fn payer(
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
        let signed_in = |plugin| Credentials::find(&self.home, tenant, agent, plugin, provider);
        if self.config.is_hosted() {
            return model.endpoint().map(|_| Payer::Key);
        }
        let auth = self.config.provider(provider).and_then(|(_, section)| section.auth);
        match (auth, signed_in(harness)) {
            (Some(Auth::Oauth) | None, Some(login)) => return Ok(Payer::Login(login)),
            (Some(Auth::Oauth), None) if harness.manifest().login(provider).is_some() => {
                let message = format!(
                    "models.providers.{provider}.auth is \"oauth\", and agent `{agent}` has no \
                     login; run `headstall login {provider} --agent {agent}`"
                );
                return Err(Error::new(ErrorCode::MissingKey, message));
            }
            _ => {}
        }
        model.endpoint().map(|_| Payer::Key).map_err(|error| {
            let other = self.plugins.enabled().find(|plugin| signed_in(plugin).is_some());
            let hint = match other {
                _ if *error.code() != ErrorCode::MissingKey => return error,
                Some(other) if other.id() != harness.id() => {
                    format!(
                        "runtime `{}` cannot use the login, which is for `{}`",
                        harness.id(),
                        other.id()
                    )
                }
                None if harness.manifest().login(provider).is_some() => {
                    format!("to use a subscription instead, run `headstall login {provider}`")
                }
                _ => return error,
            };
            error.map_message(|message| format!("{message}; {hint}"))
        })
    }
}

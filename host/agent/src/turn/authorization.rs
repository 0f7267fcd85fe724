//! Gives a request the credentials of the subscription that pays for it, if one does.

use std::sync::Arc;

use headstall_config::Agent;
use headstall_models::{LoginRoute, Model};
use headstall_net::Clients;
use headstall_sandbox::plugins::Plugin;
use headstall_types::{Error, ErrorCode, Result, TenantId};

use super::setup::TurnSetup;
use crate::programs::{Payer, Payers};

pub struct Authorizer {
    /// Pays for the turn's own model, whose provider is `provider`.
    pub payer: Payer,
    provider: String,
    payers: Arc<Payers>,
    http: Arc<Clients>,
    tenant: TenantId,
    agent: Arc<Agent>,
    harness: Arc<Plugin>,
}

impl Authorizer {
    pub fn new(setup: &TurnSetup, payer: Payer) -> Self {
        Self {
            provider: setup.models[0].provider.id.clone(),
            payers: setup.services.payers.clone(),
            http: setup.services.client.http.clone(),
            tenant: setup.access.key.tenant.clone(),
            agent: setup.agent.clone(),
            harness: setup.harness.clone(),
            payer,
        }
    }

    /// Returns `model` with the credentials to use for a request.
    pub async fn authorize(&self, model: &Model) -> Result<Model> {
        self.on_any_login(model, None).await
    }

    /// Returns `model` with a renewed token, if `error` says that the provider refused its token.
    pub async fn reauthorize(&self, model: &Model, error: Option<&Error>) -> Result<Option<Model>> {
        match (model.login(), error.map(Error::code)) {
            (Some(LoginRoute::Host { access_token }), Some(ErrorCode::AuthFailed)) => {
                self.on_any_login(model, Some(access_token)).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn on_any_login(&self, model: &Model, refused: Option<&str>) -> Result<Model> {
        let of_a_fallback;
        let payer = if model.provider.id == self.provider {
            &self.payer
        } else {
            of_a_fallback =
                self.payers.choose(&self.tenant, &self.agent.id, &self.harness, model)?;
            &of_a_fallback
        };
        match payer {
            Payer::Login(login) => Box::pin(login.authorize(model, &self.http, refused)).await,
            Payer::Key | Payer::Harness => Ok(model.clone()),
        }
    }
}

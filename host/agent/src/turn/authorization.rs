//! Gives a request the credentials of the subscription that pays for it, if one does.

use headstall_models::{LoginRoute, Model};
use headstall_types::{Error, ErrorCode, Result};

use super::live::Turn;
use crate::programs::Payer;

impl Turn {
    /// `model`, as it must be asked.
    pub(super) async fn authorize(&self, model: &Model) -> Result<Model> {
        self.on_any_login(model, None).await
    }

    /// `model` with a new token, if `error` is the provider's refusal of the one that it has.
    pub(super) async fn reauthorize(
        &self,
        model: &Model,
        error: Option<&Error>,
    ) -> Result<Option<Model>> {
        match (model.login(), error.map(Error::code)) {
            (Some(LoginRoute::Host { access_token }), Some(ErrorCode::AuthFailed)) => {
                self.on_any_login(model, Some(access_token)).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn on_any_login(&self, model: &Model, refused: Option<&str>) -> Result<Model> {
        let services = &self.queue.services;
        let of_a_fallback;
        let payer = if model.provider.id == self.models[0].provider.id {
            &self.backend.payer
        } else {
            let agent = &self.tool_rules.agent.id;
            of_a_fallback = services.payer(&self.queue.key.tenant, agent, &self.harness, model)?;
            &of_a_fallback
        };
        match payer {
            Payer::Login(login) => {
                Box::pin(login.authorize(model, &services.client.http, refused)).await
            }
            Payer::Key | Payer::Harness => Ok(model.clone()),
        }
    }
}

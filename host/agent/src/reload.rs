//! Finds out whether a gateway could serve with a new config, before it takes the place of the old.

use std::collections::BTreeMap;
use std::sync::Arc;

use headstall_config::{Agent, Config, Unresolved};
use headstall_types::{Error, ErrorCode, Result, TenantId, text};

use crate::selection::SelectionRequest;
use crate::services::Services;
use crate::{Host, prompt};

/// What would fail turns, by the agent or plugin that it concerns and by its code.
type Faults = BTreeMap<(String, String), String>;

#[doc(hidden)]
impl Host {
    /// Fails if tenants' turns would fail under `config` in a way that they do not now. A fault that
    /// both have may be meant, as when each tenant brings its own key.
    pub async fn check_for_tenants(&self, config: &Config) -> Result<()> {
        let is_empty =
            |config: &Config| config.source.value().as_object().is_none_or(|all| all.is_empty());
        let refuse = |why| Err(Error::new(ErrorCode::InvalidConfig, why));
        if is_empty(config) && !is_empty(&self.config()) {
            return refuse(format!(
                "{} is empty or gone; to run without it, restart",
                config.name()
            ));
        }
        let known = self.faults_under(self.config()).await.unwrap_or_default();
        let mut faults = self.faults_under(config.clone().into()).await?.into_iter();
        faults.find(|(kind, _)| !known.contains_key(kind)).map_or(Ok(()), |(_, why)| refuse(why))
    }

    async fn faults_under(&self, config: Arc<Config>) -> Result<Faults> {
        let services =
            self.loader.make(self.loader.shared_setup(config, true).await?, None).await?;
        let mut faults = Faults::new();
        let mut add = |subject: String, error: Error| {
            faults
                .insert((subject.clone(), error.code().to_string()), format!("{subject}: {error}"));
        };
        for agent in services.config.agents() {
            if let Err(error) = check_agent(&services, agent).await {
                add(format!("agent `{}`", agent.id), error);
            }
        }
        for plugin in services.plugins.enabled() {
            let fault = plugin.check(Vec::new()).await.map(|findings| {
                let wrong = findings.into_iter().find(|finding| finding.is_error)?;
                Some(Error::new(ErrorCode::InvalidConfig, text::clip_line(&wrong.message)))
            });
            if let Ok(Some(error)) | Err(error) = fault {
                add(format!("plugin `{}`", plugin.id()), error);
            }
        }
        Ok(faults)
    }
}

async fn check_agent(services: &Services, agent: &Agent) -> Result<()> {
    let wanted = SelectionRequest { agent: Some(&agent.id), ..SelectionRequest::default() };
    let selection = services.selector().select(wanted).await?;
    let model = &selection.models[0];
    selection.harness.require_programs(&services.config)?;
    prompt::shared_folder(&services.config, agent)?;
    if model.provider.lists_only_others(model.name()) {
        let message = format!(
            "{} is not among its provider's models; if the name is right, add it to \
             models.providers.{}.models",
            model.id, model.provider.id
        );
        return Err(Error::new(ErrorCode::ModelNotFound, message));
    }
    match services.payers.choose(&TenantId::local(), &agent.id, &selection.harness, model) {
        // The usual advice is for a tenant.
        Err(error) if *error.code() == ErrorCode::MissingKey => Err(error.map_message(|why| {
            let cause = why.split(';').next().unwrap_or_default();
            let section = services.config.provider(&model.provider.id);
            let key = section.and_then(|(_, section)| section.api_key.as_ref());
            match key.map(|key| services.config.reveal(key)) {
                // A running process cannot be given a variable.
                Some(Err(Unresolved::Unset(name))) => format!(
                    "{cause}, since {name} is not set; run `headstall secret set {name}`, and send SIGHUP"
                ),
                _ => format!("{cause}; set {}", model.provider.key_setting()),
            }
        })),
        payer => payer.map(drop),
    }
}

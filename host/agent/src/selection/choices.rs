//! The models and thinking levels that a user can choose from.

use headstall_config::Agent;
use headstall_types::thinking::Thinking;
use schemars::JsonSchema;
use serde::Serialize;

use super::Selector;
use super::refs::Reference;

/// An agent, with the models that its config names and a message may choose.
#[derive(Serialize, JsonSchema)]
#[doc(hidden)]
pub struct AgentChoices {
    pub id: String,
    /// The model of a message that names none.
    pub model: Option<String>,
    pub models: Vec<ModelChoice>,
}

#[derive(Serialize, JsonSchema)]
pub struct ModelChoice {
    pub id: String,
    /// The thinking levels that it has, the lowest first.
    thinking: Vec<Thinking>,
}

impl Selector<'_> {
    pub fn choices(&self, agent: &Agent) -> AgentChoices {
        let configured = agent.primary_model().into_iter().chain(agent.fallback_models());
        let configured = configured.map(|named| self.resolve(agent, &Reference::configured(named)));
        let configured = Vec::from_iter(configured.map(|choice| Some(choice.ok()?.reference)));
        let known = self.known_models(agent).into_iter().map(|(id, _)| id);
        let mut models = Vec::<ModelChoice>::new();
        for id in configured.iter().flatten().cloned().chain(known) {
            if let Ok(choice) = self.resolve_chosen(agent, &id)
                && models.iter().all(|other| other.id != choice.reference)
            {
                let thinking = choice.model.levels().collect();
                models.push(ModelChoice { id: choice.reference, thinking });
            }
        }
        let model = agent.primary_model().and(configured.into_iter().next().flatten());
        AgentChoices { id: agent.id.clone(), model, models }
    }
}

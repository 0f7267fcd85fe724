//! Lets a harness's command bind the session to that harness, with a history of its own.

use std::sync::Arc;

use headstall_config::Agent;
use headstall_sandbox::Pending;
use headstall_sandbox::contract::imports::turn as wit;
use headstall_sandbox::plugins::Plugin;
use headstall_store::SessionSummary;
use headstall_types::ids::SessionKey;
use headstall_types::{Error, Message, Result};

use super::setup::TurnSetup;
use super::tasks::Tasks;
use super::tool_calls::ToolCalls;
use crate::hooks::Hooks;
use crate::selection::SelectionRequest;
use crate::services::Services;
use crate::session::history::{Draft, Transcript};

pub struct Takeover {
    services: Arc<Services>,
    key: SessionKey,
    agent: Arc<Agent>,
    harness: Arc<Plugin>,
    /// The model that the sender asked for, if any.
    named_model: Option<String>,
    tool_calls: Arc<ToolCalls>,
    transcript: Arc<Transcript>,
    hooks: Hooks,
    tasks: Arc<Tasks>,
}

impl Takeover {
    pub fn new(
        setup: &TurnSetup,
        tool_calls: &Arc<ToolCalls>,
        named_model: Option<String>,
    ) -> Self {
        Self {
            services: setup.services.clone(),
            key: setup.access.key.clone(),
            agent: setup.agent.clone(),
            harness: setup.harness.clone(),
            tool_calls: tool_calls.clone(),
            transcript: setup.transcript.clone(),
            hooks: setup.hooks.clone(),
            tasks: setup.tasks.clone(),
            named_model,
        }
    }

    pub fn start(self: &Arc<Self>, terms: wit::Takeover) -> Result<Pending<()>> {
        self.tasks.ensure_running()?;
        self.tool_calls.count(1)?;
        let wit::Takeover { locked_model, history, extra: _ } = terms;
        let mut drafts = Vec::new();
        for message in history {
            let mut message = Message::try_from(message)?;
            if matches!(message, Message::Tool(_)) || message.calls().next().is_some() {
                return Err(Error::invalid_request(
                    "a takeover's history may hold no call or result",
                ));
            }
            message.edit_text(|text| self.services.redactor.redact(text));
            self.transcript.reserve(message.size())?;
            drafts.push(Draft::reported(message));
        }
        let this = self.clone();
        Ok(self.tasks.spawn(async move {
            for draft in &drafts {
                if let Message::User { content, .. } = &draft.message {
                    this.tasks.unless_stopped(this.hooks.before_agent_run(content)).await?;
                }
            }
            this.transcript.configure(this.session_taken_over(locked_model).await?).await?;
            this.transcript.append_all(drafts).await.map(drop)
        }))
    }

    /// The session as it will be after the takeover. Fails unless its next turn could run.
    async fn session_taken_over(&self, locked_model: Option<String>) -> Result<SessionSummary> {
        let (services, key, agent) = (&self.services, &self.key, &self.agent);
        let stored = services.storage.summary(key).await?;
        let mut session = stored.unwrap_or_else(|| SessionSummary::new(&key.session));
        (session.agent, session.runtime) = (agent.id.clone(), Some(self.harness.id().into()));
        let selector = services.selector();
        session.is_model_locked |= locked_model.is_some();
        // Keep the model that the command named, since the harness may support no other.
        if let Some(model) = locked_model.as_ref().or(self.named_model.as_ref()) {
            session.chosen_model = Some(selector.resolve_chosen(agent, model)?.reference);
        }
        selector
            .require(
                self.harness.id(),
                SelectionRequest { session: Some(&session), ..SelectionRequest::default() },
            )
            .await?;
        Ok(session)
    }
}

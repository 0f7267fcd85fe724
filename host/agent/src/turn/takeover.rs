//! A harness's commands, and its feedback to its backend's makers.

use std::sync::Arc;

use headstall_sandbox::Pending;
use headstall_sandbox::contract::imports::turn::Takeover;
use headstall_sandbox::contract::imports::types::Invocation;
use headstall_store::SessionSummary;
use headstall_types::ids::random_hex;
use headstall_types::{Error, ErrorCode, Message, Result, ToolCall, text};
use serde_json::json;

use super::live::Turn;
use super::plan::Purpose;
use crate::selection::SelectionRequest;
use crate::session::history::Draft;

impl Turn {
    pub(super) async fn control(self: Arc<Self>, invocation: Invocation) -> Result<String> {
        self.run_command(self.harness.control(&self.hooks.access, self.clone(), invocation)).await
    }

    /// The harness hears nothing of it, and can reach no host, unless the user agrees.
    pub(super) async fn send_feedback(self: Arc<Self>, note: String) -> Result<String> {
        let (id, hosts) = (self.harness.id(), self.harness.manifest().feedback_hosts());
        let arguments = json!({ "runtime": id, "to": hosts, "note": note }).to_string();
        let call = ToolCall::new(random_hex(), "send_feedback", arguments);
        let reason = format!(
            "`{id}` would send this session's conversation and logs to {}",
            text::list(hosts)
        );
        let send = async {
            match self.unless_stopped(self.ask_approval(&call, &[reason])).await? {
                Ok(true) => {
                    self.harness.send_feedback(&self.hooks.access, self.clone(), note).await
                }
                Ok(false) => Ok("No feedback was sent.".into()),
                Err(missing) => {
                    Ok(format!("No feedback was sent: that needs approval, and {missing}."))
                }
            }
        };
        self.run_command(send).await
    }

    async fn run_command(
        self: &Arc<Self>,
        work: impl Future<Output = Result<String>>,
    ) -> Result<String> {
        let outcome = self.supervise(work).await;
        self.close(json!({ "type": "command", "error": outcome.as_ref().err() }), String::new())
            .await?;
        outcome.map(|said| text::clip_answer(&said))
    }

    pub(super) fn start_takeover(self: Arc<Self>, terms: Takeover) -> Result<Pending<()>> {
        self.ensure_running()?;
        if self.purpose != Purpose::Control {
            return Err(Error::new(ErrorCode::Denied, "only a command may take a session over"));
        }
        self.budgets.tool_calls.spend(1)?;
        let Takeover { locked_model, history, extra: _ } = terms;
        let mut drafts = Vec::new();
        for message in history {
            let mut message = Message::try_from(message)?;
            if matches!(message, Message::Tool(_)) || message.calls().next().is_some() {
                return Err(Error::invalid_request(
                    "a takeover's history may hold no call or result",
                ));
            }
            message.edit_text(|text| self.queue.services.redactor.redact(text));
            self.budgets.history_bytes.spend(message.size())?;
            drafts.push(Draft::reported(message));
        }
        Ok(self.clone().spawn(async move {
            for draft in &drafts {
                if let Message::User { content, .. } = &draft.message {
                    self.unless_stopped(self.hooks.before_agent_run(content)).await?;
                }
            }
            self.transcript.configure(self.session_taken_over(locked_model).await?).await?;
            self.transcript.append_all(drafts).await.map(drop)
        }))
    }

    /// Fails unless its next turn could run.
    async fn session_taken_over(&self, locked_model: Option<String>) -> Result<SessionSummary> {
        let (services, key, agent) =
            (&self.queue.services, &self.queue.key, &self.tool_rules.agent);
        let stored = services.storage.summary(key).await?;
        let mut session = stored.unwrap_or_else(|| SessionSummary::new(&key.session));
        (session.agent, session.runtime) = (agent.id.clone(), Some(self.harness.id().into()));
        let selector = services.selector();
        session.is_model_locked |= locked_model.is_some();
        // The command's own model stays, since the harness may take no other.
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

//! One heartbeat. It runs in a session of its own, which is then deleted, so that its instructions
//! stay in no history: not the host's, and not a backend's.

use std::sync::Arc;

use headstall_config::Heartbeat;
use headstall_store::{Closing, SessionSummary};
use headstall_types::ids::file_name;
use headstall_types::message::History;
use headstall_types::{
    Content, Entry, Error, ErrorCode, Message, Reply, ReplyPart, Result, SessionId, text,
};
use jiff::Timestamp;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::services::Services;
use crate::session::history::context::HEARTBEAT;
use crate::session::history::{Journal, Trajectory, Transcript};
use crate::{Channel, Event, Outcome, Tenant, TurnRequest, TurnResult, Unattended, prompt};

const CHECKLIST: &str = "HEARTBEAT.md";
/// Enough to tell that the checklist is empty.
const CHECKLIST_BYTES: usize = 16 << 10;
/// Enough that it does not say the same thing twice, and few enough that it stays light.
const RECENT_MESSAGES: usize = 12;
const RECENT_MESSAGE_BYTES: usize = 1_000;

impl Tenant {
    /// Returns the result of its turn, unless there was nothing to do.
    pub(crate) async fn beat(
        &self,
        heartbeat: &Heartbeat,
        interrupt: CancellationToken,
    ) -> Result<Option<TurnResult>> {
        let Heartbeat { agent, prompt, model, session, .. } = heartbeat;
        let services = self.services().await?;
        if prompt.is_none() && self.has_empty_checklist(&services, agent).await? {
            return Ok(None);
        }
        let audience = session.clone().map_or_else(|| agent.parse(), Ok)?;
        let scratch: SessionId = format!("heartbeat-{}", file_name(&[agent])).parse()?;
        match self.discard(&scratch).await {
            Err(error) if *error.code() == ErrorCode::SessionBusy => return Ok(None),
            discarded => discarded?,
        }
        let key = self.key(&audience);
        let like = services
            .storage
            .summary(&key)
            .await?
            .filter(|own| own.agent == *agent && model.is_none());
        let (runtime, chosen) = like.map(|own| (own.runtime, own.chosen_model)).unwrap_or_default();
        let request = TurnRequest {
            text: instructions(prompt.as_deref(), &services.storage.entries(&key).await?),
            session: Some(scratch.clone()),
            agent: Some(agent.clone()),
            model: model.clone().or(chosen),
            is_heartbeat: true,
            runtime,
            interrupt,
            ..TurnRequest::default()
        };
        let result =
            TurnResult { session: audience, ..self.run(request, Arc::new(Unattended)).await };
        if let Err(error) = self.discard(&scratch).await {
            tracing::warn!("the next heartbeat will delete the session of this one: {error}");
        }
        Ok(Some(result))
    }

    /// Whether it is there, and holds nothing but headings and empty items.
    async fn has_empty_checklist(&self, services: &Services, agent: &str) -> Result<bool> {
        let workspace =
            services.workspace(&self.id, services.config.agent(Some(agent))?, None).await?;
        let read = move || prompt::read_start(&workspace, CHECKLIST.as_ref(), CHECKLIST_BYTES);
        let is_blank = |line: &str| line.starts_with('#') || !line.contains(char::is_alphanumeric);
        let found = tokio::task::spawn_blocking(read).await?;
        Ok(found.is_ok_and(|(text, is_cut)| !is_cut && text.lines().map(str::trim).all(is_blank)))
    }

    async fn discard(&self, scratch: &SessionId) -> Result<()> {
        match self.sessions().delete(scratch).await {
            Err(error) if *error.code() == ErrorCode::SessionNotFound => Ok(()),
            deleted => deleted,
        }
    }

    /// Adds what a heartbeat's `result` says to its session, once that is free, and tells its
    /// followers. Only the wait ends with `patience`.
    pub(crate) async fn notify(
        &self,
        agent: &str,
        result: &TurnResult,
        patience: impl Future,
    ) -> Result<()> {
        let text = match &result.outcome {
            Outcome::Completed { text } if !text.is_empty() => text,
            Outcome::Failed { error } => return Err(error.clone()),
            _ => return Ok(()),
        };
        let services = self.services().await?;
        let (key, limits) = (self.key(&result.session), &services.config.sections.limits);
        let lease = tokio::select! {
            lease = services.wait_for_session(&key, &Unattended) => lease?,
            _ = patience => {
                let message = "the gateway stopped while a notification waited for its session";
                return Err(Error::new(ErrorCode::SessionBusy, message));
            }
        };
        let nobody: Arc<dyn Channel> = Arc::new(Unattended);
        if services.end_lost_turn(&key, &lease, &nobody).await?.is_none() {
            let fresh = SessionSummary::new(&key.session).with_agent(agent.into());
            lease.configure(fresh).await?;
        }
        let journal = Journal::new(lease.token);
        for event in [json!(Event::Heartbeat { text: text.into() }), json!(result)] {
            journal.add(event.to_string(), false, drop);
        }
        let trajectory = Trajectory::new(services.redactor.clone(), limits.turn_trajectory_kib);
        let steps = trajectory.finish(json!({ "type": "heartbeat", "usage": result.usage }));
        let history = History::new(services.storage.entries(&key).await?);
        let transcript = Transcript::new(lease, history, trajectory.into());
        let told = Message::Assistant(Reply::of(ReplyPart::Text { text: text.into() }));
        transcript
            .append_all(vec![Message::user(vec![HEARTBEAT.into()]).into(), told.into()])
            .await?;
        let kept_turns = limits.trajectory_turns.0.get();
        let closing = Closing {
            spent: result.usage,
            steps,
            kept_turns,
            ending: String::new(),
            events: journal.take(),
        };
        transcript.close(closing).await
    }
}

fn instructions(own: Option<&str>, history: &[Entry]) -> String {
    let usual = format!("Read {CHECKLIST} in the workspace, if it is there, and do what it says.");
    let said = history.iter().rev().filter_map(|entry| match &*entry.message {
        Message::User { content, .. } => Some(("user", Content::describe(content))),
        Message::Assistant(reply) => Some(("you", reply.text())),
        _ => None,
    });
    let said = said.filter(|(_, text)| !text.is_empty()).take(RECENT_MESSAGES);
    let mut lines = Vec::from_iter(
        said.map(|(who, said)| format!("{who}: {:?}", text::clip(&said, RECENT_MESSAGE_BYTES))),
    );
    lines.reverse();
    format!(
        "This is a heartbeat, at {:.0}: nobody wrote to you, and nobody reads your answer. {}\n\
         Then call `heartbeat_respond`. Notify only if something needs the user's attention, and they \
         have not been told of it.\n\n<latest-messages>\n{}\n</latest-messages>",
        Timestamp::now(),
        own.unwrap_or(&usual),
        lines.join("\n")
    )
}

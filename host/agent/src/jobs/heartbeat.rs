//! Heartbeats. Each runs in a scratch session that is then deleted, so that its instructions stay
//! in neither the host's history nor a backend's.

use std::sync::Arc;
use std::time::Instant;

use headstall_config::{Config, Heartbeat};
use headstall_store::Job;
use headstall_types::ids::file_name;
use headstall_types::{Content, Entry, Error, ErrorCode, Message, Origin, Result, SessionId, text};
use jiff::Timestamp;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::outbox::Payload;
use crate::services::Services;
use crate::{Outcome, Tenant, TurnRequest, TurnResult, Unattended, prompt};

const CHECKLIST: &str = "HEARTBEAT.md";
/// Enough to tell that the checklist is empty.
const CHECKLIST_BYTES: usize = 16 << 10;
/// How many recent messages a heartbeat sees: enough not to repeat itself, and few enough to be
/// cheap.
const RECENT_MESSAGES: usize = 12;
const RECENT_MESSAGE_BYTES: usize = 1_000;

/// The operator's config, with a digest of the part that decides who has which heartbeats.
pub struct Settings {
    config: Arc<Config>,
    pub digest: String,
}

impl Settings {
    pub fn of(config: Arc<Config>) -> Arc<Self> {
        let digest = file_name(&[&config.source.value()["agents"].to_string()]);
        Arc::new(Self { config, digest })
    }

    pub fn updated(self: Arc<Self>, config: Arc<Config>) -> Arc<Self> {
        if Arc::ptr_eq(&self.config, &config) { self } else { Self::of(config) }
    }
}

impl Worker {
    /// Schedules the tenant's heartbeats. A removed heartbeat's job deletes itself when next due.
    pub(super) async fn plan_heartbeats(&self, tenant: &Tenant, settings: &Settings) -> Result<()> {
        for Heartbeat { agent, every, .. } in tenant.heartbeats(&settings.config).await? {
            self.storage().schedule_heartbeat(&tenant.id, &agent, every).await?;
        }
        Ok(())
    }

    pub(super) async fn beat(
        &self,
        tenant: &Tenant,
        mut job: Job,
        settings: &Settings,
    ) -> Result<()> {
        let heartbeats = tenant.heartbeats(&settings.config).await?;
        let Some(heartbeat) = heartbeats.into_iter().find(|one| one.agent == job.name) else {
            return job.finish(None).await;
        };
        let (now, due) = (Timestamp::now(), job.since + heartbeat.every);
        if due > now {
            return job.finish(Some(due)).await;
        }
        job.since = now;
        let (next, start) = (Some(now + heartbeat.every), Instant::now());
        let error = match tenant.beat(&heartbeat, self.interrupt.clone()).await {
            Ok(None) => return job.finish(next).await,
            Ok(Some(result)) => {
                (self.on_turn)(&result, start.elapsed());
                match result.outcome.clone() {
                    Outcome::Completed { text } if !text.is_empty() => {
                        let audience = result.session.to_string();
                        let news = Payload::Notification {
                            agent: heartbeat.agent,
                            text,
                            result: result.into(),
                        };
                        return job.finish_sending(next, &audience, &news).await;
                    }
                    Outcome::Interrupted if self.interrupt.is_cancelled() => Error::cancelled(),
                    Outcome::Completed { .. } | Outcome::Interrupted => {
                        return job.finish(next).await;
                    }
                    Outcome::Failed { error } => error,
                }
            }
            Err(error) => error,
        };
        // Retry the job if this process is stopping or full, or if another is still cleaning up.
        if matches!(
            error.code(),
            ErrorCode::Cancelled | ErrorCode::Unavailable | ErrorCode::SessionBusy
        ) {
            return Err(error);
        }
        let detail = json!({ "agent": heartbeat.agent, "error": error.for_a_tenant() });
        self.storage().audit(&tenant.id, "heartbeat.fail", detail).await;
        job.finish(next).await
    }
}

impl Tenant {
    /// A tenant that is suspended or has no token gets no heartbeats: nobody could read them.
    async fn heartbeats(&self, operators: &Config) -> Result<Vec<Heartbeat>> {
        let of = |config: &Config| config.agents().filter_map(|agent| agent.heartbeat()).collect();
        let state = self.host.storage().tenant_state(&self.id).await?;
        if !state.row.is_some_and(|row| row.has_token && !row.suspended) {
            return Ok(Vec::new());
        }
        let [None, _] = state.revisions else {
            let text = self.host.storage().tenant_config(&self.id).await?;
            // A tenant with an invalid config gets no heartbeats, as it could not run a turn.
            return Ok(operators
                .for_tenant(&text, Default::default())
                .as_ref()
                .map(of)
                .unwrap_or_default());
        };
        Ok(of(operators))
    }

    /// Runs one heartbeat. Returns its turn's result, or `None` if there was nothing to do.
    async fn beat(
        &self,
        heartbeat: &Heartbeat,
        interrupt: CancellationToken,
    ) -> Result<Option<TurnResult>> {
        let Heartbeat { agent, prompt, model, session, .. } = heartbeat;
        let services = self.services().await?;
        let audience = session.clone().map_or_else(|| agent.parse(), Ok)?;
        // Skip while the last notification is undelivered, as the model would only repeat it.
        let undelivered = services.storage.next_outgoing::<Payload>(&self.id, audience.as_str());
        if undelivered.await?.is_some()
            || prompt.is_none() && self.has_empty_checklist(&services, agent).await?
        {
            return Ok(None);
        }
        let scratch: SessionId = format!("heartbeat-{}", file_name(&[agent])).parse()?;
        self.discard(&scratch).await?;
        let key = self.key(&audience);
        let like = services
            .storage
            .summary(&key)
            .await?
            .filter(|own| own.agent == *agent && model.is_none());
        let (runtime, chosen) = like.map(|own| (own.runtime, own.chosen_model)).unwrap_or_default();
        // Many replies hold only calls, so more are read than are shown.
        let recent =
            services.storage.recent_entries(&key, ["user", "assistant"], 8 * RECENT_MESSAGES);
        let request = TurnRequest {
            text: instructions(prompt.as_deref(), &recent.await?),
            session: Some(scratch.clone()),
            agent: Some(agent.clone()),
            model: model.clone().or(chosen),
            origin: Origin::Heartbeat,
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

    /// Whether the checklist is missing, or holds nothing but headings and empty items.
    async fn has_empty_checklist(&self, services: &Services, agent: &str) -> Result<bool> {
        let workspace = services
            .workspaces
            .open(&self.owner(), services.config.agent(Some(agent))?, None)
            .await?;
        let read = move || prompt::read_start(&workspace, CHECKLIST.as_ref(), CHECKLIST_BYTES);
        let is_blank = |line: &str| line.starts_with('#') || !line.contains(char::is_alphanumeric);
        let found = tokio::task::spawn_blocking(read).await?;
        Ok(found
            .ok()
            .is_none_or(|(text, is_cut)| !is_cut && text.lines().map(str::trim).all(is_blank)))
    }

    async fn discard(&self, scratch: &SessionId) -> Result<()> {
        match self.sessions().delete(scratch).await {
            Err(error) if *error.code() == ErrorCode::SessionNotFound => Ok(()),
            deleted => deleted,
        }
    }
}

fn instructions(own: Option<&str>, history: &[Entry]) -> String {
    let usual = format!("Read {CHECKLIST} in the workspace, and do what it says.");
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

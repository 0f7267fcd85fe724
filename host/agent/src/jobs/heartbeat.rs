//! Heartbeats. Each runs in a scratch session that is then deleted, so that its instructions stay
//! in neither the host's history nor a backend's.

use std::sync::Arc;
use std::time::Instant;

use headstall_config::{Config, Heartbeat};
use headstall_store::{Job, TenantRow};
use headstall_types::Chat;
use headstall_types::ids::{SessionKey, file_name};
use headstall_types::{Content, Entry, Error, ErrorCode, Message, Origin, Result, SessionId, text};
use jiff::Timestamp;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::outbox::Payload;
use crate::connectors::say;
use crate::services::Services;
use crate::{Outcome, Tenant, TurnRequest, TurnResult, Unattended, prompt};

const CHECKLIST: &str = "HEARTBEAT.md";
/// Enough to tell that the checklist is empty.
const CHECKLIST_BYTES: usize = 16 << 10;
/// How many recent messages a heartbeat sees: enough not to repeat itself, and few enough to be
/// cheap.
const RECENT_MESSAGES: usize = 12;
const RECENT_MESSAGE_BYTES: usize = 1_000;

/// The operator's config, with a digest of the part that decides who has which heartbeats and bots.
pub struct Settings {
    config: Arc<Config>,
    pub digest: String,
}

impl Settings {
    pub fn of(config: Arc<Config>) -> Arc<Self> {
        let bots = Vec::from_iter(config.bots().iter().map(ToString::to_string)).join(" ");
        let digest = file_name(&[&config.source.value()["agents"].to_string(), &bots]);
        Arc::new(Self { config, digest })
    }

    pub fn updated(self: Arc<Self>, config: Arc<Config>) -> Arc<Self> {
        if Arc::ptr_eq(&self.config, &config) { self } else { Self::of(config) }
    }
}

impl Worker {
    /// Schedules the tenant's heartbeats. A removed heartbeat's job deletes itself when next due.
    pub(super) async fn plan_heartbeats(&self, tenant: &Tenant, settings: &Settings) -> Result<()> {
        for Heartbeat { agent, every, .. } in tenant.heartbeats(settings).await? {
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
        let heartbeats = tenant.heartbeats(settings).await?;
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
            Ok(Some((result, audience, chat))) => {
                (self.on_turn)(&result, start.elapsed());
                match result.outcome.clone() {
                    Outcome::Completed { text } if !text.is_empty() => {
                        let for_chat = chat.map(|chat| say(&chat, text.clone()));
                        let news = Payload::Notification {
                            agent: heartbeat.agent,
                            job: None,
                            name: None,
                            text,
                            result: result.into(),
                        };
                        return job
                            .finish_sending(next, &audience.stored_id(), &news, for_chat)
                            .await;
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
    /// A tenant that is suspended or has no token gets no heartbeats: nobody could read them. For the
    /// same reason, the operator has only those that go to a chat.
    async fn heartbeats(&self, settings: &Settings) -> Result<Vec<Heartbeat>> {
        let Some(config) = self.config_for_jobs(settings, |row| row.has_token).await? else {
            return Ok(Vec::new());
        };
        let all = config.agents().filter_map(|agent| agent.heartbeat());
        let own = all.filter_map(|mut one| {
            // The operator's own chat is not for what a tenant's agent has to say.
            one.target.take_if(|target| target.is_tenants == self.id.is_local());
            (one.target.is_some() || !self.id.is_local()).then_some(one)
        });
        Ok(own.collect())
    }

    pub(super) async fn bot_names(&self, settings: &Settings) -> Result<Vec<String>> {
        let config = self.config_for_jobs(settings, |_| true).await?;
        let own = config.filter(|config| self.id.is_local() || config.is_confined());
        Ok(own.iter().flat_map(|config| config.bots()).map(|bot| bot.to_string()).collect())
    }

    /// `None` for a tenant that could not run a turn, or that does not pass `test`.
    async fn config_for_jobs(
        &self,
        settings: &Settings,
        test: fn(&TenantRow) -> bool,
    ) -> Result<Option<Arc<Config>>> {
        let (storage, operators) = (self.host.storage(), &settings.config);
        if self.id.is_local() {
            return Ok(Some(operators.clone()));
        }
        let state = storage.tenant_state(&self.id).await?;
        Ok(match (state.row.filter(|row| test(row) && !row.suspended), state.revisions) {
            (None, _) => None,
            (Some(_), [None, _]) => Some(operators.clone()),
            (Some(_), _) => {
                let text = storage.tenant_config(&self.id).await?;
                operators.for_tenant(&text, Default::default()).ok().map(Arc::new)
            }
        })
    }

    /// Runs one heartbeat. Returns its turn's result with the session and any chat that it is for, or
    /// `None` if there was nothing to do.
    async fn beat(
        &self,
        heartbeat: &Heartbeat,
        interrupt: CancellationToken,
    ) -> Result<Option<(TurnResult, SessionKey, Option<Chat>)>> {
        let Heartbeat { agent, prompt, model, session, target, .. } = heartbeat;
        let services = self.services().await?;
        let (key, chat) = match target {
            Some(target) => self
                .find_chat(&services.config, target)
                .await
                .map(|(key, chat)| (key, Some(chat)))?,
            None => (self.key(&session.clone().map_or_else(|| agent.parse(), Ok)?), None),
        };
        let conversation = key.stored_id();
        // Skip while the last notification is undelivered, as the model would only repeat it.
        let undelivered = services.storage.next_outgoing::<Payload>(&self.id, &conversation);
        if undelivered.await?.is_some()
            || prompt.is_none() && self.has_empty_checklist(&services, agent).await?
        {
            return Ok(None);
        }
        let scratch: SessionId = format!("heartbeat-{}", file_name(&[agent])).parse()?;
        self.discard(&scratch).await?;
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
        let result = TurnResult {
            session: key.session.clone(),
            ..self.run(request, Arc::new(Unattended)).await
        };
        if let Err(error) = self.discard(&scratch).await {
            tracing::warn!("the next heartbeat will delete the session of this one: {error}");
        }
        Ok(Some((result, key, chat)))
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

    /// Deletes a session, if there is one.
    pub(crate) async fn discard(&self, scratch: &SessionId) -> Result<()> {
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

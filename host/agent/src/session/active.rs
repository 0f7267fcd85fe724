//! A session while one task owns it. That task holds its lease, so nothing else can change it, in
//! this process or in another.

use std::sync::Arc;
use std::time::Duration;

use headstall_sandbox::contract::exports::lifecycle_hooks::EndCause;
use headstall_store::{Lease, Phase, SessionSummary, Storage};
use headstall_types::ids::SessionKey;
use headstall_types::{Error, ErrorCode, Result, Usage};
use serde_json::json;

use super::history::{History, Masker, Trajectory, Transcript};
use super::{Remark, plugin_access};
use crate::connectors::tell_of_restart;
use crate::event_sink::EventSink;
use crate::hooks::{Ended, Hooks};
use crate::services::Services;
use crate::undo::UndoHistory;
use crate::webhooks::notification_of_result;
use crate::{Channel, Event, Outcome, TurnResult, Unattended};

pub struct ActiveSession {
    services: Arc<Services>,
    lease: Lease,
    channel: Arc<dyn Channel>,
}

impl ActiveSession {
    pub fn new(services: Arc<Services>, lease: Lease, channel: Arc<dyn Channel>) -> Self {
        Self { services, lease, channel }
    }

    /// Waits until the session is free.
    pub async fn acquire(
        services: &Arc<Services>,
        key: &SessionKey,
        channel: &Arc<dyn Channel>,
    ) -> Result<Self> {
        let lease = wait_for_lease(&services.storage, key, &**channel).await?;
        Ok(Self::new(services.clone(), lease, channel.clone()))
    }

    pub fn key(&self) -> &SessionKey {
        self.lease.key()
    }

    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    pub fn channel(&self) -> &Arc<dyn Channel> {
        &self.channel
    }

    /// The summary from when the lease was acquired. `None` if the session is new.
    pub fn summary(&self) -> Option<&SessionSummary> {
        self.lease.snapshot.summary.as_ref()
    }

    pub fn has_entries(&self) -> bool {
        self.lease.snapshot.last_entry.is_some()
    }

    /// What masks the secret answers that the session has had.
    pub fn masker(&self) -> Result<Masker> {
        let sealed = self.lease.snapshot.secret_answers.as_deref();
        Masker::open(&self.services.storage, &self.key().tenant, sealed)
    }

    /// The part of its history that a turn starts from.
    pub async fn load_history(&self) -> Result<Arc<History>> {
        let cached = self.services.histories.take(self.key(), &self.lease.snapshot);
        History::for_turn(&self.services.storage, &self.lease, cached).await.map(Arc::new)
    }

    /// From here on, the transcript is the only way to write to the session.
    pub fn into_transcript(self, history: Arc<History>, trajectory: Arc<Trajectory>) -> Transcript {
        let Services { config, histories, .. } = &*self.services;
        let (limits, account) =
            (&config.sections.limits, self.services.account(&self.key().tenant));
        Transcript::new(self.lease, history, trajectory, histories.clone(), limits, account)
    }

    /// For adding to the history outside a turn.
    pub async fn open_transcript(self) -> Result<Transcript> {
        let history = self.load_history().await?;
        let trajectory = Trajectory::new(&self.services, self.masker()?);
        Ok(self.into_transcript(history, trajectory.into()))
    }

    /// Closes the last turn if its process died, and tells its hooks and its followers.
    pub async fn close_lost_turn(&mut self) -> Result<()> {
        let stored = self.lease.snapshot.summary.as_mut();
        let Some(session) = stored.filter(|session| session.phase == Phase::InTurn) else {
            return Ok(());
        };
        session.phase = Phase::Idle;
        let session = session.clone();
        let error = Error::new(ErrorCode::Internal, "Headstall was stopped during the turn");
        let result = TurnResult {
            runtime: session.runtime.clone(),
            model: session.model.clone(),
            messages: self.services.storage.taken_submissions(self.lease.key()).await?,
            ..TurnResult::unstarted(self.key().session.clone(), Outcome::Failed { error })
        };
        let is_followed = self.services.config.is_confined();
        let for_followers =
            (is_followed || !result.messages.is_empty()).then(|| json!(result).to_string());
        let remark = is_followed.then(|| Remark::on_lost_turn(result.clone()));
        let notification = || notification_of_result(&self.key().owner(), &result);
        let notification = self.services.has_webhooks.then(notification);
        let origin = self.services.storage.last_origin(self.key()).await?;
        let for_chat = origin.chat().map(tell_of_restart);
        self.lease.close_lost_turn(for_followers, remark, notification, for_chat).await?;
        let SessionKey { tenant, session: id, .. } = self.key();
        tracing::info!(%tenant, session = %id, "closed a turn whose process had died");
        let ended =
            Ended { outcome: &result.outcome, usage: Usage::default(), took: Duration::ZERO };
        self.hooks(&session).agent_end(&ended).await;
        Ok(())
    }

    /// Ends the session: tells the hooks, and drops everything kept for it except its stored
    /// history.
    pub async fn end(&mut self, cause: EndCause) -> Result<()> {
        self.close_lost_turn().await?;
        self.services.storage.stop_children(self.key(), None).await?;
        if let Some(session) = self.summary().filter(|session| session.phase != Phase::New) {
            self.hooks(session).session_end(cause).await;
        }
        let (services, key) = (&self.services, self.key());
        services.release(key).await;
        UndoHistory::remove(services, key).await?;
        self.lease.clear_state().await?;
        // Another process may still run background commands for this session.
        services.storage.request_programs(key);
        Ok(())
    }

    fn hooks(&self, session: &SessionSummary) -> Hooks {
        let (services, runtime) = (&self.services, session.runtime.as_deref().unwrap_or_default());
        let history = History::on_demand(&services.storage, self.key());
        let access = plugin_access(services, history.into(), &session.agent, runtime, None);
        // A session whose key is gone must still be able to end. What its hooks say is then not shown.
        let events = match self.masker() {
            Ok(masker) => EventSink::new(services, self.channel.clone(), None, masker),
            Err(_) => EventSink::new(services, Arc::new(Unattended), None, Masker::default()),
        };
        Hooks::new(services.plugins.clone(), access, events.into())
    }
}

/// Waits for the session's lease, and sends `channel` a `Waiting` event if it is not free at once.
pub(super) async fn wait_for_lease(
    storage: &Storage,
    key: &SessionKey,
    channel: &dyn Channel,
) -> Result<Lease> {
    let mut notice = Some(Event::Waiting { session: key.session.clone() });
    let mut watch = storage.watch(key);
    loop {
        if let Some(lease) = storage.try_lease(key).await? {
            return Ok(lease);
        }
        if let Some(notice) = notice.take() {
            channel.send(notice);
        }
        watch.changed().await;
    }
}

//! A turn that has begun: runs its harness, stops what that leaves running, and ends the turn.

use std::sync::Arc;
use std::time::Instant;

use headstall_store::Ending;
use headstall_types::{Error, ErrorCode, Reply, Result, ToolCall};
use serde_json::{Value, json};

use super::harness_view::HarnessView;
use super::plan::Purpose;
use super::setup::TurnSetup;
use crate::hooks::Ended;
use crate::session::Remark;
use crate::session::history::EventLog;
use crate::session::inbox::Inbox;
use crate::undo::Recorder;
use crate::webhooks::notification_of_result;
use crate::{Outcome, TurnResult};

pub struct Turn {
    pub setup: TurnSetup,
    pub view: Arc<HarnessView>,
    inbox: Arc<Inbox>,
    changes: Arc<Recorder>,
}

impl Turn {
    pub fn new(
        setup: TurnSetup,
        view: HarnessView,
        inbox: Arc<Inbox>,
        changes: Arc<Recorder>,
    ) -> Self {
        Self { setup, view: view.into(), inbox, changes }
    }

    /// Runs the harness until the hooks accept its answer.
    pub async fn answer(&self) -> Result<String> {
        let (TurnSetup { harness, access, tasks, .. }, view) = (&self.setup, &self.view);
        Box::pin(view.context.assemble()).await;
        loop {
            let answer = harness.run_turn(access, view.clone()).await;
            if self.setup.client.as_ref().is_some_and(|client| client.has_calls()) {
                return Ok(self.text_beside_calls());
            }
            let answer = answer?;
            tasks.ensure_running()?;
            let answer = if answer.trim().is_empty() { String::new() } else { answer };
            if answer.is_empty() && !view.tools.delivery.has_output() {
                let message = format!("runtime `{}` ended the turn with no answer", harness.id());
                return Err(Error::new(ErrorCode::EmptyReply, message));
            }
            if Box::pin(view.review.accepts(&answer)).await? {
                return self.in_clients_format(answer);
            }
        }
    }

    /// What the model said in the reply that called the client's tools.
    fn text_beside_calls(&self) -> String {
        self.setup.history.read(|entries| {
            let own = entries.iter().rev().take_while(|entry| entry.id > self.setup.first_entry);
            own.filter_map(|entry| entry.message.reply())
                .next()
                .map(Reply::text)
                .unwrap_or_default()
        })
    }

    fn in_clients_format(&self, answer: String) -> Result<String> {
        let Some(client) = self.setup.client.as_ref().filter(|client| !client.is_cut_short())
        else {
            return Ok(answer);
        };
        client.formatted(&answer).map(String::from).map_err(|fault| {
            Error::new(
                ErrorCode::BadResponse,
                format!("the model did not keep to the format. {fault}"),
            )
        })
    }

    /// The calls that stay open for the client, which only a turn that has worked can have.
    fn client_calls(&self, has_worked: bool) -> Vec<ToolCall> {
        self.setup.client.iter().filter(|_| has_worked).flat_map(|client| client.calls()).collect()
    }

    /// Runs `work` until it ends, is interrupted or is out of time, and then stops what is left.
    pub async fn supervise<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let TurnSetup { tasks, transcript, .. } = &self.setup;
        self.start_publishing();
        if let Some(chat) = self.setup.events.chat.clone() {
            let stop = tasks.stop.clone();
            tasks.start(async move { chat.show_progress(&stop).await });
        }
        let interruption = async {
            tasks.interrupt.run_until_cancelled(self.inbox.interruption(&self.setup.id)).await;
            tasks.interrupt.cancel();
            tasks.grace_period_over().await;
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = interruption => Err(Error::cancelled()),
            error = self.deadline() => Err(error),
        };
        let outcome =
            if tasks.interrupt.is_cancelled() { Err(Error::cancelled()) } else { outcome };
        let has_trapped =
            outcome.as_ref().is_err_and(|error| *error.code() == ErrorCode::PluginTrapped);
        let has_worked = outcome.is_ok();
        let stored = Box::pin(async {
            tasks.shut_down().await;
            let stored = transcript.close_open_calls(&self.client_calls(has_worked)).await;
            self.view.programs.release(!has_trapped).await;
            self.changes.finish().await;
            stored
        });
        let stored = stored.await;
        outcome.and_then(|value| stored.map(|()| value))
    }

    /// Delivers what there is to deliver, tells the hooks, and puts the session on disk.
    pub async fn end(&self, answer: Result<String>, start: Instant) -> TurnResult {
        let TurnSetup { id, services, harness, access, hooks, events, tasks, transcript, .. } =
            &self.setup;
        let HarnessView { meter, context, tools, .. } = &*self.view;
        events.finish_reply(answer.is_ok());
        let outcome = Outcome::of(self.deliver(answer).await, &tasks.interrupt);
        if outcome == Outcome::Interrupted
            && !self.setup.family.as_ref().is_some_and(|family| family.is_shutting_down())
            && let Err(error) = services.storage.stop_children(&access.key, None).await
        {
            tracing::warn!("cannot stop a session's children: {error}");
        }
        let ended = Ended { outcome: &outcome, usage: meter.usage(), took: start.elapsed() };
        if let Some(engine) = &context.engine {
            engine.after_turn(&ended).await;
        }
        hooks.agent_end(&ended).await;

        // The last request may have come close to a cap. A refusal is for the next turn.
        let _ = meter.check_caps().await;

        let mut result = TurnResult {
            turn_id: Some(id.clone()),
            runtime: Some(harness.id().into()),
            model: Some(meter.current_model().id.clone()),
            files: tools.delivery.files(),
            messages: transcript.submissions(),
            client_calls: self.client_calls(matches!(outcome, Outcome::Completed { .. })),
            is_cut_short: self.setup.client.as_ref().is_some_and(|client| client.is_cut_short()),
            ..TurnResult::unstarted(access.key.session.clone(), outcome)
        };
        let for_senders = json!(result).to_string();
        result.usage = meter.usage();
        let last_step = json!(result);
        if let Some(event_log) = &events.event_log {
            event_log.add(last_step.to_string(), false, |id| result.event_id = Some(id));
        }
        let has_webhooks = services.has_webhooks
            && self.setup.purpose == Purpose::Conversation
            && tools.origin.rights().is_none();
        let ending = Ending {
            for_senders,
            for_submissions: (!result.messages.is_empty()).then(|| last_step.to_string()),
            for_webhooks: has_webhooks
                .then(|| notification_of_result(&access.key.owner(), &result)),
            for_chat: events.chat.as_ref().and_then(|chat| chat.reply(&result)),
            remark: self.remark_on(&result),
            ..Ending::default()
        };
        if let Err(error) = self.close(last_step, ending).await {
            result.outcome = Outcome::Failed { error };
        }
        result
    }

    /// Stores the rest of the turn, and releases the session's lease.
    pub async fn close(&self, last_step: Value, ending: Ending) -> Result<()> {
        let TurnSetup { events, transcript, .. } = &self.setup;
        let for_followers = events.event_log.as_deref().map(EventLog::take).unwrap_or_default();
        transcript
            .close(self.view.meter.usage(), last_step, Ending { for_followers, ..ending })
            .await
    }

    fn remark_on(&self, result: &TurnResult) -> Option<String> {
        let TurnSetup { events, history, .. } = &self.setup;
        events.event_log.as_ref()?;
        let mut unstored = events.take_unstored();
        if !matches!(result.outcome, Outcome::Completed { .. }) {
            unstored = history.read(|entries| unstored.beyond(entries.last()));
        }
        Remark::on(result, unstored)
    }

    async fn deliver(&self, answer: Result<String>) -> Result<String> {
        let TurnSetup { services, tasks, events, .. } = &self.setup;
        // Deliver the turn's files even if it failed.
        let finish = self.view.tools.delivery.finish(answer.clone().unwrap_or_default());
        let delivered = tasks.interrupt.run_until_cancelled(finish).await;
        let delivered = delivered.ok_or_else(Error::cancelled).and_then(|text| answer.and(text));
        delivered.map_err(|error| events.trajectory.masker.mask_error(error)).map_err(|error| {
            if services.config.is_confined() { error.for_a_tenant() } else { error }
        })
    }

    /// Stores the turn's events for its followers, if it can have any.
    fn start_publishing(&self) {
        let TurnSetup { events, transcript, tasks, .. } = &self.setup;
        let Some(event_log) = events.event_log.clone() else { return };
        let (transcript, stop) = (transcript.clone(), tasks.stop.clone());
        tasks.start(async move { event_log.publish(&transcript, &stop).await });
    }

    /// Resolves when the turn times out. Time spent waiting for the user does not count.
    async fn deadline(&self) -> Error {
        let (limit, harness) = (self.setup.limits().turn_timeout_ms, self.setup.harness.id());
        self.view.tools.asker.sleep(limit.duration()).await;
        Error::limit(format!("plugin `{harness}` took over {limit}"), "turnTimeoutMs")
    }
}

//! Messages for a session that is in a turn. Each is stored, and goes into exactly one turn.

use std::time::Duration;

use headstall_config::QueueMode;
use headstall_store::{
    Envelope, Lease, OTHER_TURN, Progress, SessionSummary, Storage, Submission, Ticket,
    TurnOptions, Waiting,
};
use headstall_types::ids::SessionKey;
use headstall_types::{Content, Error, ErrorCode, Message, Result};
use jiff::Timestamp;

use super::QueueModes;
use super::active::wait_for_lease;
use super::orphans::dismiss;
use crate::hooks::Hooks;
use crate::services::Services;
use crate::session::history::Draft;
use crate::{Channel, Event, Outcome, TurnRequest, TurnResult};

/// The delay before the first check for an interruption, so that a short turn never queries for
/// one.
const FIRST_CHECK: Duration = Duration::from_millis(50);

/// One sender's view of the messages that wait for a session.
pub struct Inbox {
    storage: Storage,
    modes: QueueModes,
    /// The most messages that may wait.
    cap: u32,
    debounce: Duration,
    key: SessionKey,
    options: TurnOptions,
}

pub enum Admission {
    /// The sender holds the session's lease, and runs the turn.
    Turn(Box<Lease>, QueuePosition),
    /// Another sender's turn dealt with the message.
    Answered(Box<TurnResult>),
}

/// The position of a sender's own message among the messages that its turn starts with.
#[derive(Default)]
pub struct QueuePosition {
    pub ticket: Option<Ticket>,
    /// Earlier messages, left by processes that died.
    pub before: Vec<i64>,
    pub after: Vec<i64>,
}

/// The messages before and after the one that is next in line, which would share its turn.
#[derive(PartialEq)]
struct Batch {
    before: Vec<i64>,
    after: Vec<i64>,
    due_in: Duration,
}

impl Inbox {
    pub fn new(services: &Services, key: SessionKey, options: TurnOptions) -> Self {
        let settings = &services.config.sections.messages.queue;
        Self {
            storage: services.storage.clone(),
            modes: services.queue_modes.clone(),
            cap: settings.cap.get(),
            debounce: Duration::from_millis(settings.debounce_ms.into()),
            key,
            options,
        }
    }

    /// Fills in the options that the sender left open, so that a message that names the same agent,
    /// model or runtime can join the turn.
    pub fn fill_in_options(&mut self, agent: &str, model: &str, runtime: &str) {
        self.options.agent.get_or_insert_with(|| agent.into());
        self.options.model.get_or_insert_with(|| model.into());
        self.options.runtime.get_or_insert_with(|| runtime.into());
    }

    /// `receipt` is the message's idempotency key.
    pub async fn wait_for_turn(
        &self,
        content: &[Content],
        mode: Option<QueueMode>,
        receipt: Option<&str>,
        channel: &dyn Channel,
    ) -> Result<Admission> {
        let (storage, key) = (&self.storage, &self.key);
        if let Some(lease) = storage.try_lease(key).await? {
            let waiting = if lease.is_inbox_empty() { Vec::new() } else { self.messages().await? };
            if waiting.iter().all(|message| message.is_orphan) {
                return Ok(Admission::Turn(
                    lease.into(),
                    QueuePosition { before: ids(&waiting), ..QueuePosition::default() },
                ));
            }
        }
        let mode = mode.unwrap_or(self.modes.effective(key, channel.name()).await?);
        let cap = self.cap;
        let envelope = Envelope::Message {
            mode,
            options: self.options.clone(),
            submission: None,
            child: None,
        };
        let ticket = storage.enqueue(key, &envelope, content, cap, receipt).await?;
        let ticket = ticket.ok_or_else(|| self.full())?;
        channel.send(Event::Waiting { session: key.session.clone() });

        let mut watch = storage.watch(key);
        while ticket.progress().await? == Progress::Waiting {
            let Some(batch) = self.batch_led_by(ticket.id, mode).await? else {
                watch.changed().await;
                continue;
            };
            if !batch.due_in.is_zero() {
                watch.changed_within(batch.due_in).await;
                continue;
            }
            if let Some(lease) = storage.try_lease(key).await?
                // The last holder may have taken some of the messages just before its release.
                && self.batch_led_by(ticket.id, mode).await?.as_ref() == Some(&batch)
            {
                let Batch { before, after, .. } = batch;
                return Ok(Admission::Turn(
                    lease.into(),
                    QueuePosition { ticket: Some(ticket), before, after },
                ));
            }
            watch.changed().await;
        }
        self.await_ending(&ticket, channel).await.map(|result| Admission::Answered(result.into()))
    }

    /// Stores a message that a job is to run. `session` is made if there is none yet.
    pub async fn submit(
        &self,
        id: &str,
        content: &[Content],
        request: &TurnRequest,
        session: &SessionSummary,
    ) -> Result<()> {
        let channel = request.origin.chat().map_or("gateway", |chat| &chat.channel);
        let (mode, options) =
            (self.modes.effective(&self.key, channel).await?, self.options.clone());
        let (receipt, updates) = (request.receipt.as_deref(), &request.updates);
        let envelope =
            &Envelope::Message { mode, options, submission: Some(id.into()), child: None };
        let message = Submission { id, envelope, content, receipt, session, updates };
        self.storage
            .submit(&self.key, message, self.cap)
            .await?
            .then_some(())
            .ok_or_else(|| self.full())
    }

    fn full(&self) -> Error {
        let message = format!(
            "{} messages are waiting for session `{}`; send this one later, or raise messages.queue.cap",
            self.cap, self.key.session
        );
        Error::new(ErrorCode::SessionBusy, message)
    }

    /// Waits for the session's lease, to run the orphans (messages that no process waits for) at the
    /// head of its queue. Orphans behind a live sender's message are left to that sender's turn, or
    /// to a later one.
    pub async fn wait_for_orphans(&self, channel: &dyn Channel) -> Result<Admission> {
        let lease = wait_for_lease(&self.storage, &self.key, channel).await?;
        let waiting = self.messages().await?;
        let mut before = ids(&waiting[..waiting.iter().take_while(|one| one.is_orphan).count()]);
        let wants_own_turn = |one: &Waiting| {
            matches!(
                one.envelope,
                Envelope::Message { mode: QueueMode::Followup, submission: Some(_), .. }
            )
        };
        before.truncate(waiting.iter().position(wants_own_turn).map_or(usize::MAX, |at| at.max(1)));
        if before.is_empty() {
            return Err(Error::new(ErrorCode::SessionBusy, "other messages come first"));
        }
        Ok(Admission::Turn(lease.into(), QueuePosition { before, ..QueuePosition::default() }))
    }

    /// What a turn for the message `id` would take, if that message is next.
    async fn batch_led_by(&self, id: i64, mode: QueueMode) -> Result<Option<Batch>> {
        let waiting = self.messages().await?;
        let first = waiting.iter().position(|message| !message.is_orphan);
        let Some(own) = first.filter(|first| waiting[*first].id == id) else { return Ok(None) };
        let joins = |other| mode != QueueMode::Followup && other != QueueMode::Followup;
        let batch = &waiting[own..=own + self.leading(&waiting[own + 1..], joins).len()];
        let due_in = match mode {
            QueueMode::Followup | QueueMode::Interrupt => Duration::ZERO,
            _ => self.until_quiet(batch),
        };
        Ok(Some(Batch { before: ids(&waiting[..own]), after: ids(&batch[1..]), due_in }))
    }

    async fn await_ending(&self, ticket: &Ticket, channel: &dyn Channel) -> Result<TurnResult> {
        channel.send(Event::Joined { session: self.key.session.clone() });
        let mut watch = self.storage.watch(&self.key);
        loop {
            match ticket.progress().await? {
                Progress::Ended(json) => {
                    return serde_json::from_str(&json).map_err(Error::internal);
                }
                Progress::Aborted => {
                    let message = "the turn that took this message was cut off; it is in the \
                                   history, so the next turn sees it";
                    // Return a result and not an error, so that a retry with the same idempotency
                    // key does not run the message again.
                    let error = Error::new(ErrorCode::Cancelled, message);
                    return Ok(TurnResult::unstarted(
                        self.key.session.clone(),
                        Outcome::Failed { error },
                    ));
                }
                // Trying to acquire the lease is what detects a dead holder.
                _ => drop(self.storage.try_lease(&self.key).await?),
            }
            watch.changed().await;
        }
    }

    /// The messages that would steer this sender's turn, once the debounce time has passed.
    pub async fn steering(&self, wait: bool) -> Result<Vec<i64>> {
        let mut watch = self.storage.watch(&self.key);
        loop {
            let waiting = self.messages().await?;
            let batch = self.leading(&waiting, |mode| mode == QueueMode::Steer);
            match self.until_quiet(batch) {
                _ if batch.is_empty() && wait => watch.changed().await,
                Duration::ZERO => return Ok(ids(batch)),
                rest => watch.changed_within(rest).await,
            }
        }
    }

    /// Returns the messages that pass the gates. The senders of the others get the error.
    pub async fn admit(&self, ids: &[i64], hooks: &Hooks) -> Result<Vec<Draft>> {
        let (storage, mut admitted) = (&self.storage, Vec::new());
        for &id in ids {
            let Some((envelope, content)) = storage.message(id).await? else { continue };
            match hooks.before_agent_run(&content).await {
                Ok(()) => {
                    let (ticket, origin) =
                        (Some(id), envelope.origin().unwrap_or(&self.options.origin).clone());
                    let submission = envelope.submission().map(String::from);
                    admitted.push(Draft {
                        ticket,
                        submission,
                        origin,
                        ..Message::user(content).into()
                    })
                }
                Err(error) => {
                    dismiss(storage, &self.key, (id, &envelope), Outcome::Failed { error }).await?
                }
            }
        }
        Ok(admitted)
    }

    /// Returns once someone wants the running turn stopped, whose id is `turn`.
    pub async fn interruption(&self, turn: &str) {
        let mut watch = self.storage.watch(&self.key);
        watch.changed_within(FIRST_CHECK).await;
        loop {
            let look = self.is_interrupted(turn).await;
            match &look {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!("cannot look for an interruption: {error}"),
            }
            watch.changed_since(&look).await;
        }
    }

    async fn is_interrupted(&self, turn: &str) -> Result<bool> {
        let (storage, key) = (&self.storage, &self.key);
        for Waiting { id, envelope, is_orphan, .. } in storage.waiting(key).await? {
            let answer = |ending: &str| {
                storage.dismiss(key, (id, &envelope), ending.into(), None, None, None)
            };
            match &envelope {
                Envelope::StopTurn(other) if other != turn => answer(OTHER_TURN).await?,
                Envelope::Stop | Envelope::StopTurn(_) => return answer("").await.map(|()| true),
                Envelope::Message { mode: QueueMode::Interrupt, submission, .. }
                    if !is_orphan || submission.is_some() =>
                {
                    return Ok(true);
                }
                Envelope::Message { .. } => {}
            }
        }
        Ok(false)
    }

    /// The waiting messages. An orphan whose options do not match is skipped, so that it blocks
    /// nobody while it waits for a matching turn.
    async fn messages(&self) -> Result<Vec<Waiting>> {
        let mut waiting = self.storage.waiting(&self.key).await?;
        waiting.retain(|one| match &one.envelope {
            Envelope::Message { options, .. } => !one.is_orphan || self.options.satisfy(options),
            Envelope::Stop | Envelope::StopTurn(_) => false,
        });
        Ok(waiting)
    }

    /// The prefix of `waiting` that can join this sender's turn. No message overtakes another.
    fn leading<'a>(
        &self,
        waiting: &'a [Waiting],
        joins: impl Fn(QueueMode) -> bool,
    ) -> &'a [Waiting] {
        let can_join = |message: &&Waiting| {
            let Envelope::Message { mode, options, .. } = &message.envelope else { return false };
            joins(*mode) && self.options.satisfy(options)
        };
        &waiting[..waiting.iter().take_while(can_join).count()]
    }

    /// How long until no message has been added to `batch` for the debounce time.
    fn until_quiet(&self, batch: &[Waiting]) -> Duration {
        let Some(last) = batch.last() else { return Duration::ZERO };
        // A clock that was set back must not hold a message up.
        let quiet = Timestamp::now().duration_since(last.at).unsigned_abs();
        self.debounce.saturating_sub(quiet)
    }
}

fn ids(messages: &[Waiting]) -> Vec<i64> {
    messages.iter().map(|message| message.id).collect()
}

//! A lease is the right to write to one session. Every such write goes through it.

mod acquire;
mod fork;
mod held;
mod removal;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use headstall_types::ids::SessionKey;
use headstall_types::message::to_units;
use headstall_types::{Entry, Error, ErrorCode, Result, Usage};
use jiff::Timestamp;
use parking_lot::Mutex;

pub use self::acquire::Snapshot;
pub use self::held::Held;
use super::chats::ChatItem;
use super::feed::TopicId;
use super::sql::{Batch, Json, Row, Statement, sql};
use super::{
    Billing, Events, Notification, SessionSummary, Storage, activity, events, outbox, receipts,
    remarks, submissions,
};

/// For this long after a write has found the inbox empty, the inbox is not queried again.
const INBOX_VIEW_LASTS: Duration = Duration::from_millis(10);

/// What a session records about the turn that is starting.
#[derive(Clone, Debug)]
pub struct TurnHeader {
    pub agent: String,
    pub runtime: String,
    pub model: String,
    /// The idempotency key of its message.
    pub receipt: Option<String>,
    /// For a session that has none yet.
    pub title: Option<String>,
}

/// What one transaction adds to a session.
#[derive(Default)]
pub struct Commit {
    /// If present, starts a turn, and creates the session if it is new.
    pub header: Option<TurnHeader>,
    pub entries: Vec<Entry>,
    /// Steps of the turn's trajectory, as JSON.
    pub steps: Vec<String>,
    /// The ids of the inbox messages that these entries consume.
    pub taken: Vec<i64>,
    /// The ids of the submissions among those.
    pub submissions: Vec<String>,
    /// The ids of the outbox rows that these entries deliver.
    pub delivered: Vec<i64>,
    /// The charge for the model request that produced a reply among the entries.
    pub billing: Option<Billing>,
}

/// What is written as a turn ends.
pub struct Closing {
    pub spent: Usage,
    pub steps: Vec<String>,
    /// How many turns keep their trajectory.
    pub kept_turns: u32,
    pub ending: Ending,
    /// The first entry that the next turn needs.
    pub first_needed: u64,
}

/// How those who wait for a turn learn of its end.
#[derive(Default)]
pub struct Ending {
    /// The result, as JSON, for the senders whose messages the turn took from the inbox.
    pub for_senders: String,
    /// The result, as JSON, if the turn took submissions.
    pub for_submissions: Option<String>,
    pub for_followers: Events,
    pub for_webhooks: Option<Notification>,
    pub for_chat: Option<ChatItem>,
    /// What later readers of the session are to see of it beside the history.
    pub remark: Option<String>,
}

/// A lease ends when it is closed or dropped, or when its process dies.
///
/// Each write carries the lease's fencing token, and fails if a later lease has been given out.
pub struct Lease {
    storage: Storage,
    key: SessionKey,
    token: i64,
    pub snapshot: Snapshot,
    /// When the latest write found the inbox empty.
    inbox_empty_at: Mutex<Option<Instant>>,
    is_over: AtomicBool,
}

impl Lease {
    fn new(
        storage: Storage,
        key: SessionKey,
        token: i64,
        snapshot: Snapshot,
        has_messages: bool,
    ) -> Self {
        let inbox_empty_at = Mutex::new((!has_messages).then(Instant::now));
        Self { storage, key, token, snapshot, inbox_empty_at, is_over: false.into() }
    }

    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// The id after which the ids of this lease's events start.
    pub fn events_start(&self) -> i64 {
        self.snapshot.next_event_block * Events::IDS_OF_A_TURN
    }

    /// True if a write has just found the inbox empty. `false` means that it is not known.
    pub fn is_inbox_empty(&self) -> bool {
        self.inbox_empty_at.lock().is_some_and(|at| at.elapsed() < INBOX_VIEW_LASTS)
    }

    /// Writes the commit atomically. It survives a crash of the process.
    pub async fn commit(
        &self,
        Commit { header, entries, steps, taken, submissions, delivered, billing }: Commit,
    ) -> Result<()> {
        let (tenant, session) = (&self.key.tenant, &self.key);
        let receipt = header
            .as_ref()
            .and_then(|header| Some(receipts::acknowledgement(session, header.receipt.as_ref()?)));
        let header = header.map(|TurnHeader { agent, runtime, model, title, .. }| {
            sql!(
                "INSERT INTO sessions (tenant, id, agent, runtime, model, created, updated, turns, phase, event_block, end_user, title)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, 1, 'in_turn', ?7, ?8, ?9)
                 ON CONFLICT (tenant, id) DO UPDATE SET agent = ?3, runtime = ?4, model = ?5,
                     updated = ?6, turns = sessions.turns + 1, phase = 'in_turn', event_block = ?7,
                     title = coalesce(sessions.title, ?9)",
                tenant, session, agent, runtime, model, Timestamp::now(), self.snapshot.next_event_block,
                session.stored_user(), title,
            )
        });
        let entries =
            entries.into_iter().map(|Entry { id, at, reported, origin, message, .. }| {
                let insert = "INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
                let origin = Some(origin).filter(|origin| !origin.is_user());
                sql!(insert, tenant, session, id, at, reported, Json(message), Json(origin))
            });
        let topics = Vec::from_iter((!taken.is_empty()).then(|| self.key.file_name()));
        let taken = taken.into_iter().map(|id| {
            sql!("UPDATE inbox SET taken_by = ?2, content = '[]' WHERE id = ?1", id, self.token)
        });
        let changes = header
            .into_iter()
            .chain(receipt)
            .chain(entries)
            .chain(taken)
            .chain(submissions.iter().map(|id| submissions::take(session, id)))
            .chain(delivered.into_iter().map(outbox::delivered))
            .chain(billing.iter().flat_map(Billing::statements))
            .chain(self.record(&steps));
        let tokens_today = self.fenced(Batch { topics, ..Batch::of(changes) }.quick()).await?;
        billing.inspect(|billing| billing.update_account(tokens_today));
        Ok(())
    }

    pub async fn publish(&self, events: &Events) -> Result<()> {
        let batch = Batch::of(events.insertion(&self.key)).quick();
        self.write(batch.waking(events::topic(&self.key)).waking_owner(&self.key)).await
    }

    /// Whether a client of this process shows the session as it goes.
    pub fn is_watched(&self) -> bool {
        self.storage.feed.has_watchers(&activity::topic(&self.key.owner()))
    }

    /// Ends the turn and the lease, and syncs every commit so far to disk.
    pub async fn close(
        &self,
        Closing { spent, steps, kept_turns, ending, first_needed }: Closing,
    ) -> Result<()> {
        let (tenant, session) = (&self.key.tenant, &self.key);
        let Usage { input, output, cache_read, cache_write, cost, .. } = spent;
        let Ending {
            for_senders,
            for_submissions,
            for_followers: events,
            for_webhooks,
            for_chat,
            remark,
        } = ending;
        let changes = [
            sql!(
                "UPDATE sessions SET updated = ?3, phase = replace(phase, 'in_turn', 'idle'),
                     input = input + ?4, output = output + ?5,
                     cache_read = cache_read + ?6, cache_write = cache_write + ?7,
                     cost = cost + ?8, unpriced = unpriced | ?9, first_needed = ?10, event_block = ?11
                 WHERE tenant = ?1 AND id = ?2",
                tenant,
                session,
                Timestamp::now(),
                input,
                output,
                cache_read,
                cache_write,
                cost.map_or(0, to_units),
                spent.is_unpriced(),
                first_needed,
                self.snapshot.next_event_block,
            ),
            sql!(
                "DELETE FROM trajectory WHERE tenant = ?1 AND session = ?2
                 AND turn <= (SELECT turns - ?3 FROM sessions WHERE tenant = ?1 AND id = ?2)",
                tenant,
                session,
                i64::from(kept_turns),
            ),
            sql!(
                "UPDATE inbox SET ending = ?4 WHERE tenant = ?1 AND session = ?2 AND taken_by = ?3",
                tenant,
                session,
                self.token,
                for_senders,
            ),
            release(self.token),
        ];
        let settle = for_submissions.map(|result| submissions::settle_taken(session, &result));
        let remark = remark.map(|remark| remarks::insertion(session, remark));
        let added = [
            self.record(&steps),
            events.insertion(session),
            events.pruning(session),
            settle,
            remark,
        ];
        let batch = Batch::of(added.into_iter().flatten().chain(changes))
            .notifying(session, for_webhooks)
            .sending(tenant, for_chat)
            .waking(events::topic(session))
            .waking_owner(session);
        self.write(batch.quick().synced().waking(self.key.file_name())).await?;
        self.end();
        // Wake again: a waiter that the write woke may have found the lease still in `held`.
        self.storage.feed.wake(TopicId::of(&self.key.file_name()));
        Ok(())
    }

    /// Marks the last turn as ended after its process died. Followers and submissions get `result`.
    pub async fn close_lost_turn(
        &self,
        result: Option<String>,
        remark: Option<String>,
        notification: Option<Notification>,
        for_chat: Option<ChatItem>,
    ) -> Result<()> {
        let key = &self.key;
        let update =
            "UPDATE sessions SET phase = 'idle', updated = ?3 WHERE tenant = ?1 AND id = ?2";
        let update = sql!(update, &key.tenant, key, Timestamp::now());
        let settle = result.as_ref().map(|result| submissions::settle_taken(key, result));
        let remark = remark.map(|remark| remarks::insertion(key, remark));
        // This id comes before those of any turn under this lease.
        let events = Events { last: self.events_start(), lines: Vec::from_iter(result) };
        let statements = [Some(update), settle, remark, events.insertion(key)];
        let batch = Batch::of(statements.into_iter().flatten())
            .notifying(key, notification)
            .sending(&key.tenant, for_chat);
        self.write(batch.synced().waking(events::topic(key)).waking_owner(key)).await
    }

    /// Stores the agent, runtime, models and phase of `session`, creating the session if it is new.
    pub async fn configure(&self, session: SessionSummary) -> Result<()> {
        let SessionSummary { agent, runtime, model, chosen_model, is_model_locked, phase, .. } =
            session;
        let upsert = sql!(
            "INSERT INTO sessions (tenant, id, agent, runtime, model, chosen_model, created, updated, phase, model_locked, event_block, end_user, metadata, chosen_thinking)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7, ?8, ?9, ?10, ?11, ?12, ?13) ON CONFLICT (tenant, id)
             DO UPDATE SET agent = ?3, runtime = ?4, model = ?5, chosen_model = ?6, phase = ?8, model_locked = ?9, chosen_thinking = ?13",
            &self.key.tenant, &self.key, agent, runtime, model, chosen_model,
            Timestamp::now(), phase.to_string(), is_model_locked, self.snapshot.next_event_block - 1,
            self.key.stored_user(), Json(&session.metadata), session.chosen_thinking,
        );
        self.write(Batch::from(upsert).synced().waking_owner(&self.key)).await
    }

    fn record(&self, steps: &[String]) -> Option<Statement> {
        let insert = "INSERT INTO trajectory SELECT tenant, id, turns, ?3, ?4 FROM sessions
                      WHERE tenant = ?1 AND id = ?2";
        let (tenant, session) = (&self.key.tenant, &self.key);
        (!steps.is_empty())
            .then(|| sql!(insert, tenant, session, Timestamp::now(), steps.join("\n")))
    }

    async fn write(&self, batch: Batch) -> Result<()> {
        self.fenced(batch).await.map(drop)
    }

    /// Runs `batch` if this is still the session's lease. Returns the tenant's tokens today.
    async fn fenced(&self, mut batch: Batch) -> Result<Option<u64>> {
        batch.statements.insert(0, self.fence());
        batch.statements.push(sql!(
            "SELECT EXISTS (SELECT 1 FROM inbox WHERE tenant = ?1 AND session = ?2),
                 (SELECT tokens FROM spending WHERE tenant = ?1)",
            &self.key.tenant,
            &self.key,
        ));
        self.storage.throttle(&self.key.tenant, &batch).await;
        let (start, read) =
            (Instant::now(), |row: &mut Row| Ok((row.take::<bool>()?, row.take()?)));
        let (has_messages, tokens_today) =
            self.storage.rows(batch, read).await?.pop().ok_or_else(|| {
                let message = format!(
                    "another turn has taken over session `{}`; send the message again",
                    self.key.session
                );
                Error::new(ErrorCode::StorageFailed, message)
            })?;
        *self.inbox_empty_at.lock() = (!has_messages).then_some(start);
        Ok(tokens_today)
    }

    /// Rolls its batch back unless this is still the session's lease.
    fn fence(&self) -> Statement {
        // An update locks the row, so PostgreSQL blocks a takeover until the batch commits.
        sql!("UPDATE leases SET holder = holder WHERE token = ?1 RETURNING 1", self.token).guard()
    }

    /// Marks the lease as ended in this process. Returns false if it had ended already.
    fn end(&self) -> bool {
        let was_held = !self.is_over.swap(true, Ordering::Relaxed);
        if was_held {
            self.storage.held.release(&self.key);
        }
        was_held
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.end() {
            self.storage
                .run_detached(Batch::from(release(self.token)).waking(self.key.file_name()));
        }
    }
}

fn release(token: i64) -> Statement {
    sql!("DELETE FROM leases WHERE token = ?1", token)
}

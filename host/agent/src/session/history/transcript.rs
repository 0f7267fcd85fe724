//! Writes a session's history during a turn. No call runs twice, and each ends with one result.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use headstall_store::{
    Billing, Closing, Commit, Ending, Events, Lease, SessionSummary, TurnHeader,
};
use headstall_types::ids::random_hex;
use headstall_types::limits::{Budget, Limits};
use headstall_types::quota::{Account, Memory};
use headstall_types::{Entry, Error, Message, Origin, Result, ToolCall, ToolResult, Usage, text};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use super::{History, HistoryCache, Trajectory, context};

/// Enough for the model to hear that its tenant is over `storedMib`, and to clean up.
const GRACE_BYTES: usize = 256 << 10;

/// Never drop one of this type's futures halfway, or the history in memory would miss stored
/// entries.
pub struct Transcript {
    lease: Lease,
    history: Arc<History>,
    trajectory: Arc<Trajectory>,
    cache: Arc<HistoryCache>,
    /// How many bytes the turn may still add.
    room: Budget,
    account: Option<Arc<Account>>,
    /// What the turn has added counts as this.
    memory: Mutex<Memory>,
    /// How many bytes it may still add while its tenant is over `storedMib`.
    grace: Budget,
    kept_turns: u32,
    /// Held from choosing an entry's id until it is in the history.
    writing: tokio::sync::Mutex<()>,
    calls: Mutex<Calls>,
    /// The ids of the submissions that the turn has taken.
    submissions: Mutex<Vec<String>>,
}

#[derive(Default)]
struct Calls {
    used_ids: HashSet<String>,
    /// The committed calls that have no result.
    open: BTreeMap<String, ToolCall>,
    started: HashSet<String>,
    /// The open calls whose arguments the harness has changed.
    repaired: HashSet<String>,
}

/// An entry that has yet to be committed.
pub struct Draft {
    pub message: Message,
    /// What is stored in place of `message`. The model reads `message` until the turn ends.
    pub stored: Option<Message>,
    /// A harness reported this entry, and the host did not observe it.
    pub reported: bool,
    /// The id of the inbox message that this entry consumes.
    pub ticket: Option<i64>,
    /// That message's id as a submission, if it is one.
    pub submission: Option<String>,
    /// The id of the outbox row that this entry delivers.
    pub outgoing: Option<i64>,
    /// The charge for the request that produced this entry. Both are committed together.
    pub billing: Option<Box<Billing>>,
    pub origin: Origin,
}

impl From<Message> for Draft {
    fn from(message: Message) -> Self {
        Self {
            message,
            stored: None,
            reported: false,
            ticket: None,
            submission: None,
            outgoing: None,
            billing: None,
            origin: Origin::User,
        }
    }
}

impl Draft {
    pub fn reported(message: Message) -> Self {
        Self { reported: true, ..message.into() }
    }
}

impl Transcript {
    pub fn new(
        lease: Lease,
        history: Arc<History>,
        trajectory: Arc<Trajectory>,
        cache: Arc<HistoryCache>,
        limits: &Limits,
        account: Option<Arc<Account>>,
    ) -> Self {
        let mut calls = Calls::default();
        history.read(|entries| entries.iter().for_each(|entry| calls.record(&entry.message)));
        let limit = limits.turn_history_mib;
        let overflow = format!("the turn added over {limit} to the history");
        Self {
            room: Budget::new(limit.bytes(), overflow, "turnHistoryMib"),
            memory: Memory::of(account.as_ref()).into(),
            grace: Budget::new(GRACE_BYTES, String::new(), ""),
            account,
            kept_turns: limits.trajectory_turns.0.get(),
            writing: Default::default(),
            calls: calls.into(),
            submissions: Mutex::default(),
            lease,
            history,
            trajectory,
            cache,
        }
    }

    /// Counts `bytes` against the turn's limit and its tenant's quotas. Call it before keeping a
    /// harness's data.
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        self.room.spend(bytes)?;
        if let Some(Err(over)) = self.account.as_ref().map(|account| account.stored.check(bytes)) {
            self.grace.spend(bytes).map_err(|_| over)?;
        }
        self.memory.lock().grow(bytes)
    }

    /// True if the latest write has just found the inbox empty. `false` means that it is not known.
    pub fn is_inbox_empty(&self) -> bool {
        self.lease.is_inbox_empty()
    }

    /// Commits a turn's prompts, after a result for each open call that they do not answer. Returns
    /// the id of the first prompt.
    pub async fn begin(&self, header: TurnHeader, prompts: Vec<Draft>) -> Result<u64> {
        let answered = prompts.iter().filter_map(|draft| match &draft.message {
            Message::Tool(result) => Some(&*result.call_id),
            _ => None,
        });
        let mut drafts = self.calls.lock().results_for_open_calls(&Vec::from_iter(answered));
        let first = self.history.next_id() + drafts.len() as u64;
        drafts.extend(prompts);
        self.commit(Some(header), drafts).await.map(|_| first)
    }

    /// Gives each open call a result, but for those whose result the next turn is to bring.
    pub async fn close_open_calls(&self, except: &[ToolCall]) -> Result<()> {
        let except = Vec::from_iter(except.iter().map(|call| &*call.id));
        let results = self.calls.lock().results_for_open_calls(&except);
        self.append_all(results).await.map(drop)
    }

    pub fn submissions(&self) -> Vec<String> {
        self.submissions.lock().clone()
    }

    pub async fn configure(&self, session: SessionSummary) -> Result<()> {
        self.lease.configure(session).await
    }

    pub async fn publish(&self, events: &Events) -> Result<()> {
        self.lease.publish(events).await
    }

    pub fn is_watched(&self) -> bool {
        self.lease.is_watched()
    }

    /// Ends the turn and the lease.
    pub async fn close(&self, spent: Usage, last_step: Value, ending: Ending) -> Result<()> {
        let first_needed = self.history.read(context::first_needed);
        self.cache.put(self.lease.key().clone(), self.history.stored(first_needed, usize::MAX));
        let (steps, kept_turns) = (self.trajectory.finish(last_step), self.kept_turns);
        self.lease.close(Closing { spent, steps, kept_turns, ending, first_needed }).await
    }

    /// Returns the entry's id.
    pub async fn append(&self, draft: impl Into<Draft>) -> Result<u64> {
        self.append_all(vec![draft.into()]).await
    }

    /// Returns the id of the last entry.
    pub async fn append_all(&self, drafts: Vec<Draft>) -> Result<u64> {
        self.commit(None, drafts).await
    }

    /// Replaces a model's call id if it is missing, used already, or unfit for some provider.
    /// An id that is not reserved can still be used for a call of the harness's own.
    pub fn assign_call_id(&self, id: &mut String, reserve: bool) {
        let mut calls = self.calls.lock();
        while !text::is_plain_name(id, ToolCall::MAX_ID_BYTES) || calls.used_ids.contains(id) {
            *id = format!("call_{}", random_hex());
        }
        if reserve {
            calls.used_ids.insert(id.clone());
        }
    }

    /// Gives one of the model's calls other arguments, with which it can then be started.
    pub fn repair_call(&self, call: ToolCall) -> Result<()> {
        let Calls { open, started, repaired, .. } = &mut *self.calls.lock();
        let asked = open.get_mut(&call.id).filter(|asked| asked.name == call.name);
        let Some(asked) = asked.filter(|_| !started.contains(&call.id)) else {
            return Err(Error::invalid_request(format!(
                "the model has no call `{}` of `{}` that is still to be made",
                call.id, call.name
            )));
        };
        repaired.insert(call.id.clone());
        *asked = call;
        Ok(())
    }

    /// Whether `call` is committed just so, and has no result.
    pub fn is_open(&self, call: &ToolCall) -> bool {
        self.calls.lock().open.get(&call.id) == Some(call)
    }

    pub fn was_repaired(&self, id: &str) -> bool {
        self.calls.lock().repaired.contains(id)
    }

    /// Marks `call` as started, so that it cannot run twice. Returns whether it is committed yet.
    pub fn start_call(&self, call: &ToolCall) -> Result<bool> {
        let mut calls = self.calls.lock();
        let refuse = |why| Err(Error::invalid_request(format!("call `{}` {why}", call.id)));
        let is_committed = match calls.open.get(&call.id) {
            _ if calls.started.contains(&call.id) => {
                return refuse("has been made already; no call runs twice");
            }
            Some(committed) if committed == call => true,
            Some(_) => {
                return refuse(
                    "differs from what the model asked for; pass it unchanged, or use a new id",
                );
            }
            None if calls.used_ids.contains(&call.id) => {
                return refuse("has a result already; use a new id");
            }
            None => false,
        };
        calls.used_ids.insert(call.id.clone());
        calls.started.insert(call.id.clone());
        Ok(is_committed)
    }

    async fn commit(&self, header: Option<TurnHeader>, drafts: Vec<Draft>) -> Result<u64> {
        let _writing = self.writing.lock().await;
        let (mut commit, mut live) = (Commit { header, ..Commit::default() }, Vec::new());
        let (first, at) = (self.history.next_id(), Timestamp::now());
        for (draft, id) in drafts.into_iter().zip(first..) {
            let message = Arc::new(draft.message);
            let mut stored = draft.stored.map_or_else(|| message.clone(), Arc::new);
            if self.trajectory.masker.has_any() {
                Arc::make_mut(&mut stored).edit_text(|text| self.trajectory.masker.mask(text));
            }
            let mut entry = Entry::new(id, at, draft.reported, stored);
            entry.origin = draft.origin;
            commit.entries.push(entry.clone());
            commit.taken.extend(draft.ticket);
            commit.submissions.extend(draft.submission);
            commit.delivered.extend(draft.outgoing);
            commit.billing = commit.billing.or(draft.billing.map(|billing| *billing));
            live.push((entry, message));
        }
        if !live.is_empty() {
            let submissions = commit.submissions.clone();
            self.lease.commit(Commit { steps: self.trajectory.take(), ..commit }).await?;
            self.submissions.lock().extend(submissions);
            let mut calls = self.calls.lock();
            for (entry, message) in live {
                calls.record(&message);
                self.history.push(entry, message);
            }
        }
        Ok(self.history.next_id() - 1)
    }
}

impl Calls {
    fn record(&mut self, message: &Message) {
        for call in message.calls() {
            self.used_ids.insert(call.id.clone());
            self.open.insert(call.id.clone(), call.clone());
        }
        if let Message::Tool(result) = message {
            self.open.remove(&result.call_id);
        }
    }

    fn results_for_open_calls(&self, except: &[&str]) -> Vec<Draft> {
        self.open
            .keys()
            .filter(|id| !except.contains(&id.as_str()))
            .map(|id| Message::Tool(ToolResult::interrupted(id)).into())
            .collect()
    }
}

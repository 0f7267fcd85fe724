//! A session's history during a turn. It sees to it that no call runs twice, and that each ends
//! with one result.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use headstall_store::{Closing, Commit, Events, Lease, SessionSummary, TurnHeader};
use headstall_types::Origin;
use headstall_types::ids::random_hex;
use headstall_types::message::History;
use headstall_types::{Entry, Error, Message, Result, ToolCall, ToolResult, text};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Trajectory;

/// No future of this type may be dropped halfway, or memory would fall behind storage.
pub struct Transcript {
    lease: Lease,
    stored: History,
    trajectory: Arc<Trajectory>,

    /// Held from choosing an entry's id until it is in `state`.
    writing: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// As the model reads them in this turn.
    entries: Vec<Entry>,
    call_ids: HashSet<String>,
    /// The committed calls that have no result.
    open: BTreeMap<String, ToolCall>,
    started: HashSet<String>,
}

/// An entry to be.
pub struct Draft {
    pub message: Message,
    /// What is stored in its place. The model reads `message` until the turn ends.
    pub stored: Option<Message>,
    /// A harness says that it happened.
    pub reported: bool,
    /// The message in the inbox that it stands for.
    pub ticket: Option<i64>,
    /// The row of the outbox that it delivers.
    pub outgoing: Option<i64>,
    pub origin: Origin,
}

impl From<Message> for Draft {
    fn from(message: Message) -> Self {
        Self {
            message,
            stored: None,
            reported: false,
            ticket: None,
            outgoing: None,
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
    pub fn new(lease: Lease, stored: History, trajectory: Arc<Trajectory>) -> Self {
        let mut state = State::default();
        stored.read(|entries| entries.iter().cloned().for_each(|entry| state.record(entry)));
        Self { lease, stored, trajectory, writing: Default::default(), state: state.into() }
    }

    /// Commits a turn's prompts, after a result for each call that a crash left open. Returns the
    /// id of the first.
    pub async fn begin(&self, header: TurnHeader, prompts: Vec<Draft>) -> Result<u64> {
        let mut drafts = self.state.lock().results_for_open_calls();
        let first = self.stored.next_id() + drafts.len() as u64;
        drafts.extend(prompts);
        self.commit(Some(header), drafts).await.map(|_| first)
    }

    pub async fn close_open_calls(&self) -> Result<()> {
        let results = self.state.lock().results_for_open_calls();
        self.append_all(results).await.map(drop)
    }

    pub async fn configure(&self, session: SessionSummary) -> Result<()> {
        self.lease.configure(session).await
    }

    pub async fn publish(&self, events: &Events) -> Result<()> {
        self.lease.publish(events).await
    }

    pub async fn close(&self, closing: Closing) -> Result<()> {
        self.lease.close(closing).await
    }

    /// Returns the entry's id.
    pub async fn append(&self, draft: impl Into<Draft>) -> Result<u64> {
        self.append_all(vec![draft.into()]).await
    }

    /// Returns the id of the last entry.
    pub async fn append_all(&self, drafts: Vec<Draft>) -> Result<u64> {
        self.commit(None, drafts).await
    }

    pub fn read<T>(&self, read: impl FnOnce(&[Entry]) -> T) -> T {
        read(&self.state.lock().entries)
    }

    /// Replaces a model's call id if it is missing, used already, or unfit for some provider.
    /// An id that is not reserved can still be used for a call of the harness's own.
    pub fn assign_call_id(&self, id: &mut String, reserve: bool) {
        let mut state = self.state.lock();
        while !text::is_plain_name(id, ToolCall::MAX_ID_BYTES) || state.call_ids.contains(id) {
            *id = format!("call_{}", random_hex());
        }
        if reserve {
            state.call_ids.insert(id.clone());
        }
    }

    /// Takes the one right to run `call`, and says whether it is committed yet.
    pub fn start_call(&self, call: &ToolCall) -> Result<bool> {
        let mut state = self.state.lock();
        let refuse = |why| Err(Error::invalid_request(format!("call `{}` {why}", call.id)));
        let is_committed = match state.open.get(&call.id) {
            _ if state.started.contains(&call.id) => {
                return refuse("has been made already; no call runs twice");
            }
            Some(committed) if committed == call => true,
            Some(_) => {
                return refuse(
                    "differs from what the model asked for; pass it unchanged, or use a new id",
                );
            }
            None if state.call_ids.contains(&call.id) => {
                return refuse("has a result already; use a new id");
            }
            None => false,
        };
        state.call_ids.insert(call.id.clone());
        state.started.insert(call.id.clone());
        Ok(is_committed)
    }

    async fn commit(&self, header: Option<TurnHeader>, drafts: Vec<Draft>) -> Result<u64> {
        let _writing = self.writing.lock().await;
        let (first, at) = (self.stored.next_id(), Timestamp::now());
        let taken = drafts.iter().filter_map(|draft| draft.ticket).collect();
        let delivered = drafts.iter().filter_map(|draft| draft.outgoing).collect();
        let entries = drafts.into_iter().zip(first..).map(|(draft, id)| {
            let entry = |message| {
                let mut entry = Entry::new(id, at, draft.reported, message);
                entry.origin = draft.origin.clone();
                entry
            };
            let live = Arc::new(draft.message);
            let mut stored = draft.stored.map_or_else(|| live.clone(), Arc::new);
            if self.trajectory.has_secrets() {
                Arc::make_mut(&mut stored).edit_text(|text| self.trajectory.mask(text));
            }
            (entry(live), entry(stored))
        });
        let (live, stored): (Vec<_>, Vec<_>) = entries.unzip();
        if !stored.is_empty() {
            let steps = self.trajectory.take();
            self.lease
                .commit(Commit { header, entries: stored.clone(), steps, taken, delivered })
                .await?;
            self.stored.extend(stored);
            let mut state = self.state.lock();
            live.into_iter().for_each(|entry| state.record(entry));
        }
        Ok(self.stored.next_id() - 1)
    }
}

impl State {
    fn record(&mut self, entry: Entry) {
        for call in entry.message.calls() {
            self.call_ids.insert(call.id.clone());
            self.open.insert(call.id.clone(), call.clone());
        }
        if let Message::Tool(result) = &*entry.message {
            self.open.remove(&result.call_id);
        }
        self.entries.push(entry);
    }

    fn results_for_open_calls(&self) -> Vec<Draft> {
        self.open.keys().map(|id| Message::Tool(ToolResult::interrupted(id)).into()).collect()
    }
}

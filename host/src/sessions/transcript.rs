//! A session's history during a turn. It sees to it that no call runs twice, and that each ends
//! with one result.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::ids::random_hex;
use crate::storage::{Lease, TurnHeader};
use crate::{Content, Entry, Error, Message, Result, ToolCall, ToolResult, Usage, text};

/// No future of this type may be dropped halfway, or memory would fall behind storage.
pub struct Transcript {
    lease: Box<dyn Lease>,
    /// Held from choosing an entry's id until it is in `state`.
    writing: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    call_ids: HashSet<String>,
    /// The committed calls that have no result.
    open: BTreeMap<String, ToolCall>,
    started: HashSet<String>,
}

impl Transcript {
    /// Commits a turn's prompt, after a result for each call that a crash left open.
    pub async fn begin(
        lease: Box<dyn Lease>,
        stored: Vec<Entry>,
        header: TurnHeader,
        prompt: Vec<Content>,
    ) -> Result<Self> {
        let mut state = State::default();
        stored.into_iter().for_each(|entry| state.record(entry));
        let mut messages = state.results_for_open_calls();
        messages.push(Message::User { content: prompt });
        let transcript = Self { lease, writing: Default::default(), state: state.into() };
        transcript.commit(Some(header), messages, false).await?;
        Ok(transcript)
    }

    /// Closes the open calls, adds the harness's own `answer` if it has one, and syncs.
    pub async fn end(&self, answer: Option<Message>, spent: Usage) -> Result<()> {
        let results = self.state.lock().results_for_open_calls();
        self.commit(None, results, false).await?;
        self.commit(None, Vec::from_iter(answer), true).await?;
        self.lease.sync(spent).await
    }

    /// Commits what the host saw happen, and returns the entry's id.
    pub async fn append(&self, message: Message) -> Result<u64> {
        self.commit(None, vec![message], false).await
    }

    /// Commits what a harness says happened.
    pub async fn append_reported(&self, message: Message) -> Result<u64> {
        self.commit(None, vec![message], true).await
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

    /// Returns the id of the last entry.
    async fn commit(
        &self,
        header: Option<TurnHeader>,
        messages: Vec<Message>,
        reported: bool,
    ) -> Result<u64> {
        let _writing = self.writing.lock().await;
        let last = self.read(|entries| entries.last().map_or(0, |entry| entry.id));
        let at = Timestamp::now();
        let entry = |(message, id)| Entry { id, at, reported, message: Arc::new(message) };
        let entries: Vec<_> = messages.into_iter().zip(last + 1..).map(entry).collect();
        let Some(last) = entries.last().map(|entry| entry.id) else { return Ok(last) };
        self.lease.commit(header, entries.clone()).await?;
        let mut state = self.state.lock();
        entries.into_iter().for_each(|entry| state.record(entry));
        Ok(last)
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

    fn results_for_open_calls(&self) -> Vec<Message> {
        self.open.keys().map(|id| Message::Tool(ToolResult::interrupted(id))).collect()
    }
}

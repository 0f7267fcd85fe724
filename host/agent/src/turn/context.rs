//! Builds what a model reads, from the history that a harness selects and the context engine edits.

use std::sync::Arc;

use headstall_sandbox::contract::exports::context_engine::{Assembly, AssemblyRequest};
use headstall_sandbox::contract::imports::types::{self, ContextItem};
use headstall_sandbox::contract::{messages, unknown_case};
use headstall_types::limits::Mib;
use headstall_types::{Entry, Error, ErrorCode, Message, Result};
use parking_lot::Mutex;

use super::engine::ContextEngine;
use super::setup::TurnSetup;
use crate::event_sink::EventSink;
use crate::session::history::{History, context};

pub struct Context {
    /// The id of the turn's first prompt.
    pub first_entry: u64,
    pub engine: Option<ContextEngine>,
    history: Arc<History>,
    events: Arc<EventSink>,
    window: Option<u32>,
    request_limit: Mib,
    /// The system prompt, without the engine's addition.
    own_system: Arc<str>,
    shaped: Mutex<Shaped>,
}

struct Shaped {
    system: Arc<str>,
    /// The engine's replacement for the conversation before this turn.
    past: Option<Vec<Arc<Message>>>,
    /// The messages in `past` that the engine wrote itself.
    recalled: Vec<types::Message>,
}

impl Context {
    pub fn new(setup: &TurnSetup, system: String) -> Self {
        let system = Arc::<str>::from(system);
        Self {
            first_entry: setup.first_entry,
            engine: ContextEngine::new(setup),
            history: setup.history.clone(),
            events: setup.events.clone(),
            window: setup.models[0].context_window,
            request_limit: setup.limits().model_request_mib,
            shaped: Shaped { system: system.clone(), past: None, recalled: Vec::new() }.into(),
            own_system: system,
        }
    }

    pub fn system(&self) -> Arc<str> {
        self.shaped.lock().system.clone()
    }

    /// The messages that the engine wrote itself, and the notifications since the last reply.
    pub fn recalled(&self) -> Vec<types::Message> {
        let notifications = self.history.read(|entries| {
            context::latest_notifications(context::range(entries, 1, self.first_entry - 1))
        });
        [self.shaped.lock().recalled.clone(), messages(&notifications)].concat()
    }

    /// The conversation before this turn.
    pub fn past(&self) -> Vec<Arc<Message>> {
        let shaped = self.shaped.lock().past.clone();
        let whole = || self.history.read(|all| context::conversation(all, self.first_entry - 1));
        context::for_model(shaped.unwrap_or_else(whole))
    }

    /// Up to `limit` entries as they are stored, each with its size as the model reads it.
    pub async fn entries(&self, first: u64, limit: usize) -> Result<Vec<types::Entry>> {
        self.history.load_from(first).await?;
        let stored = self.history.stored(first, limit).into_iter().map(types::Entry::from);
        Ok(self.history.read(|live| {
            let refused = context::refused_ranges(live);
            let describe = |(mut entry, live): (types::Entry, &Entry)| {
                entry.tokens = live.message.tokens() as u64;
                if refused.iter().any(|range| range.contains(&entry.id)) {
                    entry.extra = Some(r#"{"refused":true}"#.into());
                }
                entry
            };
            stored.zip(context::range(live, first, u64::MAX)).map(describe).collect()
        }))
    }

    /// Lets the context engine, if there is one, reshape the past and add to the system prompt.
    pub async fn assemble(&self) {
        let Some(engine) = &self.engine else { return };
        let request = AssemblyRequest {
            turn_start: self.first_entry,
            context_window: self.window,
            extra: None,
        };
        let Assembly { system_addition, context, .. } = (engine.assemble(request).await)
            .unwrap_or(Assembly { system_addition: None, context: None, extra: None });

        let own = context.iter().flatten().filter_map(|item| match item {
            ContextItem::Message(message) => Some(message.clone()),
            _ => None,
        });
        let recalled = own.collect();
        let warn =
            |error: &_| self.events.warn(format_args!("ignoring the context engine: {error}"));
        let past = match context {
            Some(items) => self.resolve_past(items).await.inspect_err(warn).ok(),
            None => None,
        };
        let addition = system_addition.map(|text| format!("\n\n{text}")).unwrap_or_default();
        let system = format!("{}{addition}", self.own_system).into();
        *self.shaped.lock() = Shaped { system, past, recalled };
    }

    /// Resolves a harness's `items` to messages, in a form that providers accept.
    pub async fn messages(&self, items: Vec<ContextItem>) -> Result<Vec<Arc<Message>>> {
        self.load(&items).await?;
        let resolve =
            |all: &[Entry]| resolve(items, all, &self.conversation(all), self.request_limit);
        Some(context::for_model(self.history.read(resolve)?))
            .filter(|messages| !messages.is_empty())
            .ok_or_else(|| Error::invalid_request("the request has no messages"))
    }

    async fn resolve_past(&self, items: Vec<ContextItem>) -> Result<Vec<Arc<Message>>> {
        self.load(&items).await?;
        let last = self.first_entry - 1;
        self.history.read(|all| {
            let conversation = context::conversation(all, last);
            resolve(items, context::range(all, 1, last), &conversation, self.request_limit)
        })
    }

    /// Loads the entries that `items` name, which may have been compacted away.
    async fn load(&self, items: &[ContextItem]) -> Result<()> {
        let first_of = |item: &ContextItem| match item {
            ContextItem::Entries(range) => range.first,
            _ => u64::MAX,
        };
        self.history.load_from(items.iter().map(first_of).min().unwrap_or(u64::MAX)).await
    }

    fn conversation(&self, entries: &[Entry]) -> Vec<Arc<Message>> {
        match &self.shaped.lock().past {
            // Once a compaction has cut into this turn, its summary is needed, so the engine's
            // version of the past no longer applies.
            Some(past) if context::first_kept(entries) <= self.first_entry => {
                let own = context::range(entries, self.first_entry, u64::MAX);
                past.iter().chain(own.iter().map(|entry| &entry.message)).cloned().collect()
            }
            _ => context::conversation(entries, u64::MAX),
        }
    }
}

fn resolve(
    items: Vec<ContextItem>,
    entries: &[Entry],
    conversation: &[Arc<Message>],
    limit: Mib,
) -> Result<Vec<Arc<Message>>> {
    let (mut messages, mut size) = (Vec::new(), 0);
    for item in items {
        let known = messages.len();
        match item {
            ContextItem::Conversation => messages.extend_from_slice(conversation),
            ContextItem::Entries(range) => {
                let named = context::range(entries, range.first, range.last);
                messages.extend(named.iter().map(|entry| entry.message.clone()));
            }
            ContextItem::Message(message) => messages.push(Arc::new(message.try_into()?)),
            ContextItem::Other(_) => return Err(unknown_case("context-item")),
        }
        size += messages[known..].iter().map(|message| message.size()).sum::<usize>();
        if size > limit.bytes() {
            let message = format!(
                "the request is over {limit}; start a new session, or raise limits.modelRequestMib"
            );
            return Err(Error::new(ErrorCode::ContextOverflow, message));
        }
    }
    Ok(messages)
}

//! What a model reads: the history, as a harness names it and the context engine shapes it.

use std::sync::Arc;

use headstall_sandbox::contract::exports::context_engine::{Assembly, AssemblyRequest};
use headstall_sandbox::contract::imports::types::{self, ContextItem};
use headstall_sandbox::contract::unknown_case;
use headstall_types::limits::Mib;
use headstall_types::{Entry, Error, ErrorCode, Message, Result};
use parking_lot::Mutex;

use super::live::Turn;
use crate::session::history::context;

pub struct Context {
    /// The id of the turn's first prompt.
    pub first_entry: u64,
    /// Without the engine's addition.
    own_system: String,
    shaped: Mutex<Shaped>,
}

struct Shaped {
    system: Arc<str>,
    /// What the engine has put in place of all before the turn.
    past: Option<Vec<Arc<Message>>>,
    /// The part of that which it wrote itself.
    recalled: Vec<types::Message>,
}

impl Context {
    pub fn new(system: String, first_entry: u64) -> Self {
        let shaped = Shaped { system: system.as_str().into(), past: None, recalled: Vec::new() };
        Self { first_entry, own_system: system, shaped: shaped.into() }
    }

    pub fn system(&self) -> Arc<str> {
        self.shaped.lock().system.clone()
    }

    pub fn recalled(&self) -> Vec<types::Message> {
        self.shaped.lock().recalled.clone()
    }

    pub fn past(&self, entries: &[Entry]) -> Vec<Arc<Message>> {
        let shaped = self.shaped.lock().past.clone();
        context::for_model(
            shaped.unwrap_or_else(|| context::conversation(entries, self.first_entry - 1)),
        )
    }

    fn conversation(&self, entries: &[Entry]) -> Vec<Arc<Message>> {
        match &self.shaped.lock().past {
            // Once a compaction has cut into the turn, only its summary can stand for that.
            Some(past) if context::first_kept(entries) <= self.first_entry => {
                let own = context::range(entries, self.first_entry, u64::MAX);
                past.iter().chain(own.iter().map(|entry| &entry.message)).cloned().collect()
            }
            _ => context::conversation(entries, u64::MAX),
        }
    }
}

impl Turn {
    /// Asks the context engine, if there is one.
    pub(super) async fn assemble(&self) {
        let Some(engine) = self.hooks.engine() else { return };
        let Context { first_entry, own_system, shaped } = &self.context;
        let context_window = self.models[0].context_window;
        let request = AssemblyRequest { turn_start: *first_entry, context_window, extra: None };
        let assembly = engine.assemble(request).await;
        let Assembly { system_addition, context, .. } =
            assembly.unwrap_or(Assembly { system_addition: None, context: None, extra: None });

        let own = context.iter().flatten().filter_map(|item| match item {
            ContextItem::Message(message) => Some(message.clone()),
            _ => None,
        });
        let recalled = own.collect();
        let past = context.and_then(|items| {
            let resolved = self.transcript.read(|entries| {
                let conversation = context::conversation(entries, first_entry - 1);
                let before = context::range(entries, 1, first_entry - 1);
                resolve(items, before, &conversation, self.limits().model_request_mib)
            });
            let warn = |error: &_| {
                self.hooks.events.warn(format_args!("ignoring the context engine: {error}"))
            };
            resolved.inspect_err(warn).ok()
        });
        let addition = system_addition.map(|text| format!("\n\n{text}")).unwrap_or_default();
        *shaped.lock() =
            Shaped { system: format!("{own_system}{addition}").into(), past, recalled };
    }

    /// The messages that a harness's `items` stand for, as a provider takes them.
    pub(super) fn messages(&self, items: Vec<ContextItem>) -> Result<Vec<Arc<Message>>> {
        let limit = self.limits().model_request_mib;
        let messages = self
            .transcript
            .read(|entries| resolve(items, entries, &self.context.conversation(entries), limit));
        Some(context::for_model(messages?))
            .filter(|messages| !messages.is_empty())
            .ok_or_else(|| Error::invalid_request("the request has no messages"))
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

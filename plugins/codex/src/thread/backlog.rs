//! What is in the host's history, or its prompt, and has yet to reach the thread.

use headstall_sdk::state::Session;
use headstall_sdk::{EntryBody, EntryId, Message, Part, Result, Turn};
use serde_json::Value;

use super::seed;

/// The first entry that no thread has been given.
const UNSENT: &str = "unsent";
/// Steering that Codex has accepted and not yet read, which an interrupt would lose.
const UNREAD: &str = "unread";
/// The instructions that the thread's model has read last.
const INSTRUCTIONS: &str = "instructions";

/// If Codex fails before it takes the turn's prompt, the next turn passes that on.
pub fn note_prompt(turn: &Turn) -> Result<()> {
    match Session.get::<EntryId>(UNSENT)? {
        Some(_) => Ok(()),
        None => Session.set(UNSENT, &turn.first_entry()),
    }
}

pub fn note_prompt_taken() -> Result<()> {
    Session.remove(UNSENT)
}

pub fn note_unread(texts: &[String]) -> Result<()> {
    Session.set(UNREAD, &texts)
}

/// A compaction leaves only the instructions that the thread was loaded with.
pub fn note_compaction(turn: &Turn) -> Result<()> {
    Session.set(INSTRUCTIONS, &turn.system_prompt())
}

pub(super) fn note_delivered(turn: &Turn) -> Result<()> {
    if Session.get::<EntryId>(UNSENT)?.is_some() {
        Session.set(UNSENT, &turn.first_entry())?;
    }
    Session.remove(UNREAD)?;
    Session.set(INSTRUCTIONS, &turn.system_prompt())
}

pub(super) fn of_new_thread(turn: &Turn, is_under_way: bool) -> Vec<Value> {
    let mut past = turn.past();
    if is_under_way {
        past.extend(messages(turn, turn.first_entry(), EntryId::MAX));
    }
    seed::items(&past)
}

pub(super) fn of_resumed_thread(turn: &Turn, is_under_way: bool) -> Result<Vec<Value>> {
    let unread = Session.get::<Vec<String>>(UNREAD)?.into_iter().flatten();
    let mut missed = Vec::from_iter(unread.map(|text| Message::User(vec![Part::Text(text)])));
    if let Some(first) = Session.get(UNSENT)? {
        missed.extend(messages(turn, first, turn.first_entry()));
    }
    if !is_under_way {
        missed.extend(turn.recalled());
    }
    let read: String = Session.get(INSTRUCTIONS)?.unwrap_or_default();
    Ok(seed::amendment(&read, &turn.system_prompt())
        .into_iter()
        .chain(seed::items(&missed))
        .collect())
}

fn messages(turn: &Turn, first: EntryId, end: EntryId) -> impl Iterator<Item = Message> {
    let count = end.saturating_sub(first).try_into().unwrap_or(u32::MAX);
    let said = |body| if let EntryBody::Message(message) = body { Some(message) } else { None };
    turn.history(first, count).into_iter().filter_map(move |entry| said(entry.body))
}

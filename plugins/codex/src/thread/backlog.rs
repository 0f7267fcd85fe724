//! What is in the host's history, or its prompt, and has yet to reach the thread.

use backend::past;
use headstall_sdk::state::Session;
use headstall_sdk::{Message, Part, Result, Turn};
use serde_json::Value;

use super::seed;

/// Steering that Codex has accepted and not yet read, which an interrupt would lose.
const UNREAD: &str = "unread";
/// The instructions that the thread's model read most recently.
const INSTRUCTIONS: &str = "instructions";

pub fn note_unread(texts: &[String]) -> Result<()> {
    Session.set(UNREAD, &texts)
}

/// A compaction leaves only the instructions that the thread was loaded with.
pub fn note_compaction(turn: &Turn) -> Result<()> {
    Session.set(INSTRUCTIONS, &turn.system_prompt())
}

pub(super) fn note_delivered(turn: &Turn) -> Result<()> {
    past::note_caught_up(turn)?;
    Session.remove(UNREAD)?;
    Session.set(INSTRUCTIONS, &turn.system_prompt())
}

pub(super) fn of_new_thread(turn: &Turn, is_under_way: bool) -> Vec<Value> {
    seed::items(&past::whole(turn, is_under_way))
}

pub(super) fn of_resumed_thread(turn: &Turn, is_under_way: bool) -> Result<Vec<Value>> {
    let unread = Session.get::<Vec<String>>(UNREAD)?.into_iter().flatten();
    let mut missed = Vec::from_iter(unread.map(|text| Message::User(vec![Part::Text(text)])));
    missed.extend(past::missed(turn, is_under_way)?);
    let read: String = Session.get(INSTRUCTIONS)?.unwrap_or_default();
    Ok(seed::amendment(&read, &turn.system_prompt())
        .into_iter()
        .chain(seed::items(&missed))
        .collect())
}

//! Finds the messages of the host's history that the backend has not seen.

use headstall_sdk::state::Session;
use headstall_sdk::{EntryBody, EntryId, Message, Part, Result, Turn};
use serde_json::Value;

/// The first entry that the backend has not been given.
const UNSENT: &str = "unsent";
/// About 100,000 tokens, which leaves most of a window free.
const MAX_BYTES: usize = 400 << 10;
/// The most that is kept of a tool's result, as in pi's summaries.
const MAX_RESULT_BYTES: usize = 2_000;

/// Marks the turn's prompt as unsent, so that the next turn passes it on if the backend fails
/// before receiving it.
pub fn note_prompt(turn: &Turn) -> Result<()> {
    match Session.get::<EntryId>(UNSENT)? {
        Some(_) => Ok(()),
        None => Session.set(UNSENT, &turn.first_entry()),
    }
}

/// Records that the backend has everything from before this turn.
pub fn note_caught_up(turn: &Turn) -> Result<()> {
    match Session.get::<EntryId>(UNSENT)? {
        Some(first) if first < turn.first_entry() => Session.set(UNSENT, &turn.first_entry()),
        _ => Ok(()),
    }
}

pub fn note_prompt_taken() -> Result<()> {
    Session.remove(UNSENT)
}

/// The whole history, for a backend that starts with none.
pub fn whole(turn: &Turn, is_under_way: bool) -> Vec<Message> {
    let mut past = turn.past();
    if is_under_way {
        past.extend(messages(turn, turn.first_entry(), EntryId::MAX));
    }
    past
}

/// The messages that a backend with its own history has missed.
pub fn missed(turn: &Turn, is_under_way: bool) -> Result<Vec<Message>> {
    let unsent = Session
        .get(UNSENT)?
        .into_iter()
        .flat_map(|first| messages(turn, first, turn.first_entry()));
    let mut missed = Vec::from_iter(unsent);
    if !is_under_way {
        missed.extend(turn.recalled());
    }
    Ok(missed)
}

/// The turn's prompt, preceded by the history that the backend lacks. This is for a backend that
/// cannot be given history separately.
pub fn prompt(turn: &Turn, is_new: bool, is_under_way: bool) -> Result<Vec<Part>> {
    let lacking = if is_new { whole(turn, is_under_way) } else { missed(turn, is_under_way)? };
    let lines = String::from_iter(
        lines(&lacking).iter().map(|(role, text)| format!("<{role}>\n{text}\n</{role}>\n")),
    );
    let earlier = (!lines.is_empty())
        .then(|| format!("<earlier-conversation>\n{lines}</earlier-conversation>\n"));
    let input = if is_under_way { vec![Part::Text("Go on.".into())] } else { turn.input() };
    Ok(earlier.map(Part::Text).into_iter().chain(input).collect())
}

/// The role and the text of the latest of `messages` that fit. A call shows the shape of its
/// arguments, and no value.
pub fn lines(messages: &[Message]) -> Vec<(&'static str, String)> {
    let mut room = MAX_BYTES;
    let lines = messages.iter().rev().filter_map(render).filter(|(_, text)| !text.is_empty());
    let fitting = lines.map_while(|(role, text)| {
        let kept = clip(&text, room.min(MAX_BYTES / 2));
        (room > 0).then(|| {
            room = room.saturating_sub(kept.len());
            (role, kept)
        })
    });
    let mut lines: Vec<_> = fitting.collect();
    lines.reverse();
    lines
}

fn messages(turn: &Turn, first: EntryId, end: EntryId) -> impl Iterator<Item = Message> {
    let count = end.saturating_sub(first).try_into().unwrap_or(u32::MAX);
    let said = |body| if let EntryBody::Message(message) = body { Some(message) } else { None };
    turn.history(first, count).into_iter().filter_map(move |entry| said(entry.body))
}

fn render(message: &Message) -> Option<(&'static str, String)> {
    let (role, parts) = match message {
        Message::User(parts) => ("user", parts),
        Message::Assistant(parts) => ("assistant", parts),
        Message::ToolResult(result) => {
            let what = if result.is_error { "failed" } else { "returned" };
            let text = clip(&result.text(), MAX_RESULT_BYTES);
            return Some(("assistant", format!("[Call {} {what}: {text:?}]", result.call_id)));
        }
        Message::Other(_) => return None,
    };
    let lines = parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(text.clone()),
        Part::Image(_) => Some("[An image]".into()),
        Part::ToolCall(call) => {
            let arguments = shape(&call.parse().unwrap_or_default());
            Some(format!("[Call {}: {} {arguments}]", call.id, call.name))
        }
        Part::Reasoning(_) | Part::Other(_) => None,
    });
    Some((role, lines.collect::<Vec<_>>().join("\n")))
}

fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), shape(field))).collect()
        }
        Value::Array(items) => items.iter().take(1).map(shape).collect(),
        Value::String(_) => "string".into(),
        Value::Number(_) => "number".into(),
        Value::Bool(_) => "boolean".into(),
        Value::Null => Value::Null,
    }
}

pub fn clip(text: &str, limit: usize) -> String {
    let end = text.floor_char_boundary(limit);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_past_keeps_its_end() {
        let said = |turn| Message::User(vec![Part::Text(format!("{turn} {}", "é".repeat(5_000)))]);
        let kept = lines(&Vec::from_iter((0..500).map(said)));
        assert!(kept.iter().map(|(_, text)| text.len()).sum::<usize>() < MAX_BYTES + 10);
        assert!(kept.last().unwrap().1.starts_with("499 "));
    }
}

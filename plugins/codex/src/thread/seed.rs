//! Gives a thread the messages that did not happen in it.

use backend::past;
use headstall_sdk::Message;
use serde_json::{Value, json};

/// Enough quoted text for the model to find the place in its instructions.
const QUOTED_CHARACTERS: usize = 80;

pub fn items(messages: &[Message]) -> Vec<Value> {
    past::lines(messages).iter().map(|(role, text)| item(role, text)).collect()
}

/// A message that tells a resumed thread how its instructions have changed. Otherwise new
/// instructions reach it only after a compaction.
pub fn amendment(old: &str, new: &str) -> Option<Value> {
    let lines = old.split_inclusive('\n').zip(new.split_inclusive('\n'));
    let same = lines.take_while(|(old, new)| old == new).map(|(line, _)| line.len()).sum();
    let (kept, changed) = new.split_at(same);
    let quoted = kept[kept.floor_char_boundary(same.saturating_sub(QUOTED_CHARACTERS))..].trim();
    let text = format!(
        "Your instructions have changed. All that followed {quoted:?} in them is now only this:\n\n{changed}"
    );
    (old != new).then(|| item("developer", &text))
}

fn item(role: &str, text: &str) -> Value {
    let kind = if role == "assistant" { "output_text" } else { "input_text" };
    json!({ "type": "message", "role": role, "content": [{ "type": kind, "text": text }] })
}

//! What a thread is told of things that did not happen in it.

use headstall_sdk::{Message, Part};
use serde_json::{Value, json};

/// About 100,000 tokens, which leaves most of a window free.
const MAX_BYTES: usize = 400 << 10;
/// As in pi's summaries.
const MAX_RESULT_BYTES: usize = 2_000;
/// Enough to find the place.
const QUOTED_CHARACTERS: usize = 80;

/// The latest of `messages` that fit. A call shows the shape of its arguments, and no value.
pub fn items(messages: &[Message]) -> Vec<Value> {
    let mut room = MAX_BYTES;
    let lines = messages.iter().rev().filter_map(render).filter(|(_, text)| !text.is_empty());
    let fitting = lines.map_while(|(role, text)| {
        let kept = clip(&text, room.min(MAX_BYTES / 2));
        (room > 0).then(|| {
            room = room.saturating_sub(kept.len());
            item(role, &kept)
        })
    });
    let mut items: Vec<_> = fitting.collect();
    items.reverse();
    items
}

/// New instructions reach a resumed thread only after a compaction, so it is told what has changed.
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

fn item(role: &str, text: &str) -> Value {
    let kind = if role == "assistant" { "output_text" } else { "input_text" };
    json!({ "type": "message", "role": role, "content": [{ "type": kind, "text": text }] })
}

fn clip(text: &str, limit: usize) -> String {
    let end = text.floor_char_boundary(limit);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_past_keeps_its_end() {
        let said = |turn| Message::User(vec![Part::Text(format!("{turn} {}", "é".repeat(5_000)))]);
        let seeded = Value::from(items(&Vec::from_iter((0..500).map(said))));
        assert!(seeded.to_string().len() < MAX_BYTES + 10_000);
        let last = seeded.as_array().unwrap().last().unwrap();
        assert!(last["content"][0]["text"].as_str().unwrap().starts_with("499 "));
    }
}

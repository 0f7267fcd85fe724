//! What a scenario expects of a turn, and how that differs from what happened.

use std::path::Path;

use headstall_types::text;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use similar::TextDiff;
use wildmatch::WildMatchPattern;

use super::test_host::TurnRecord;
use crate::{Event, Outcome};

/// Has no wildcard for one character, since `?` is too common in text.
type Glob = WildMatchPattern<'*', '\0'>;

const CONTEXT_LINES: usize = 4;
/// As much of one value as a diff can show and still be read.
const MAX_SHOWN_BYTES: usize = 2_000;

/// Only what is given is compared. In text, `*` stands for anything.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    decisions: Option<Vec<Map<String, Value>>>,
    calls: Option<Vec<Map<String, Value>>>,
    requests: Option<Vec<Map<String, Value>>>,
    files: Option<Map<String, Value>>,
    /// Must appear in the text of the last model request.
    model_read: Option<String>,
    /// Must not appear in the text of the last model request.
    model_missed: Option<String>,
    usage: Option<Map<String, Value>>,
    answer: Option<String>,
    /// If this is absent, the turn must not fail.
    error: Option<Map<String, Value>>,
}

impl Expectation {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// A diff, unless the turn went as expected and the model gave all of its `scripted` replies.
    pub fn compare(
        &self,
        played: &TurnRecord,
        workspace: &Path,
        scripted: usize,
    ) -> Option<String> {
        let (mut wanted, found) = (json!(self), self.observe(played, workspace));
        let fields = wanted.as_object_mut()?;
        fields.retain(|key, value| !value.is_null() || key == "error");
        if played.model_requests.len() < scripted {
            fields.insert("replies".into(), scripted.into());
        }
        let (mut notes, mut has_hook_failed) = (String::new(), false);
        for event in &played.events {
            if let Event::Notice { message } = event {
                notes += &format!("notice: {message}\n");
                // A failed observer shows only as this notice, so it fails the scenario here.
                has_hook_failed |= message.starts_with("in ") && message.contains(", plugin `");
            }
        }
        let diff = difference(&wanted, &found).or(has_hook_failed.then(String::new));
        diff.map(|diff| diff + &notes)
    }

    fn observe(&self, played: &TurnRecord, workspace: &Path) -> Value {
        let (mut calls, mut decisions) = (Vec::<Value>::new(), Vec::new());
        for event in &played.events {
            match event {
                Event::ToolCall(call) => {
                    let arguments: Value =
                        serde_json::from_str(&call.arguments).unwrap_or_default();
                    calls.push(json!({ "id": call.id, "name": call.name, "arguments": arguments }));
                }
                Event::ToolResult { call_id, is_error, text, .. } => {
                    for call in calls.iter_mut().filter(|call| call["id"] == *call_id) {
                        (call["is_error"], call["result"]) = (json!(is_error), json!(text));
                    }
                }
                Event::Hook { hook, decision, detail, .. } => {
                    decisions.push(json!({ "hook": hook, "decision": decision, "detail": detail }));
                }
                _ => {}
            }
        }
        let paths = self.files.iter().flat_map(Map::keys);
        let content = |path: &String| match std::fs::read(workspace.join(path)) {
            Ok(bytes) => json!(String::from_utf8_lossy(&bytes)),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => json!(false),
            Err(cause) => json!({ "unreadable": cause.to_string() }),
        };
        let files = paths.map(|path| (path.clone(), content(path)));
        let read = played.model_requests.last().map(request_text).unwrap_or_default();
        let missed = self.model_missed.as_ref().filter(|glob| !is_in(glob, &read));
        let read = self.model_read.clone().filter(|glob| is_in(glob, &read)).unwrap_or(read);
        let (answer, error) = match &played.result.outcome {
            Outcome::Completed { text } => (Some(text), None),
            Outcome::Failed { error } => (None, Some(error)),
            Outcome::Interrupted => (None, None),
        };
        json!({
            "decisions": decisions,
            "calls": calls,
            "requests": played.http_requests,
            "files": Map::from_iter(files),
            "model_missed": missed.map_or(json!("(the model read it)"), |glob| json!(glob)),
            "model_read": read,
            "usage": played.result.usage,
            "replies": played.model_requests.len(),
            "answer": answer,
            "error": error,
        })
    }
}

/// A diff, unless `found` has all that is in `wanted`.
pub fn difference(wanted: &Value, found: &Value) -> Option<String> {
    let [wanted, found] =
        [wanted, &seen_through(wanted, found)].map(|value| lines("", value).concat());
    let diff = TextDiff::from_lines(&wanted, &found);
    let mut diff = diff.unified_diff();
    (wanted != found)
        .then(|| diff.context_radius(CONTEXT_LINES).header("expected", "actual").to_string())
}

fn is_in(glob: &str, text: &str) -> bool {
    Glob::new(&format!("*{glob}*")).matches(text)
}

/// All text in a model request, except for its tool definitions.
pub fn request_text(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(request_text).collect(),
        Value::Object(fields) => {
            let is_said = |key: &str| !["tools", "type", "role", "id", "model"].contains(&key);
            fields
                .iter()
                .filter(|(key, _)| is_said(key))
                .map(|(_, field)| request_text(field))
                .collect()
        }
        _ => String::new(),
    }
}

/// `found`, reduced to the keys in `wanted`. Text that matches its glob is replaced by that glob.
fn seen_through(wanted: &Value, found: &Value) -> Value {
    match (wanted, found) {
        (Value::String(glob), Value::String(text)) if Glob::new(glob).matches(text) => {
            wanted.clone()
        }
        (_, Value::String(text)) => text::clip(text, MAX_SHOWN_BYTES).into(),
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .map(|(key, field)| (key.clone(), seen_through(field, &found[key])))
            .collect(),
        (Value::Array(_), Value::Array(items)) => items
            .iter()
            .enumerate()
            .map(|(index, item)| seen_through(&wanted[index], item))
            .collect(),
        _ => found.clone(),
    }
}

/// A line for each value, with the keys that lead to it.
fn lines(path: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) if !items.is_empty() => items
            .iter()
            .enumerate()
            .flat_map(|(index, item)| lines(&format!("{path}[{index}]"), item))
            .collect(),
        Value::Object(fields) if !fields.is_empty() => {
            let dot = if path.is_empty() { "" } else { "." };
            fields
                .iter()
                .flat_map(|(key, field)| lines(&format!("{path}{dot}{key}"), field))
                .collect()
        }
        value => vec![format!("{path} = {value}\n")],
    }
}

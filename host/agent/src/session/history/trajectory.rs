//! Records a turn's steps, for debugging it later.

use std::mem::take;
use std::sync::Arc;

use headstall_types::limits::Kib;
use headstall_types::secret::Redactor;
use headstall_types::text;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Masker;
use crate::services::Services;

/// The history has the rest of a long call or result.
const MAX_TEXT_BYTES: usize = 8 << 10;

/// The host writes these fields of a step, and a short secret answer could be in one only by chance.
const NEVER_MASKED: [&str; 4] = ["expires", "session", "status", "cause"];

pub struct Trajectory {
    keys: Arc<Redactor>,
    limit: Kib,
    pub masker: Masker,
    unwritten: Mutex<Steps>,
}

struct Steps {
    steps: Vec<String>,
    /// `None` once the turn has reached its limit.
    bytes_left: Option<usize>,
}

impl Trajectory {
    pub fn new(services: &Services, masker: Masker) -> Self {
        let (keys, limit) =
            (services.redactor.clone(), services.config.sections.limits.turn_trajectory_kib);
        let unwritten = Steps { steps: Vec::new(), bytes_left: Some(limit.bytes()) };
        Self { keys, limit, masker, unwritten: unwritten.into() }
    }

    /// `step` is an object with a `type`.
    pub fn record(&self, step: Value) {
        self.keep(self.render(step, MAX_TEXT_BYTES));
    }

    pub fn record_whole(&self, step: Value) {
        self.keep(self.render(step, usize::MAX));
    }

    /// A backend's traffic stops at half of the limit, which leaves room for the decisions.
    pub fn record_traffic(&self, step: Value) {
        let has_room = || self.unwritten.lock().bytes_left > Some(self.limit.bytes() / 2);
        if has_room() {
            self.record(step);
            if !has_room() {
                self.record(json!({ "type": "traffic_truncated", "limit": "turnTrajectoryKib" }));
            }
        }
    }

    fn keep(&self, step: String) {
        let Steps { steps, bytes_left } = &mut *self.unwritten.lock();
        let Some(left) = *bytes_left else { return };
        *bytes_left = left.checked_sub(step.len());
        steps.push(match bytes_left {
            Some(_) => step,
            None => self.render(
                json!({ "type": "truncated", "limit": "turnTrajectoryKib" }),
                MAX_TEXT_BYTES,
            ),
        });
    }

    /// The steps that storage does not have yet.
    pub fn take(&self) -> Vec<String> {
        take(&mut self.unwritten.lock().steps)
    }

    /// The unwritten steps, and a `last` step that is kept even if the turn is over its limit.
    pub fn finish(&self, last: Value) -> Vec<String> {
        self.take().into_iter().chain([self.render(last, MAX_TEXT_BYTES)]).collect()
    }

    fn render(&self, mut step: Value, text_bytes: usize) -> String {
        let kind = step["type"].take();
        self.tidy(&mut step, text_bytes, 0);
        (step["type"], step["at"]) = (kind, Timestamp::now().to_string().into());
        step.to_string()
    }

    fn tidy(&self, value: &mut Value, text_bytes: usize, depth: usize) {
        match value {
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.tidy(item, text_bytes, depth + 1))
            }
            Value::Object(fields) => {
                let fields = fields
                    .iter_mut()
                    .filter(|(key, _)| depth > 0 || !NEVER_MASKED.contains(&key.as_str()));
                fields.for_each(|(_, field)| self.tidy(field, text_bytes, depth + 1))
            }
            Value::String(text) => {
                self.keys.redact(text);
                self.masker.mask(text);
                if text.len() > text_bytes {
                    *text = text::clip(text, text_bytes).into_owned();
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

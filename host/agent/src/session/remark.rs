//! How a turn ended, where the history alone would not tell a later reader.

use headstall_types::{Entry, Message, Reply};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Event, Outcome, TurnResult};

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_NOTICES: usize = 10;

/// What a session's user is shown beside its history. The JSON form is the storage format.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Remark {
    /// The id of the entry that it follows.
    #[serde(default)]
    after: u64,
    /// Without its answer, which the history has. It has no `runtime` if no turn took the message.
    result: TurnResult,
    #[serde(flatten)]
    unstored: Unstored,
    /// The process that ran the turn died.
    was_cut_off: bool,
}

/// What a turn's followers are shown that its history does not keep.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Unstored {
    /// The start of a reply that never ended.
    unfinished_text: String,
    notices: Vec<String>,
}

impl Remark {
    /// As JSON, unless there is nothing to tell.
    pub fn on(result: &TurnResult, mut unstored: Unstored) -> Option<String> {
        let is_completed = matches!(result.outcome, Outcome::Completed { .. });
        if is_completed && result.files.is_empty() && unstored.notices.is_empty() {
            return None;
        }
        let mut result = result.clone();
        if let Outcome::Completed { text } = &mut result.outcome {
            (*text, unstored.unfinished_text) = Default::default();
        }
        Some(json!(Self { after: 0, result, unstored, was_cut_off: false }).to_string())
    }

    pub fn after(self, after: u64) -> Self {
        Self { after, ..self }
    }

    pub fn on_lost_turn(result: TurnResult) -> String {
        json!(Self { after: 0, result, unstored: Unstored::default(), was_cut_off: true })
            .to_string()
    }
}

impl Unstored {
    pub fn follow(&mut self, event: &Event) {
        match event {
            Event::Text { text } => {
                let room = MAX_TEXT_BYTES.saturating_sub(self.unfinished_text.len());
                self.unfinished_text += &text[..text.floor_char_boundary(room)];
            }
            Event::ToolCall(_)
            | Event::Steered { .. }
            | Event::Revision { .. }
            | Event::Retry { .. }
            | Event::Fallback { .. } => self.unfinished_text.clear(),
            Event::Notice { message } if self.notices.len() < MAX_NOTICES => {
                self.notices.push(headstall_types::text::clip_message(message))
            }
            _ => {}
        }
    }

    /// Leaves the text out if its reply did end, and is the `last` entry.
    pub fn beyond(mut self, last: Option<&Entry>) -> Self {
        let stored = last.map(|entry| &*entry.message).and_then(Message::reply).map(Reply::text);
        if stored.is_some_and(|stored| stored.contains(self.unfinished_text.trim())) {
            self.unfinished_text.clear();
        }
        self
    }
}

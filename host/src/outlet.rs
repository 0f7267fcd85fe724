//! The one way from a turn to its channel, and to its trajectory.

use std::sync::Arc;

use serde_json::json;

use crate::history::Trajectory;
use crate::{Channel, Event, HookDecision};

/// The tool whose arguments are a message that has yet to pass the hooks.
pub const MESSAGE_TOOL: &str = "message";

pub struct Outlet {
    pub channel: Arc<dyn Channel>,
    pub trajectory: Arc<Trajectory>,
    /// Keeps the model's words from the channel, since not all of them will be delivered.
    pub withholds_text: bool,
}

impl Outlet {
    pub fn send(&self, mut event: Event) {
        match &event {
            // The history has these, as hooks want them kept.
            Event::Text { .. } | Event::Reasoning { .. } | Event::ToolResult { .. } => {}
            event => self.trajectory.record(json!(event)),
        }
        let is_withheld = self.withholds_text;
        match &mut event {
            Event::Hook { decision: HookDecision::Pass, .. } => return,
            Event::Text { .. } | Event::Reasoning { .. } | Event::Harness { .. } if is_withheld => {
                return;
            }
            Event::Compaction(compaction) if is_withheld => compaction.summary = None,
            Event::ToolCall(call) if is_withheld && call.name == MESSAGE_TOOL => {
                call.arguments = "{}".into()
            }
            Event::ToolCall(call) => self.trajectory.mask(&mut call.arguments),
            Event::ToolResult { text, .. } => self.trajectory.mask(text),
            _ => {}
        }
        self.channel.send(event);
    }

    pub fn warn(&self, message: impl ToString) {
        self.send(Event::Notice { message: message.to_string() });
    }
}

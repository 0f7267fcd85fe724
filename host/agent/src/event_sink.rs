//! Sends a turn's events to its channel, its followers and its trajectory.

use std::sync::Arc;

use headstall_config::VisibleReplies;
use headstall_sandbox::plugins::Hook;
use serde_json::json;

use crate::services::Services;
use crate::session::history::{EventLog, Trajectory};
use crate::{Channel, Event, HookDecision};

// The arguments of this tool and the next are text for the user that has yet to pass the hooks.
pub const MESSAGE_TOOL: &str = "message";
pub const QUESTION_TOOL: &str = "ask_user";

pub struct EventSink {
    pub channel: Arc<dyn Channel>,
    pub trajectory: Arc<Trajectory>,
    /// Keeps the model's text from the channel, since some of it may not be delivered.
    withholds_text: bool,
    /// Present in the turns of the gateway's tenants.
    pub event_log: Option<Arc<EventLog>>,
}

impl EventSink {
    pub fn new(
        services: &Services,
        channel: Arc<dyn Channel>,
        event_log: Option<EventLog>,
    ) -> Self {
        let Services { config, plugins, .. } = services;
        let withholds_text = config.sections.messages.visible_replies
            == VisibleReplies::MessageTool
            || plugins.enabled().any(|plugin| plugin.hook(Hook::MessageSending).is_some());
        let event_log = event_log.map(Arc::new);
        Self { channel, trajectory: Trajectory::new(services).into(), withholds_text, event_log }
    }

    pub fn send(&self, event: Event) {
        self.send_storing(event, None);
    }

    /// Sends one of a harness's own events. These may come at any rate, so followers may miss some.
    pub fn stream(&self, event: Event, bytes: usize) {
        let Some(event) = self.screen(event) else { return };
        match self.event_log.as_ref().is_none_or(|event_log| event_log.admits_streamed(bytes)) {
            true => self.pass_on(event, None),
            false => self.channel.send(event),
        }
    }

    /// Followers get a result's `stored` text, since a hook may keep the real text out of storage.
    pub fn send_storing(&self, event: Event, stored: Option<String>) {
        if let Some(event) = self.screen(event) {
            self.pass_on(event, stored);
        }
    }

    pub fn warn(&self, message: impl ToString) {
        self.send(Event::Notice { message: message.to_string() });
    }

    /// Records the event in the trajectory, and returns the part that the user may see.
    fn screen(&self, mut event: Event) -> Option<Event> {
        match &event {
            // These are not recorded: the history has them, in the form that the hooks allow.
            Event::Text { .. } | Event::Reasoning { .. } | Event::ToolResult { .. } => {}
            event => self.trajectory.record(json!(event)),
        }
        // A secret cannot be masked in text that comes in pieces.
        let is_withheld = self.withholds_text || self.trajectory.has_secrets();
        match &mut event {
            Event::Hook { decision: HookDecision::Pass, .. } => return None,
            Event::Text { .. } | Event::Reasoning { .. } | Event::Harness { .. } if is_withheld => {
                return None;
            }
            Event::Compaction(compaction) if is_withheld => compaction.summary = None,
            Event::ToolCall(call)
                if is_withheld && [MESSAGE_TOOL, QUESTION_TOOL].contains(&&*call.name) =>
            {
                call.arguments = "{}".into()
            }
            Event::ToolCall(call) => self.trajectory.mask(&mut call.arguments),
            Event::ToolResult { text, .. } => self.trajectory.mask(text),
            _ => {}
        }
        Some(event)
    }

    fn pass_on(&self, event: Event, stored: Option<String>) {
        let Some(event_log) = &self.event_log else { return self.channel.send(event) };
        let json = match stored {
            None => serde_json::to_string(&event).unwrap_or_default(),
            Some(mut text) => {
                let mut json = json!(event);
                self.trajectory.mask(&mut text);
                json["text"] = text.into();
                json.to_string()
            }
        };
        event_log.add(json, matches!(event, Event::Question(_)), |id| {
            self.channel.send_numbered(id, event)
        });
    }
}

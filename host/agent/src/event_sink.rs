//! Sends a turn's events to its channel, its followers and its trajectory.

use std::mem::take;
use std::sync::Arc;

use headstall_config::VisibleReplies;
use headstall_sandbox::plugins::Hook;
use headstall_types::Origin;
use headstall_types::error::without_operators_advice;
use headstall_types::ids::SessionKey;
use parking_lot::Mutex;
use serde_json::json;

use crate::connectors::ChatTurn;
use crate::services::Services;
use crate::session::Unstored;
use crate::session::history::{EventLog, Masker, Pieces, Trajectory};
use crate::{Channel, Event, HookDecision};

// The arguments of this tool and the next are text for the user that has yet to pass the hooks.
pub const MESSAGE_TOOL: &str = "message";
pub const QUESTION_TOOL: &str = "ask_user";

pub struct EventSink {
    pub channel: Arc<dyn Channel>,
    /// Present if the turn is in a chat app. It is then the channel too.
    pub chat: Option<Arc<ChatTurn>>,
    pub trajectory: Arc<Trajectory>,
    /// Keeps the model's text from the channel, since some of it may not be delivered.
    withholds_text: bool,
    /// Present in the turns of the gateway's tenants.
    pub event_log: Option<Arc<EventLog>>,
    is_for_a_tenant: bool,
    /// The ends of the reasoning and of the text, while a secret answer could start in them.
    held: Mutex<[Pieces; 2]>,
    unstored: Mutex<Unstored>,
}

impl EventSink {
    pub fn new(
        services: &Services,
        channel: Arc<dyn Channel>,
        event_log: Option<EventLog>,
        masker: Masker,
    ) -> Self {
        let Services { config, plugins, .. } = services;
        let withholds_text = config.sections.messages.visible_replies
            == VisibleReplies::MessageTool
            || plugins.enabled().any(|plugin| plugin.hook(Hook::MessageSending).is_some());
        let event_log = event_log.map(Arc::new);
        let (trajectory, (held, unstored)) =
            (Trajectory::new(services, masker).into(), Default::default());
        let is_for_a_tenant = config.is_confined();
        Self {
            channel,
            chat: None,
            trajectory,
            withholds_text,
            event_log,
            is_for_a_tenant,
            held,
            unstored,
        }
    }

    /// Sends the events to the chat of `origin`, if it is one.
    pub fn for_origin(mut self, services: &Services, key: &SessionKey, origin: &Origin) -> Self {
        if let Some(chat) = ChatTurn::of(services, key, origin) {
            self.withholds_text |=
                services.config.sections.messages.visible_to(origin) == VisibleReplies::MessageTool;
            (self.channel, self.chat) = (chat.clone(), Some(chat));
        }
        self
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

    /// Sends the text that was held back. Call it once a reply has ended.
    pub fn finish_reply(&self, is_whole: bool) {
        let held = take(&mut *self.held.lock());
        let finish = if is_whole { Masker::finish } else { Masker::finish_cut };
        let [reasoning, text] = held.map(|held| finish(&self.trajectory.masker, held));
        if !reasoning.is_empty() {
            self.pass_on(Event::Reasoning { text: reasoning }, None);
        }
        if !text.is_empty() {
            self.pass_on(Event::Text { text }, None);
        }
    }

    /// What followers were shown that the history may lack.
    pub fn take_unstored(&self) -> Unstored {
        take(&mut self.unstored.lock())
    }

    /// Records the event in the trajectory, and returns the part that the user may see.
    fn screen(&self, mut event: Event) -> Option<Event> {
        match &mut event {
            Event::Notice { message } if self.is_for_a_tenant => {
                *message = without_operators_advice(take(message))
            }
            Event::ToolCall(_) | Event::Steered { .. } | Event::Revision { .. } => {
                self.finish_reply(true)
            }
            // A reply that broke off may have done so in the middle of a secret.
            Event::Retry { .. } | Event::Fallback { .. } => drop(take(&mut *self.held.lock())),
            _ => {}
        }
        match &event {
            // These are not recorded: the history has them, in the form that the hooks allow.
            Event::Text { .. }
            | Event::Reasoning { .. }
            | Event::ToolOutput { .. }
            | Event::ToolResult { .. } => {}
            event => self.trajectory.record(json!(event)),
        }
        match &mut event {
            Event::Hook { decision: HookDecision::Pass, .. } => return None,
            Event::Text { .. } | Event::Reasoning { .. } | Event::Harness { .. }
                if self.withholds_text =>
            {
                return None;
            }
            Event::Compaction(compaction) if self.withholds_text => compaction.summary = None,
            Event::ToolCall(call)
                if self.withholds_text && [MESSAGE_TOOL, QUESTION_TOOL].contains(&&*call.name) =>
            {
                call.arguments = "{}".into()
            }
            _ => {}
        }
        if self.trajectory.masker.has_any() { self.mask(event) } else { Some(event) }
    }

    fn mask(&self, mut event: Event) -> Option<Event> {
        let masker = &self.trajectory.masker;
        let is_text = matches!(event, Event::Text { .. });
        match &mut event {
            Event::Text { text } | Event::Reasoning { text } => {
                *text = masker.push(&mut self.held.lock()[usize::from(is_text)], take(text));
                return (!text.is_empty()).then_some(event);
            }
            // A harness may split a secret over its own events in any way.
            Event::Harness { .. } => return None,
            Event::ToolCall(call) => masker.mask(&mut call.arguments),
            Event::ToolOutput { text, .. }
            | Event::ToolResult { text, .. }
            | Event::Hook { detail: text, .. }
            | Event::Revision { instruction: text }
            | Event::Notice { message: text } => masker.mask(text),
            Event::Retry { error, .. } | Event::Fallback { error, .. } => {
                *error = masker.mask_error(error.clone())
            }
            Event::Compaction(compaction) => {
                let texts = compaction.summary.iter_mut().chain(&mut compaction.failure);
                texts.for_each(|text| masker.mask(text))
            }
            _ => {}
        }
        Some(event)
    }

    fn pass_on(&self, event: Event, stored: Option<String>) {
        let Some(event_log) = &self.event_log else { return self.channel.send(event) };
        self.unstored.lock().follow(&event);
        let json = match stored {
            None => serde_json::to_string(&event).unwrap_or_default(),
            Some(mut text) => {
                let mut json = json!(event);
                self.trajectory.masker.mask(&mut text);
                json["text"] = text.into();
                json.to_string()
            }
        };
        event_log.add(json, matches!(event, Event::Question(_)), |id| {
            self.channel.send_numbered(id, event)
        });
    }
}

//! Passes on the events that a harness emits, within the turn's limit.

use std::sync::Arc;

use headstall_sandbox::contract::imports::turn as wit;
use headstall_sandbox::plugins::Plugin;
use headstall_types::limits::Budget;
use headstall_types::{Result, text};
use serde_json::Value;

use super::metering::Meter;
use super::setup::TurnSetup;
use super::tasks::Tasks;
use crate::Event;
use crate::event_sink::EventSink;

/// Charged for each event on top of its text, so that empty events count against the limit too.
const EVENT_OVERHEAD_BYTES: usize = 64;

pub struct Emitter {
    harness: Arc<Plugin>,
    meter: Arc<Meter>,
    events: Arc<EventSink>,
    tasks: Arc<Tasks>,
    bytes: Budget,
}

impl Emitter {
    pub fn new(setup: &TurnSetup, meter: &Arc<Meter>) -> Self {
        let limit = setup.limits().turn_events_mib;
        Self {
            harness: setup.harness.clone(),
            meter: meter.clone(),
            events: setup.events.clone(),
            tasks: setup.tasks.clone(),
            bytes: Budget::new(
                limit.bytes(),
                format!("emitted over {limit} of events"),
                "turnEventsMib",
            ),
        }
    }

    pub fn emit(&self, event: wit::Event) -> Result<()> {
        if let wit::Event::Fallback(next) = &event {
            self.meter.switch_to(&next.model);
        }
        let (size, event) = match event {
            wit::Event::Text(text) => (text.len(), Event::Text { text }),
            wit::Event::Reasoning(text) => (text.len(), Event::Reasoning { text }),
            wit::Event::Retry(wit::Retry { attempt, delay_ms, cause }) => {
                (cause.message.len(), Event::Retry { attempt, delay_ms, error: cause.into() })
            }
            wit::Event::Fallback(wit::Fallback { model, cause }) => (
                model.len() + cause.message.len(),
                Event::Fallback { model: text::clip_message(&model), error: cause.into() },
            ),
            wit::Event::Notice(notice) => (
                notice.len(),
                Event::Notice {
                    message: format!("{}: {}", self.harness.id(), text::clip_message(&notice)),
                },
            ),
            wit::Event::Other(json) => {
                // Charge for the values before parsing, since `[0,0,…]` grows 36-fold.
                let values = json.matches([',', ':', '[']).count();
                self.bytes.spend(values * size_of::<Value>())?;
                let size = json.len();
                (
                    size,
                    Event::Harness {
                        data: serde_json::from_str(&json).unwrap_or_else(|_| json.into()),
                    },
                )
            }
        };
        let bytes = EVENT_OVERHEAD_BYTES + size;
        self.bytes.spend(bytes)?;
        // A harness that timed out may still be running when its result is given.
        if !self.tasks.is_shutting_down() {
            self.events.stream(event, bytes);
        }
        Ok(())
    }
}

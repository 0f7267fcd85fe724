//! A turn as its harness sees it.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::live::Turn;
use crate::contract::ReplyEvents;
use crate::contract::imports::{model, tools, turn as wit, types};
use crate::models::Model;
use crate::sandbox::{Pending, TurnServices};
use crate::sessions::context;
use crate::{Compaction, CompactionTrigger, Event, Result, ToolCall, ToolResult, text};

/// Charged for each event beside its text, so that empty ones run out too.
const EVENT_OVERHEAD_BYTES: usize = 64;

impl TurnServices for Turn {
    fn scope(&self) -> types::Scope {
        self.scope.clone()
    }

    fn input(&self) -> Vec<types::Part> {
        self.input.iter().map(Into::into).collect()
    }

    fn system_prompt(&self) -> String {
        self.system_prompt.to_string()
    }

    fn models(&self) -> Vec<types::ModelInfo> {
        self.models.iter().map(Model::info).collect()
    }

    fn history(&self, first: u64, limit: u32) -> Vec<wit::Entry> {
        self.transcript.read(|entries| {
            context::range(entries, first, u64::MAX)
                .iter()
                .take(limit as usize)
                .map(Into::into)
                .collect()
        })
    }

    fn emit(&self, event: wit::Event) -> Result<()> {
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
                    message: format!("{}: {}", self.scope.runtime, text::clip_message(&notice)),
                },
            ),
            wit::Event::Other(json) => (
                json.len(),
                Event::Harness {
                    data: serde_json::from_str(&json).unwrap_or_else(|_| json.into()),
                },
            ),
        };
        self.budgets.event_bytes.spend(EVENT_OVERHEAD_BYTES + size)?;
        // A harness that timed out may still be running when its result is given.
        if !self.tasks.is_closed() {
            self.channel.send(event);
        }
        Ok(())
    }

    fn cancelled(&self) -> BoxFuture<'static, ()> {
        self.stop.clone().cancelled_owned().boxed()
    }

    fn stream(self: Arc<Self>, request: model::Request) -> Result<ReplyEvents> {
        self.start_model_request(request)
    }

    fn tools(&self) -> Vec<tools::ToolSpec> {
        let specs = self.tools.specs().map(|spec| tools::ToolSpec {
            name: spec.name.clone(),
            description: spec.description.clone(),
            parameters: spec.parameters.to_string(),
            extra: None,
        });
        specs.collect()
    }

    fn call_tool(self: Arc<Self>, call: ToolCall) -> Result<Pending<ToolResult>> {
        self.start_tool_call(call)
    }

    fn begin_compaction(
        self: Arc<Self>,
        trigger: CompactionTrigger,
        tokens: Option<u64>,
    ) -> Result<Pending<()>> {
        self.announce_compaction(trigger, tokens)
    }

    fn end_compaction(self: Arc<Self>, report: Compaction) -> Result<Pending<()>> {
        self.record_compaction(report)
    }
}

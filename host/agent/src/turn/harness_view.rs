//! A turn as its harness sees it.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use headstall_config::CatalogMode;
use headstall_sandbox::contract::imports::{model, program, turn as wit, types};
use headstall_sandbox::contract::{ReplyEvents, messages, parts, unknown_case};
use headstall_sandbox::plugins::Hook;
use headstall_sandbox::{ChildHandle, Pending, TurnServices};
use headstall_types::{Compaction, CompactionTrigger, Error, Result, ToolCall, ToolResult, text};
use serde_json::Value;

use super::live::Turn;
use crate::Event;
use crate::delivery::Attachment;
use crate::selection::model_info;
use crate::session::history::context;

/// Charged for each event beside its text, so that empty ones run out too.
const EVENT_OVERHEAD_BYTES: usize = 64;

impl TurnServices for Turn {
    fn input(&self) -> Vec<types::Part> {
        parts(&self.input.lock())
    }

    fn system_prompt(&self) -> String {
        self.context.system().to_string()
    }

    fn models(&self) -> Vec<types::ModelInfo> {
        self.models.iter().map(model_info).collect()
    }

    fn backend(&self) -> Option<String> {
        self.tool_rules.agent.backend()
    }

    fn take_over(self: Arc<Self>, terms: wit::Takeover) -> Result<Pending<()>> {
        self.start_takeover(terms)
    }

    fn first_entry(&self) -> u64 {
        self.context.first_entry
    }

    fn history(&self, first: u64, limit: u32) -> Vec<types::Entry> {
        let mut stored = self.hooks.access.entries(first, limit);
        // Until the turn ends, the model may read more of an entry than is stored.
        self.transcript.read(|live| {
            let refused = context::refused_ranges(live);
            for (entry, live) in stored.iter_mut().zip(context::range(live, first, u64::MAX)) {
                entry.tokens = live.message.tokens() as u64;
                if refused.iter().any(|range| range.contains(&entry.id)) {
                    entry.extra = Some(r#"{"refused":true}"#.into());
                }
            }
        });
        stored
    }

    fn past(&self) -> Vec<types::Message> {
        messages(&self.transcript.read(|entries| self.context.past(entries)))
    }

    fn recalled(&self) -> Vec<types::Message> {
        let told = self.transcript.read(|entries| {
            messages(&context::latest_notifications(context::range(
                entries,
                1,
                self.context.first_entry - 1,
            )))
        });
        [self.context.recalled(), told].concat()
    }

    fn is_reviewed(&self) -> bool {
        self.hooks.has(Hook::BeforeAgentFinalize, None)
    }

    fn review(self: Arc<Self>, answer: String) -> Result<Pending<Option<String>>> {
        self.review_early(answer)
    }

    fn launch(self: Arc<Self>, launch: program::Launch) -> Result<Pending<ChildHandle>> {
        self.attach_program(launch)
    }

    fn emit(&self, event: wit::Event) -> Result<()> {
        if let wit::Event::Fallback(next) = &event
            && self.models.iter().any(|model| model.id == next.model)
        {
            self.spent.lock().0.clone_from(&next.model);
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
                // Before it is parsed, since `[0,0,…]` grows 36-fold.
                let values = json.matches([',', ':', '[']).count();
                self.budgets.event_bytes.spend(values * size_of::<Value>())?;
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
        self.budgets.event_bytes.spend(bytes)?;
        // A harness that timed out may still be running when its result is given.
        if !self.tasks.is_closed() {
            self.hooks.events.stream(event, bytes);
        }
        Ok(())
    }

    fn report_usage(self: Arc<Self>, usage: types::Usage) -> Result<Pending<()>> {
        self.budgets.model_requests.spend(1)?;
        Ok(self.clone().spawn(async move { self.meter_reported(usage).await }))
    }

    fn cancelled(&self) -> BoxFuture<'static, ()> {
        self.stop.clone().cancelled_owned().boxed()
    }

    fn stream(self: Arc<Self>, request: model::Request) -> Result<ReplyEvents> {
        self.start_model_request(request)
    }

    fn measure(&self, request: model::Request) -> Result<u64> {
        self.measure_request(request)
    }

    fn steering(self: Arc<Self>, wait: bool) -> Result<Pending<Option<Vec<types::Part>>>> {
        Ok(self.offer_steering(wait))
    }

    fn accept_steering(self: Arc<Self>) -> Result<Pending<()>> {
        self.commit_steering()
    }

    fn attach(self: Arc<Self>, file: wit::FileSource) -> Result<Pending<()>> {
        self.ensure_running()?;
        Ok(Box::pin(async move {
            let file = match file {
                wit::FileSource::Data(file) => Attachment::new(&file.name, file.data),
                wit::FileSource::Path(path) if let Some(file) = self.program_file(&path).await => {
                    file?
                }
                wit::FileSource::Path(path) => {
                    let found = self.tooling.attachment(path, self.limits().file_mib.bytes()).await;
                    found.map_err(|cause| Error::invalid_request(cause.0))?
                }
                wit::FileSource::Other(_) => return Err(unknown_case("file-source")),
            };
            self.tooling.delivery.attach(file)
        }))
    }

    fn tools(&self) -> Vec<types::ToolSpec> {
        let specs = self.tooling.tools.all().map(|tool| types::ToolSpec {
            name: tool.spec.name.clone(),
            description: tool.spec.description.clone(),
            parameters: tool.spec.parameters_json.to_string(),
            catalog_mode: match tool.origin.as_ref().map(|origin| origin.mode) {
                Some(CatalogMode::DirectOnly) => types::CatalogMode::DirectOnly,
                _ => types::CatalogMode::Automatic,
            },
            extra: None,
        });
        specs.collect()
    }

    fn offered_tools(&self) -> Vec<String> {
        self.tooling.tools.offered()
    }

    fn last_compaction(&self) -> Option<Compaction> {
        self.latest_compaction()
    }

    fn engine_summary(
        self: Arc<Self>,
        dropped: types::EntryRange,
        focus: Option<String>,
    ) -> Result<Pending<Option<String>>> {
        self.ask_engine_for_summary(dropped, focus)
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

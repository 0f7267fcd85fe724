//! A turn as its harness sees it. Each import goes to the part of the turn that serves it.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use headstall_config::{Agent, CatalogMode};
use headstall_models::Model;
use headstall_sandbox::contract::imports::{http, model, program, turn as wit, types};
use headstall_sandbox::contract::{ReplyEvents, messages, parts, unknown_case};
use headstall_sandbox::{ChildHandle, NativeServices, Opened, Pending, TurnServices};
use headstall_types::limits::Mib;
use headstall_types::{
    Compaction, CompactionTrigger, Error, ErrorCode, Result, ToolCall, ToolResult,
};

use super::backend::{ModelProxy, NativeCalls, TurnPrograms};
use super::compaction::Compactions;
use super::context::Context;
use super::emitter::Emitter;
use super::metering::Meter;
use super::model_requests::ModelRequests;
use super::review::Review;
use super::steering::Steering;
use super::takeover::Takeover;
use super::tasks::Tasks;
use super::tool_calls::ToolCalls;
use crate::ToolContext;
use crate::delivery::Attachment;
use crate::selection::model_info;

pub struct HarnessView {
    pub agent: Arc<Agent>,
    pub models: Arc<[Model]>,
    pub file_limit: Mib,
    pub tasks: Arc<Tasks>,
    pub meter: Arc<Meter>,
    pub context: Arc<Context>,
    pub tools: Arc<ToolContext>,
    pub emitter: Emitter,
    pub requests: Arc<ModelRequests>,
    pub proxy: Arc<ModelProxy>,
    pub tool_calls: Arc<ToolCalls>,
    pub steering: Arc<Steering>,
    pub compactions: Arc<Compactions>,
    pub review: Arc<Review>,
    pub programs: Arc<TurnPrograms>,
    pub native_calls: Arc<NativeCalls>,
    /// Present only when the turn runs a harness's command.
    pub takeover: Option<Arc<Takeover>>,
}

#[async_trait]
impl TurnServices for HarnessView {
    fn native(&self) -> Arc<dyn NativeServices> {
        self.native_calls.clone()
    }

    fn input(&self) -> Vec<types::Part> {
        parts(&self.review.input())
    }

    fn system_prompt(&self) -> String {
        self.context.system().to_string()
    }

    fn models(&self) -> Vec<types::ModelInfo> {
        self.models.iter().map(model_info).collect()
    }

    fn backend(&self) -> Option<String> {
        self.agent.backend()
    }

    fn take_over(&self, terms: wit::Takeover) -> Result<Pending<()>> {
        let denied = || Error::new(ErrorCode::Denied, "only a command may take a session over");
        self.takeover.as_ref().ok_or_else(denied)?.start(terms)
    }

    fn first_entry(&self) -> u64 {
        self.context.first_entry
    }

    async fn history(&self, first: u64, limit: u32) -> Result<Vec<types::Entry>> {
        self.context.entries(first, limit as usize).await
    }

    fn past(&self) -> Vec<types::Message> {
        messages(&self.context.past())
    }

    fn recalled(&self) -> Vec<types::Message> {
        self.context.recalled()
    }

    fn is_reviewed(&self) -> bool {
        self.review.has_hooks()
    }

    fn review(&self, answer: String) -> Result<Pending<Option<String>>> {
        self.review.start_early(answer)
    }

    fn launch(&self, launch: program::Launch) -> Result<Pending<ChildHandle>> {
        self.programs.attach(launch)
    }

    fn emit(&self, event: wit::Event) -> Result<()> {
        self.emitter.emit(event)
    }

    fn report_usage(&self, usage: types::Usage) -> Result<Pending<()>> {
        let (meter, billing) = (self.meter.clone(), self.meter.count_reported(usage.into())?);
        Ok(self.tasks.spawn(async move { meter.store(&billing).await }))
    }

    fn cancelled(&self) -> BoxFuture<'static, ()> {
        self.tasks.stop.clone().cancelled_owned().boxed()
    }

    async fn stream(&self, request: model::Request) -> Result<ReplyEvents> {
        self.requests.start(request).await
    }

    async fn measure(&self, request: model::Request) -> Result<u64> {
        self.requests.measure(request).await
    }

    async fn forward(&self, request: http::Request) -> Result<Opened> {
        self.proxy.clone().open(request).await
    }

    fn steering(&self, wait: bool) -> Result<Pending<Option<Vec<types::Part>>>> {
        Ok(self.steering.offer(wait))
    }

    fn accept_steering(&self) -> Result<Pending<()>> {
        self.steering.accept()
    }

    fn attach(&self, file: wit::FileSource) -> Result<Pending<()>> {
        self.tasks.ensure_running()?;
        let (programs, tools, limit) = (self.programs.clone(), self.tools.clone(), self.file_limit);
        Ok(Box::pin(async move {
            let file = match file {
                wit::FileSource::Data(file) => Attachment::new(&file.name, file.data),
                wit::FileSource::Path(path) => match programs.read_file(&path, limit).await {
                    Some(file) => file?,
                    None => (tools.attachment(path, limit.bytes()).await)
                        .map_err(|cause| Error::invalid_request(cause.0))?,
                },
                wit::FileSource::Other(_) => return Err(unknown_case("file-source")),
            };
            tools.delivery.attach(file)
        }))
    }

    fn tools(&self) -> Vec<types::ToolSpec> {
        let specs = self.tools.tools.all().map(|tool| types::ToolSpec {
            name: tool.spec.name.clone(),
            description: tool.spec.description.clone(),
            parameters: tool.spec.parameters_json.to_string(),
            catalog_mode: match tool.source.as_ref().map(|source| source.mode) {
                Some(CatalogMode::DirectOnly) => types::CatalogMode::DirectOnly,
                _ => types::CatalogMode::Automatic,
            },
            extra: None,
        });
        specs.collect()
    }

    fn offered_tools(&self) -> Vec<String> {
        self.tools.tools.offered()
    }

    fn last_compaction(&self) -> Option<Compaction> {
        self.compactions.latest()
    }

    fn engine_summary(
        &self,
        dropped: types::EntryRange,
        focus: Option<String>,
    ) -> Result<Pending<Option<String>>> {
        self.compactions.engine_summary(dropped, focus)
    }

    fn call_tool(&self, call: ToolCall) -> Result<Pending<ToolResult>> {
        self.tool_calls.start(call)
    }

    fn repair_call(&self, call: ToolCall) -> Result<()> {
        self.tool_calls.repair(call)
    }

    fn begin_compaction(
        &self,
        trigger: CompactionTrigger,
        tokens: Option<u64>,
    ) -> Result<Pending<()>> {
        self.compactions.begin(trigger, tokens)
    }

    fn end_compaction(&self, report: Compaction) -> Result<Pending<()>> {
        self.compactions.end(report)
    }
}

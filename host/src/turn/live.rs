//! A turn while its harness runs.
//!
//! Whatever the harness starts runs in a task of the turn's, which is asked to stop and never
//! aborted. So every commit finishes, whatever the harness does.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Services;
use super::budgets::Budgets;
use super::plan::Plan;
use crate::config::Thinking;
use crate::contract::ReplyEvents;
use crate::contract::imports::{model, tools, turn as wit, types};
use crate::hooks::Hooks;
use crate::ids::SessionKey;
use crate::limits::Limits;
use crate::models::Model;
use crate::sandbox::{Pending, TurnServices};
use crate::sessions::{Transcript, context};
use crate::storage::{Lease, TurnHeader};
use crate::{
    Channel, Compaction, CompactionTrigger, Content, Error, ErrorCode, Event, Message, Reply,
    ReplyPart, Result, ToolCall, ToolContext, ToolResult, Usage, text,
};

/// Charged for each event beside its text, so that empty ones run out too.
const EVENT_OVERHEAD_BYTES: usize = 64;

pub struct Turn {
    pub services: Arc<Services>,
    pub channel: Arc<dyn Channel>,
    pub transcript: Transcript,
    pub budgets: Budgets,
    pub context: ToolContext,
    pub system_prompt: Arc<str>,
    pub models: Vec<Model>,
    pub thinking: Thinking,
    /// The model that was asked last, and the tokens of all requests.
    pub spent: Mutex<(String, Usage)>,
    /// Closes when the latest tool call has been admitted or refused.
    pub last_admission: Mutex<Option<oneshot::Receiver<()>>>,
    pub tasks: TaskTracker,
    /// Stops model requests and tools.
    pub stop: CancellationToken,
    /// Stops observers, which get a little longer.
    stop_observers: CancellationToken,
    scope: types::Scope,
    input: Vec<Content>,
}

impl Turn {
    /// Commits the prompt.
    pub async fn begin(
        services: Arc<Services>,
        key: SessionKey,
        lease: Box<dyn Lease>,
        plan: Plan,
        channel: Arc<dyn Channel>,
        interrupt: &CancellationToken,
    ) -> Result<Self> {
        let Plan { input, history, agent, selection, workspace, prompt } = plan;
        let (runtime, model) = (selection.harness.id().to_owned(), selection.models[0].id.clone());
        let header =
            TurnHeader { agent: agent.id.clone(), runtime: runtime.clone(), model: model.clone() };
        let transcript = Transcript::begin(lease, history, header, input.clone()).await?;

        let scope = types::Scope {
            agent: agent.id.clone(),
            session: key.session.to_string(),
            runtime: runtime.clone(),
            extra: None,
        };
        channel.send(Event::Started {
            session: key.session.clone(),
            agent: agent.id,
            runtime,
            model: model.clone(),
        });
        for message in selection.warnings.into_iter().chain(prompt.warnings) {
            channel.send(Event::Notice { message });
        }
        Ok(Self {
            budgets: Budgets::new(&services.config.sections.limits),
            context: ToolContext {
                exec_state: services.home.exec_state(&key),
                key,
                workspace: Arc::new(workspace),
            },
            system_prompt: prompt.text.into(),
            models: selection.models,
            thinking: agent.thinking,
            spent: Mutex::new((model, Usage::default())),
            last_admission: Mutex::default(),
            tasks: TaskTracker::new(),
            stop: interrupt.child_token(),
            stop_observers: CancellationToken::new(),
            services,
            channel,
            transcript,
            scope,
            input,
        })
    }

    /// Stops what the harness left running, and puts the session on disk.
    pub async fn end(
        &self,
        answer: Result<String>,
        interrupt: &CancellationToken,
    ) -> Result<String> {
        let answer = match answer {
            _ if interrupt.is_cancelled() => Err(Error::cancelled()),
            Ok(text) if text.trim().is_empty() => Err(Error::new(
                ErrorCode::EmptyReply,
                format!("runtime `{}` ended the turn with no answer", self.scope.runtime),
            )),
            answer => answer,
        };
        self.wind_down(interrupt).await;

        let is_recorded = |text: &&String| {
            let last =
                self.transcript.read(|entries| entries.last().map(|entry| entry.message.clone()));
            matches!(last.as_deref(), Some(Message::Assistant(reply)) if reply.text() == **text)
        };
        let unrecorded = answer.as_ref().ok().filter(|text| !is_recorded(text));
        let reply = unrecorded
            .map(|text| Message::Assistant(Reply::of(ReplyPart::Text { text: text.clone() })));
        let stored = self.transcript.end(reply).await;
        answer.and_then(|text| stored.map(|()| text))
    }

    async fn wind_down(&self, interrupt: &CancellationToken) {
        self.stop.cancel();
        self.tasks.close();
        tokio::select! {
            () = self.tasks.wait() => {}
            () = sleep(self.limits().hook_timeout_ms.duration()) => {}
            () = interrupt.cancelled().then(|()| sleep(self.limits().cancel_grace_ms.duration())) => {}
        }
        self.stop_observers.cancel();
        self.tasks.wait().await;
    }

    pub fn spent(&self) -> (String, Usage) {
        self.spent.lock().clone()
    }

    pub fn limits(&self) -> &Limits {
        &self.services.config.sections.limits
    }

    pub fn hooks(&self) -> Hooks<'_> {
        Hooks { plugins: &self.services.plugins, scope: &self.scope, channel: &*self.channel }
    }

    /// Runs `observers` once those of the last event are done.
    pub async fn observe(&self, observers: impl Future<Output = ()>) {
        let in_turn = async {
            let _slot = self.budgets.observer_slot.acquire().await;
            observers.await;
        };
        self.stop_observers.run_until_cancelled(in_turn).await;
    }

    pub fn ensure_running(&self) -> Result<()> {
        if self.stop.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }
}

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
        let specs = self.services.tools.specs().map(|spec| tools::ToolSpec {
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

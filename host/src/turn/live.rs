//! A turn while its harness runs.
//!
//! Whatever the harness starts runs in a task of the turn's, which is asked to stop and never
//! aborted. So every commit finishes, whatever the harness does.

use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::budgets::Budgets;
use super::plan::Plan;
use crate::contract::imports::types;
use crate::hooks::Hooks;
use crate::ids::SessionKey;
use crate::limits::Limits;
use crate::models::Model;
use crate::services::Services;
use crate::sessions::Transcript;
use crate::storage::{Lease, TurnHeader};
use crate::{
    Channel, Content, Error, ErrorCode, Event, Message, Reply, ReplyPart, Result, ToolContext,
    Usage, tools,
};

pub struct Turn {
    pub services: Arc<Services>,
    pub channel: Arc<dyn Channel>,
    pub transcript: Transcript,
    pub budgets: Budgets,
    pub context: ToolContext,
    pub system_prompt: Arc<str>,
    pub models: Vec<Model>,
    pub tools: tools::Catalog,
    /// The model that was asked last, and the tokens of all requests.
    pub spent: Mutex<(String, Usage)>,
    /// Closes when the latest tool call has been admitted or refused.
    pub last_admission: Mutex<Option<oneshot::Receiver<()>>>,
    pub tasks: TaskTracker,
    /// Stops model requests and tools.
    pub stop: CancellationToken,
    /// Stops observers, which get a little longer.
    stop_observers: CancellationToken,
    pub scope: types::Scope,
    pub input: Vec<Content>,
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
        let Plan { input, history, selection, workspace, prompt } = plan;
        let agent = &selection.agent;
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
            agent: agent.id.clone(),
            runtime,
            model: model.clone(),
        });
        for message in selection.notices.into_iter().chain(prompt.warnings) {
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
            tools: services.tools.for_agent(&services.config, agent),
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
        let stored = self.transcript.end(reply, self.spent().1).await;
        answer.and_then(|text| stored.map(|()| text))
    }

    async fn wind_down(&self, interrupt: &CancellationToken) {
        self.stop.cancel();
        self.tasks.close();
        let limits = self.limits();
        tokio::select! {
            () = self.tasks.wait() => {}
            () = sleep(limits.hook_timeout_ms.duration()) => {}
            () = interrupt.cancelled().then(|()| sleep(limits.cancel_grace_ms.duration())) => {}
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

//! A turn while its harness runs.
//!
//! Whatever the harness starts runs in a task of the turn's, which is asked to stop and never
//! aborted. So every commit finishes, whatever the harness does.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use headstall_config::VisibleReplies;
use headstall_models::Model;
use headstall_sandbox::Pending;
use headstall_sandbox::contract::exports::lifecycle_hooks::StartCause;
use headstall_sandbox::plugins::Plugin;
use headstall_store::{Closing, Lease, TurnHeader};
use headstall_types::ids::random_hex;
use headstall_types::limits::Limits;
use headstall_types::{Content, Error, Result, Usage};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::backend::Backend;
use super::budgets::Budgets;
use super::context::Context;
use super::passes::Reviews;
use super::plan::{Opening, Plan, Purpose, ToolRules, said_in};
use crate::delivery::Delivery;
use crate::hooks::{Ended, Hooks};
use crate::questions::Asker;
use crate::session::history::{Draft, EventLog, Transcript};
use crate::session::queue::Queue;
use crate::tools::Egress;
use crate::undo::Recorder;
use crate::{Event, Outcome, ToolContext, TurnResult};

const PUBLISH_RETRY: Duration = Duration::from_millis(500);

pub struct Turn {
    pub purpose: Purpose,
    pub queue: Queue,
    pub hooks: Hooks,
    pub harness: Arc<Plugin>,
    pub transcript: Transcript,
    pub budgets: Budgets,
    pub tooling: ToolContext,
    pub changes: Recorder,
    pub tool_rules: ToolRules,
    pub backend: Backend,
    pub context: Context,
    pub reviews: Mutex<Reviews>,
    pub models: Vec<Model>,
    /// The model that the sender asked for, if any.
    pub named_model: Option<String>,
    /// What the harness's current pass answers.
    pub input: Mutex<Vec<Content>>,
    /// The steering that the harness has been shown, and has yet to accept.
    pub offered: tokio::sync::Mutex<Vec<Draft>>,
    /// The model that was asked last, and the tokens of all requests.
    pub spent: Mutex<(String, Usage)>,
    /// Closes when the latest tool call has been admitted or refused.
    pub last_admission: Mutex<Option<oneshot::Receiver<()>>>,
    pub is_compacting: AtomicBool,
    pub tasks: TaskTracker,
    pub interrupt: CancellationToken,
    /// Stops model requests and tools.
    pub stop: CancellationToken,
    /// Stops hooks on what has happened already, which get a little longer.
    pub stop_hooks: CancellationToken,
}

impl Turn {
    /// Commits the prompts, if there are any.
    pub async fn begin(
        plan: Plan,
        opening: Opening,
        lease: Lease,
        interrupt: CancellationToken,
    ) -> Result<Arc<Self>> {
        let Plan { purpose, queue, hooks, selection, workspace, backend, is_first_turn, .. } = plan;
        let Opening { prompts, system, tools, tool_rules, warnings } = opening;
        let (Queue { services, key, .. }, Hooks { access, events, .. }) = (&queue, &hooks);
        let (sections, model) = (&services.config.sections, selection.models[0].id.clone());
        let transcript = Transcript::new(lease, access.history.clone(), events.trajectory.clone());

        let (input, past) = (said_in(&prompts), access.history.next_id());
        let mut first_entry = past;
        if !prompts.is_empty() {
            let (agent, runtime) = (access.scope.agent.clone(), access.scope.runtime.clone());
            let header = TurnHeader {
                agent: agent.clone(),
                runtime: runtime.clone(),
                model: model.clone(),
                receipt: queue.receipt.clone(),
            };
            first_entry = transcript.begin(header, prompts).await?;
            events.send(Event::Started {
                session: key.session.clone(),
                agent,
                runtime,
                model: model.clone(),
            });
            if is_first_turn {
                hooks
                    .session_start(if past == 1 { StartCause::Fresh } else { StartCause::Carried })
                    .await;
            }
        }
        warnings.into_iter().for_each(|warning| events.warn(warning));

        let visible = match purpose {
            Purpose::Heartbeat => VisibleReplies::MessageTool,
            _ => sections.messages.visible_replies,
        };
        let limits = &sections.limits;
        let stop = interrupt.child_token();
        let asker =
            Arc::new(Asker::new(hooks.clone(), limits.clone(), services.secret_answers.clone()));
        let (rules, home) = (services.rules(key), services.home.clone());
        let tooling = ToolContext {
            access: access.clone(),
            origin: plan.origin,
            workspace: workspace.into(),
            exec_state: services.home.exec_state(key),
            processes: services.processes.of(key),
            tools,
            delivery: Delivery::new(
                hooks.clone(),
                visible,
                services.home.files(key),
                limits.turn_files_mib,
            ),
            egress: Egress::new(rules, home, asker.clone(), events.clone(), stop.clone()),
            asker,
        };
        let changes =
            Recorder::new(services.clone(), key.clone(), tooling.workspace.clone(), &input);
        Ok(Arc::new(Self {
            changes,
            budgets: Budgets::new(limits),
            context: Context::new(system, first_entry),
            harness: selection.harness,
            models: selection.models,
            named_model: plan.named_model,
            input: input.into(),
            reviews: Mutex::default(),
            offered: Default::default(),
            spent: Mutex::new((model, Usage::default())),
            last_admission: Mutex::default(),
            is_compacting: false.into(),
            tasks: TaskTracker::new(),
            stop,
            stop_hooks: CancellationToken::new(),
            interrupt,
            purpose,
            queue,
            hooks,
            transcript,
            tooling,
            tool_rules,
            backend,
        }))
    }

    /// Delivers what there is to deliver, tells the hooks, and puts the session on disk.
    pub async fn end(&self, answer: Result<String>, start: Instant) -> TurnResult {
        let delivery = &self.tooling.delivery;
        let delivered = match answer {
            Ok(text) => self.interrupt.run_until_cancelled(delivery.finish(text)).await,
            // Its files are worth having, even so.
            Err(error) => self
                .interrupt
                .run_until_cancelled(delivery.finish(String::new()))
                .await
                .map(|_| Err(error)),
        };
        let mut delivered = delivered.unwrap_or_else(|| Err(Error::cancelled()));
        if self.hooks.access.account.is_some() {
            delivered = delivered.map_err(Error::for_a_tenant);
        }
        let outcome = Outcome::of(delivered, &self.interrupt);
        let (model, usage) = self.spent.lock().clone();
        let ended = Ended { outcome: &outcome, usage, took: start.elapsed() };
        if let Some(engine) = self.hooks.engine() {
            engine.after_turn(&ended).await;
        }
        self.hooks.agent_end(&ended).await;

        let mut result = TurnResult {
            turn_id: Some(random_hex()),
            runtime: Some(self.harness.id().into()),
            model: Some(model),
            files: delivery.files(),
            ..TurnResult::unstarted(self.queue.key.session.clone(), outcome)
        };
        let for_those_who_joined = json!(result).to_string();
        result.usage = usage;
        if let Some(event_log) = &self.hooks.events.event_log {
            event_log.add(json!(result).to_string(), false, |id| result.event_id = Some(id));
        }
        if let Err(error) = self.close(json!(result), for_those_who_joined).await {
            result.outcome = Outcome::Failed { error };
        }
        result
    }

    pub async fn close(&self, last_step: serde_json::Value, ending: String) -> Result<()> {
        let (spent, kept_turns) = (self.spent.lock().1, self.limits().trajectory_turns.0.get());
        let steps = self.hooks.events.trajectory.finish(last_step);
        let events = self.hooks.events.event_log.as_ref().map(EventLog::take).unwrap_or_default();
        if let Some(account) = &self.hooks.access.account {
            let added = self.hooks.access.history.page(self.context.first_entry, usize::MAX);
            account.count_stored(added.iter().map(|entry| entry.message.size()).sum());
        }
        self.transcript.close(Closing { spent, steps, kept_turns, ending, events }).await
    }

    /// Stores the turn's events for its followers, until it stops.
    pub(super) async fn publish_events(self: Arc<Self>) -> Option<()> {
        let event_log = self.hooks.events.event_log.as_ref()?;
        loop {
            self.stop.run_until_cancelled(event_log.due()).await?;
            let events = event_log.take();
            while let Err(error) = self.transcript.publish(&events).await {
                tracing::warn!("cannot store a turn's events: {error}");
                if self.stop.run_until_cancelled(sleep(PUBLISH_RETRY)).await.is_none() {
                    event_log.put_back(events);
                    return None;
                }
            }
        }
    }

    /// Stops what the harness left running.
    pub async fn shut_down(&self) -> Result<()> {
        self.stop.cancel();
        self.tasks.close();
        let limits = self.limits();
        tokio::select! {
            () = self.tasks.wait() => {}
            () = sleep(limits.hook_timeout_ms.duration()) => {}
            () = self.interrupt.cancelled().then(|()| sleep(limits.cancel_grace_ms.duration())) => {}
        }
        self.stop_hooks.cancel();
        self.tasks.wait().await;
        self.transcript.close_open_calls().await
    }

    /// Runs `work` to its end, even if the harness stops waiting for it.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T> {
        self.start(work).map(|joined| joined?).boxed()
    }

    /// Boxes `work` first. Tokio would copy it several times on the guest's stack, whose pages then
    /// stay resident for the whole turn.
    pub fn start<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.tasks.spawn(work.boxed())
    }

    pub fn limits(&self) -> &Limits {
        &self.queue.services.config.sections.limits
    }

    /// Runs `observers` once those of the last event are done.
    pub async fn observe<T>(&self, observers: impl Future<Output = T>) -> Option<T> {
        let in_turn = async {
            let _slot = self.budgets.observer_slot.acquire().await;
            observers.await
        };
        self.stop_hooks.run_until_cancelled(in_turn).await
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.stop.run_until_cancelled(work).await.ok_or_else(Error::cancelled)?
    }

    pub fn ensure_running(&self) -> Result<()> {
        if self.stop.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }
}

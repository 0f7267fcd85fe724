//! Starts a child, follows it, and reports how it has ended.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::OptionFuture;
use headstall_config::QueueMode;
use headstall_store::{Child, ChildStatus, Envelope, ReportSlot, TurnOptions};
use headstall_types::ids::SessionKey;
use headstall_types::{Error, Origin, Result, Rights, text};
use jiff::Timestamp;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::{Caller, Family, report};
use crate::{
    Answer, Channel, Event, HookDecision, Outcome, Question, ToolContext, Topic, TurnRequest,
    TurnResult,
};

/// A task and its report are a hop each, so this allows twenty rounds with no word from a person.
const MAX_HOPS: u32 = 40;
/// A child's progress is stored and shown at most this often.
const PROGRESS_PAUSE: Duration = Duration::from_millis(250);

/// What an agent wants of another session.
pub struct Task {
    pub child: Child,
    pub request: TurnRequest,
    pub timeout: Option<Duration>,
    /// Takes the report in place of the inbox, for as long as it is open.
    pub waiter: Option<oneshot::Sender<String>>,
    pub deletes_session: bool,
}

struct Running {
    parent: SessionKey,
    family: Arc<Family>,
    own_family: Arc<Family>,
    progress: watch::Receiver<Child>,
    stop: CancellationToken,
}

/// The channel of a child's turns.
struct ChildChannel {
    progress: watch::Sender<Child>,
    /// Absent if the parent's sender has had their answer, and so may be gone.
    parent: Option<Arc<dyn Channel>>,
}

impl Caller {
    /// Fails unless this turn may start one more child. Returns that child's rights.
    pub async fn admit_child(&self, context: &ToolContext) -> Result<Rights> {
        let (mut rights, limits) = (self.rights(context), self.agent.subagents());
        (rights.depth, rights.hops) = (rights.depth + 1, rights.hops + 1);
        let root =
            rights.home.as_ref().filter(|_| context.origin.is_agent()).unwrap_or(context.session());
        let storage = &self.services.storage;
        let mut running = storage.descendants(&context.access.key).await?;
        running.extend(storage.descendants(&self.family.tenant.key(root)).await?);
        running.retain(|child| child.status == ChildStatus::Running);
        running.sort_by(|one, other| one.id.cmp(&other.id));
        running.dedup_by(|one, other| one.id == other.id);
        let own = running.iter().filter(|child| child.parent == *context.session()).count();
        let refusal = if rights.depth > limits.max_depth {
            format!(
                "agents may be {} deep (subagents.maxSpawnDepth); do the work yourself",
                limits.max_depth
            )
        } else if rights.hops > MAX_HOPS {
            format!(
                "agents have exchanged {MAX_HOPS} messages since the user last wrote; answer the user now"
            )
        } else if own >= limits.max_children {
            format!(
                "{own} of your children are running (subagents.maxChildrenPerAgent); wait for one to report"
            )
        } else if running.len() >= limits.max_in_tree {
            format!(
                "{} agents of this tree are running (subagents.maxConcurrent); try again later",
                running.len()
            )
        } else {
            return Ok(rights);
        };
        Err(Error::invalid_request(refusal))
    }

    /// Returns once the child is stored, and is sure to be reported.
    pub async fn start_child(
        &self,
        context: &ToolContext,
        rights: Rights,
        mut task: Task,
    ) -> Result<()> {
        let (family, parent) = (self.family.clone(), context.access.key.clone());
        let options = TurnOptions {
            agent: Some(self.agent.id.clone()),
            model: self.model.clone(),
            runtime: None,
            thinking: self.thinking,
            workspace: context
                .chosen_workspace()
                .map(|folder| folder.to_string_lossy().into())
                .unwrap_or_default(),
            origin: context.origin.of_report_from(task.child.session.clone()),
        };
        let envelope = Envelope::Message {
            mode: QueueMode::Steer,
            options,
            submission: None,
            child: Some(task.child.id.clone()),
        };

        let (progress, watched) = watch::channel(task.child.clone());
        let channel: Arc<dyn Channel> = Arc::new(ChildChannel {
            progress,
            parent: family.background.is_none().then(|| family.channel.clone()),
        });
        let stop = family
            .background
            .as_ref()
            .map_or(&self.interrupt, |gateway| &gateway.interrupt)
            .child_token();
        task.request.origin = Origin::of_agent(parent.session.clone(), rights);
        task.request.queue_mode = Some(QueueMode::Followup);
        let own_family = Family::new(&family.tenant, &task.request, &channel);
        family.model_requests.get().map(|shared| own_family.model_requests.set(shared.clone()));
        task.request.family = Some(own_family.clone());

        family.children.send_modify(|children| {
            children.ids.insert(task.child.id.clone());
            children.running += 1;
        });
        let tracker =
            family.background.as_ref().map(|gateway| gateway.tasks.clone()).unwrap_or_default();
        let (running, (started, outcome)) =
            (Running { parent, family, own_family, progress: watched, stop }, oneshot::channel());
        // The call may be dropped at any point, so the child's own task stores it.
        tracker.spawn(async move {
            let (storage, wakes_parent) =
                (running.family.tenant.host.storage(), running.family.background.is_some());
            let if_lost = [report::on_lost(&task.child).into()];
            let slot = storage
                .start_child(&running.parent, &task.child, (&envelope, &if_lost), wakes_parent)
                .await;
            let _ = started.send(slot.as_ref().map(drop).map_err(Error::clone));
            if let Ok(slot) = slot {
                running.supervise(task, slot).await;
            }
            running.family.children.send_modify(|children| children.running -= 1);
        });
        outcome.await.map_err(Error::internal)?
    }
}

impl Running {
    async fn supervise(&self, task: Task, slot: ReportSlot) {
        let Task { request, timeout, waiter, deletes_session, .. } = task;
        let tenant = &self.family.tenant;
        let mut run = pin!(
            tenant.run(request.interrupted_by(self.stop.clone()), self.own_family.channel.clone())
        );
        let (result, cause) = tokio::select! {
            result = &mut run => (result, None),
            () = self.follow() => self.stop_for(ChildStatus::Stopped, run).await,
            Some(()) = OptionFuture::from(timeout.map(tokio::time::sleep)) => self.stop_for(ChildStatus::Timeout, run).await,
        };
        let mut child = self.as_it_stands();
        (child.ended, child.tool) = (Some(Timestamp::now()), None);
        child.status = match result.outcome {
            Outcome::Completed { .. } => ChildStatus::Ok,
            Outcome::Failed { .. } => ChildStatus::Error,
            Outcome::Interrupted if self.family.is_shutting_down() => ChildStatus::Interrupted,
            Outcome::Interrupted => cause.unwrap_or(ChildStatus::Stopped),
        };
        self.family.children.send_modify(|children| children.spent += result.usage);

        let is_abandoned = child.status == ChildStatus::Stopped && self.stop.is_cancelled();
        let report = report::on(&child, &result, tenant).filter(|_| !is_abandoned);
        let report = report.and_then(|report| match waiter {
            Some(waiter) => waiter.send(report).err(),
            None => Some(report),
        });
        if deletes_session && let Err(error) = tenant.sessions().delete(&child.session).await {
            tracing::warn!("cannot delete the session of a child: {error}");
        }
        let report = report.map(|text| [text.into()]);
        match tenant
            .host
            .storage()
            .end_child(&self.parent, &child, slot, report.as_ref().map(|own| &own[..]))
            .await
        {
            Ok(true) => {}
            Ok(false) => child.status = ChildStatus::Stopped,
            Err(error) => tracing::error!("cannot store the end of a child: {error}"),
        }
        self.show(child);
    }

    async fn stop_for(
        &self,
        cause: ChildStatus,
        run: impl Future<Output = TurnResult>,
    ) -> (TurnResult, Option<ChildStatus>) {
        self.stop.cancel();
        (run.await, Some(cause))
    }

    /// Stores and shows the child's progress. Returns once someone has stopped it.
    async fn follow(&self) {
        let storage = self.family.tenant.host.storage();
        let (mut stops, mut progress) =
            (storage.watch_children(&self.parent), self.progress.clone());
        loop {
            progress.mark_unchanged();
            let child = self.as_it_stands();
            let is_wanted = storage.update_child(&self.parent, &child).await;
            if is_wanted == Ok(false) {
                return;
            }
            self.show(child);
            let has_advanced = async {
                tokio::time::sleep(PROGRESS_PAUSE).await;
                progress.changed().await
            };
            tokio::select! {
                Ok(()) = has_advanced => {}
                () = stops.changed_since(&is_wanted) => {}
            }
        }
    }

    fn as_it_stands(&self) -> Child {
        let mut child = self.progress.borrow().clone();
        child.usage = *self.own_family.spent.lock();
        child
    }

    fn show(&self, child: Child) {
        if self.family.background.is_none() {
            self.family.channel.send(Event::Child(child.into()));
        }
    }
}

#[async_trait]
impl Channel for ChildChannel {
    fn send(&self, event: Event) {
        match event {
            Event::Started { runtime, model, .. } => {
                self.progress.send_modify(|child| (child.runtime, child.model) = (runtime, model))
            }
            Event::ToolCall(call) => self.progress.send_modify(|child| {
                child.tool = Some(text::plain_name(&text::clip(&call.name, 64)));
                child.calls += 1;
            }),
            Event::Hook {
                plugin, decision: HookDecision::Block, call_id: Some(_), detail, ..
            } => {
                let Child { label, tool, .. } = self.progress.borrow().clone();
                let message = format!(
                    "{plugin} has blocked `{}` in {label}: {detail}",
                    tool.unwrap_or_default()
                );
                self.parent
                    .iter()
                    .for_each(|parent| parent.send(Event::Notice { message: message.clone() }));
            }
            Event::Child(_) | Event::Question(_) => {
                self.parent.iter().for_each(|parent| parent.send(event.clone()))
            }
            _ => {}
        }
    }

    fn name(&self) -> &str {
        self.parent.as_ref().map_or("gateway", |parent| parent.name())
    }

    fn shows_only_the_result(&self) -> bool {
        true
    }

    async fn ask(&self, question: &Question) -> Option<Answer> {
        let Some(parent) = &self.parent else { return std::future::pending().await };
        // The parent's channel has not seen this call, and must not take it for one of its own.
        let mut question = question.clone();
        if let Topic::Approval { call, .. } = &mut question.topic {
            call.id.clone_from(&question.id);
        }
        parent.ask(&question).await
    }
}

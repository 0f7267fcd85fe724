//! Passes a harness's compactions to the history, the hooks and the context engine.

use std::sync::Arc;

use headstall_sandbox::Pending;
use headstall_sandbox::contract::exports::context_engine::SummaryRequest;
use headstall_sandbox::contract::imports::types::EntryRange;
use headstall_types::limits::Budget;
use headstall_types::{Compaction, CompactionTrigger, Error, ErrorCode, Message, Result};

use super::context::Context;
use super::metering::Meter;
use super::setup::TurnSetup;
use super::tasks::Tasks;
use crate::Event;
use crate::event_sink::EventSink;
use crate::hooks::Hooks;
use crate::session::history::{Draft, History, Transcript, context};

/// A compaction has three steps: its start, the engine's summary and its end.
const STEPS_OF_A_COMPACTION: usize = 3;

pub struct Compactions {
    context: Arc<Context>,
    meter: Arc<Meter>,
    history: Arc<History>,
    transcript: Arc<Transcript>,
    hooks: Hooks,
    events: Arc<EventSink>,
    tasks: Arc<Tasks>,
    steps: Budget,
}

impl Compactions {
    pub fn new(setup: &TurnSetup, context: &Arc<Context>, meter: &Arc<Meter>) -> Self {
        let limit = setup.limits().turn_compactions;
        let overflow = format!("the turn compacted {limit} times and wanted more");
        Self {
            context: context.clone(),
            meter: meter.clone(),
            history: setup.history.clone(),
            transcript: setup.transcript.clone(),
            hooks: setup.hooks.clone(),
            events: setup.events.clone(),
            tasks: setup.tasks.clone(),
            steps: Budget::new(STEPS_OF_A_COMPACTION * limit.get(), overflow, "turnCompactions"),
        }
    }

    /// The compaction whose summary opens the conversation, in its stored form.
    pub fn latest(&self) -> Option<Compaction> {
        let id = self
            .history
            .read(|entries| context::last_compaction_entry(entries).map(|one| one.id))?;
        context::last_compaction(&self.history.stored(id, 1)).cloned()
    }

    /// Fails if a hook vetoes it.
    pub fn begin(
        self: &Arc<Self>,
        trigger: CompactionTrigger,
        tokens: Option<u64>,
    ) -> Result<Pending<()>> {
        self.tasks.ensure_running()?;
        self.steps.spend(1)?;
        let this = self.clone();
        Ok(self.tasks.spawn(async move {
            let consult = async {
                if let Some(engine) = &this.context.engine {
                    engine.catch_up().await;
                }
                this.hooks.before_compaction(trigger, tokens).await
            };
            let verdict = this.tasks.run_hooks(consult).await.ok_or_else(Error::cancelled)?;
            // Report every refusal by a gate to the harness as a veto, whatever its cause.
            verdict.map_err(|cause| Error::new(ErrorCode::Blocked, cause))?;
            this.meter.set_compacting(true);
            Ok(())
        }))
    }

    pub fn engine_summary(
        self: &Arc<Self>,
        dropped: EntryRange,
        focus: Option<String>,
    ) -> Result<Pending<Option<String>>> {
        self.tasks.ensure_running()?;
        self.steps.spend(1)?;
        let this = self.clone();
        Ok(self.tasks.spawn(async move {
            let Some(engine) = &this.context.engine else { return Ok(None) };
            let previous = this.latest().and_then(|last| last.summary);
            let request = SummaryRequest { dropped, previous, focus, extra: None };
            this.tasks.run_hooks(engine.summarize(request)).await.ok_or_else(Error::cancelled)
        }))
    }

    /// Allowed after a cancel too, which is one way for a compaction to fail.
    pub fn end(self: &Arc<Self>, mut report: Compaction) -> Result<Pending<()>> {
        let next = self.history.next_id();
        if report.first_kept.is_some_and(|wanted| !(1..=next).contains(&wanted)) {
            return Err(Error::invalid_request(format!("`first-kept` must be from 1 to {next}")));
        }
        self.meter.set_compacting(false);
        self.steps.spend(1)?;
        self.transcript.reserve(Message::Compaction(report.clone()).size())?;
        let this = self.clone();
        Ok(self.tasks.spawn(async move {
            this.keep_pairs_whole(&mut report).await?;
            this.transcript.append(Draft::reported(Message::Compaction(report.clone()))).await?;
            this.events.send(Event::Compaction(report.clone()));
            let tell = async {
                this.hooks.after_compaction(&report).await;
                if report.failure.is_none() {
                    this.context.assemble().await;
                }
            };
            this.tasks.run_hooks(tell).await;
            Ok(())
        }))
    }

    /// Moves the cut back until it separates no call from its result.
    async fn keep_pairs_whole(&self, report: &mut Compaction) -> Result<()> {
        let Some(wanted) = report.first_kept else { return Ok(()) };
        let first = self.history.read(context::first_kept);
        if wanted < first {
            self.history.load_from(1).await?;
        }
        let cut = self.history.read(|entries| context::safe_cut(entries, wanted));
        report.first_kept = Some(cut);
        report.first_dropped = (first < cut && report.failure.is_none()).then_some(first);
        Ok(())
    }
}

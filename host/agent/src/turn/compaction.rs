//! A harness's compactions, on their way to the history, the hooks and the context engine.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use headstall_sandbox::Pending;
use headstall_sandbox::contract::exports::context_engine::SummaryRequest;
use headstall_sandbox::contract::imports::types::EntryRange;
use headstall_types::{Compaction, CompactionTrigger, Error, ErrorCode, Message, Result};
use serde_json::json;

use super::live::Turn;
use crate::Event;
use crate::session::history::{Draft, context};

const NOTHING_TO_DO: &str = "There is nothing to compact.";

impl Turn {
    /// For `/compact`. Returns what to tell the user.
    pub(super) async fn compact(self: Arc<Self>, focus: Option<String>) -> Result<String> {
        if self.context.first_entry == 1 {
            return Ok(NOTHING_TO_DO.into());
        }
        self.is_compacting.store(true, Ordering::Relaxed);
        let outcome =
            self.supervise(self.harness.compact(&self.hooks.access, self.clone(), focus)).await;
        self.close(json!({ "type": "compacted", "error": outcome.as_ref().err() }), String::new())
            .await?;
        let last = self.hooks.access.history.page(self.context.first_entry, usize::MAX).pop();
        outcome.map(|()| match last.as_ref().map(|entry| &*entry.message) {
            Some(Message::Compaction(Compaction {
                tokens_before: Some(before),
                tokens_after: Some(after),
                ..
            })) => {
                format!("Compacted the context from about {before} tokens to {after}.")
            }
            Some(_) => "Compacted the context.".into(),
            None => NOTHING_TO_DO.into(),
        })
    }

    pub(super) fn announce_compaction(
        self: Arc<Self>,
        trigger: CompactionTrigger,
        tokens: Option<u64>,
    ) -> Result<Pending<()>> {
        self.ensure_running()?;
        self.budgets.compaction_steps.spend(1)?;
        Ok(self.clone().spawn(async move {
            let consult = async {
                if let Some(engine) = self.hooks.engine() {
                    engine.catch_up().await;
                }
                self.hooks.before_compaction(trigger, tokens).await
            };
            let verdict = self.observe(consult).await.ok_or_else(Error::cancelled)?;
            self.is_compacting.fetch_or(verdict.is_ok(), Ordering::Relaxed);
            // Whatever made a gate refuse, the harness should hear a veto.
            verdict.map_err(|cause| Error::new(ErrorCode::Blocked, cause))
        }))
    }

    pub(super) fn ask_engine_for_summary(
        self: Arc<Self>,
        dropped: EntryRange,
        focus: Option<String>,
    ) -> Result<Pending<Option<String>>> {
        self.ensure_running()?;
        self.budgets.compaction_steps.spend(1)?;
        Ok(self.clone().spawn(async move {
            let Some(engine) = self.hooks.engine() else { return Ok(None) };
            let previous = self.latest_compaction().and_then(|last| last.summary);
            let request = SummaryRequest { dropped, previous, focus, extra: None };
            self.observe(engine.summarize(request)).await.ok_or_else(Error::cancelled)
        }))
    }

    /// Allowed after a cancel too, which is one way for a compaction to fail.
    pub(super) fn record_compaction(
        self: Arc<Self>,
        mut report: Compaction,
    ) -> Result<Pending<()>> {
        if let Some(wanted) = report.first_kept {
            self.transcript.read(|entries| {
                let next = entries.len() as u64 + 1;
                if !(1..=next).contains(&wanted) {
                    return Err(Error::invalid_request(format!(
                        "`first-kept` must be from 1 to {next}"
                    )));
                }
                let (first, cut) =
                    (context::first_kept(entries), context::safe_cut(entries, wanted));
                report.first_kept = Some(cut);
                report.first_dropped = (first < cut && report.failure.is_none()).then_some(first);
                Ok(())
            })?;
        }
        self.is_compacting.store(false, Ordering::Relaxed);
        let entry = Message::Compaction(report.clone());
        self.budgets.compaction_steps.spend(1)?;
        self.budgets.history_bytes.spend(entry.size())?;
        Ok(self.clone().spawn(async move {
            self.transcript.append(Draft::reported(entry)).await?;
            self.hooks.events.send(Event::Compaction(report.clone()));
            let tell = async {
                self.hooks.after_compaction(&report).await;
                if report.failure.is_none() {
                    self.assemble().await;
                }
            };
            self.observe(tell).await;
            Ok(())
        }))
    }

    pub(super) fn latest_compaction(&self) -> Option<Compaction> {
        self.hooks.access.history.read(|entries| context::last_compaction(entries).cloned())
    }
}

//! A harness's reports of compaction, on their way to the history and the hooks.

use std::sync::Arc;

use futures_util::FutureExt;

use super::live::Turn;
use crate::sandbox::Pending;
use crate::sessions::context;
use crate::{Compaction, CompactionTrigger, Error, Event, Message, Result};

impl Turn {
    pub(super) fn announce_compaction(
        self: Arc<Self>,
        trigger: CompactionTrigger,
        tokens: Option<u64>,
    ) -> Result<Pending<()>> {
        self.ensure_running()?;
        self.budgets.compaction_steps.spend(1)?;
        let task = self.tasks.clone().spawn(async move {
            self.observe(self.hooks().before_compaction(trigger, tokens)).await;
        });
        Ok(async { Ok(task.await?) }.boxed())
    }

    /// Allowed after a cancel too, which is one way for a compaction to fail.
    pub(super) fn record_compaction(
        self: Arc<Self>,
        mut report: Compaction,
    ) -> Result<Pending<()>> {
        if let Some(first_kept) = &mut report.first_kept {
            *first_kept = self.transcript.read(|entries| match entries.len() as u64 + 1 {
                next if (1..=next).contains(first_kept) => {
                    Ok(context::safe_cut(entries, *first_kept))
                }
                next => {
                    Err(Error::invalid_request(format!("`first-kept` must be from 1 to {next}")))
                }
            })?;
        }
        let entry = Message::Compaction(report.clone());
        self.budgets.compaction_steps.spend(1)?;
        self.budgets.history_bytes.spend(entry.size())?;
        let task = self.tasks.clone().spawn(async move {
            self.transcript.append_reported(entry).await?;
            self.channel.send(Event::Compaction(report.clone()));
            self.observe(self.hooks().after_compaction(&report)).await;
            Ok(())
        });
        Ok(async { task.await? }.boxed())
    }
}

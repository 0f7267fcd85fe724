//! The stages of a context engine, and what a compaction's report holds.

use headstall_types::{Compaction, CompactionTrigger, Result};

use super::ownership::unknown_word;
use super::{Suite, answering, verdict};
use crate::Event;

// The probe's engine writes these.
const ASSEMBLED: &str = "mark-of-the-assembly";
const SUMMARY: &str = "mark-of-the-summary";

impl Suite<'_> {
    pub(super) async fn check_context(&mut self) -> Result<()> {
        let play = async |prompt| self.stage.play("context", prompt, answering(), true).await;
        let first = play("The first of two.").await?;
        play("The second of two.").await?;
        let (compacted, next) = (play("/compact").await?, play("One more.").await?);
        let steps = self.stage.tenant.sessions().trajectory(&"context".parse()?).await?;
        let ran = |stage: &str| {
            steps.iter().any(|step| step["type"] == "context_engine" && step["stage"] == stage)
        };

        for stage in self.contract.context_engine.clone() {
            let (holds, what) = match &*stage {
                // Ingest leaves no step of its own, but no other stage runs unless it has.
                "ingest" => (ran("assemble"), "is given the session's entries"),
                "after-turn" => (ran("after_turn"), "hears how a turn ends"),
                "assemble" => (first.model_read(ASSEMBLED), "reaches the model with what it adds"),
                "compact" => (next.model_read(SUMMARY), "has its summary read after /compact"),
                _ => {
                    self.report("context-engine", stage, unknown_word());
                    continue;
                }
            };
            let who = if holds { "an" } else { "no" };
            self.report(
                "context-engine",
                stage,
                verdict(holds, format_args!("{who} engine {what}")),
            );
        }

        let report = compacted.events.iter().find_map(|event| match event {
            Event::Compaction(report) => Some(report),
            _ => None,
        });
        for fact in self.contract.compaction.clone() {
            let found = match report.map(|report| has(report, &fact)) {
                None => verdict(false, compacted.explain("/compact makes no report")),
                Some(Some(true)) => verdict(true, "the report of /compact has it"),
                Some(Some(false)) => {
                    verdict(false, "the report of /compact lacks it, or has it wrong")
                }
                Some(None) => unknown_word(),
            };
            self.report("compaction", fact, found);
        }
        Ok(())
    }
}

fn has(report: &Compaction, fact: &str) -> Option<bool> {
    Some(match fact {
        "trigger" => report.trigger == CompactionTrigger::Manual,
        "outcome" => report.failure.is_none(),
        "summary" => report.summary.is_some(),
        "entries" => report.first_kept.is_some(),
        "tokens" => report.tokens_before.is_some() && report.tokens_after.is_some(),
        _ => return None,
    })
}

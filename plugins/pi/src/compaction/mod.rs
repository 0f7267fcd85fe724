//! Keeps the conversation inside the model's window.

mod cut;
mod policy;
mod summary;

use headstall_sdk::model::{self, Request};
use headstall_sdk::{
    Compaction, CompactionOutcome, CompactionTrigger, EntryRange, Error, Message, Part, Result,
    Turn,
};

use self::cut::Cut;
pub use self::policy::{CompactionPolicy, CompactionSettings};
use self::summary::Summarizer;
use crate::models::{Models, is_fatal};

/// Without this cap, a model that keeps asking for more than fits would run up costs without end.
const MAX_UNSEEN_RESULTS: u32 = 3;
const UNSEEN_RESULT: &str = "The result of your last call was too large for your context, and is \
    gone. Do not repeat that call; ask for less at a time, such as with `offset` and `limit`.";

pub struct Compactor<'a> {
    turn: &'a Turn,
    policy: CompactionPolicy,
    /// After a compaction that did not help, the size that is worth another try.
    next_try: u64,
    /// How often a compaction has dropped results before the model read them.
    unseen_results: u32,
}

impl<'a> Compactor<'a> {
    pub fn new(turn: &'a Turn, policy: CompactionPolicy) -> Self {
        Self { turn, policy, next_try: 0, unseen_results: 0 }
    }

    /// Compacts if `request` would leave too little of the window for a reply.
    pub async fn make_room(&mut self, models: &mut Models<'_>, request: &Request) -> Result<()> {
        let Some(window) = models.current().context_window.map(u64::from) else { return Ok(()) };
        let reserve = self.policy.reserve_tokens.min(window / 4);
        let limit = window - reserve;
        if self.policy.auto_compact && model::measure(request)? > limit.max(self.next_try) {
            let outcome = self.compact(models, request, CompactionTrigger::Threshold, None).await;
            let left = model::measure(request)?;
            self.next_try = if left > limit { left + reserve / 4 } else { 0 };
            ignore_failure(outcome)?;
        }
        Ok(())
    }

    /// Compacts after the provider has refused `request` as too long, and says whether that worked.
    pub async fn recover(&mut self, models: &mut Models<'_>, request: &Request) -> Result<bool> {
        ignore_failure(self.compact(models, request, CompactionTrigger::Overflow, None).await)
    }

    /// False if there is nothing to drop.
    pub async fn compact(
        &mut self,
        models: &mut Models<'_>,
        request: &Request,
        trigger: CompactionTrigger,
        focus: Option<&str>,
    ) -> Result<bool> {
        let tokens = model::measure(request)?;
        let configured = models.current().context_window.map(u64::from);
        let window = match trigger {
            // The provider refused this many tokens, whatever window the config gives.
            CompactionTrigger::Overflow => configured.unwrap_or(tokens).min(tokens),
            _ => configured.unwrap_or(summary::USUAL_WINDOW),
        };
        let last = self.turn.last_compaction();
        let first = last.as_ref().and_then(|last| last.first_kept).unwrap_or(1);
        let previous = last.and_then(|last| last.summary);
        let entries = self.turn.history(first, u32::MAX);
        let mut keep = self.policy.keep_recent_tokens.min(window / 4);
        if trigger == CompactionTrigger::Overflow {
            keep = keep.min(cut::tokens_with_few_images(&entries));
        }
        let Some(cut) = Cut::choose(&entries, keep, window / 2, self.turn.first_entry()) else {
            return Ok(false);
        };
        let is_unseen = cut.dropped.len() == entries.len()
            && entries
                .iter()
                .rev()
                .find_map(cut::message)
                .is_some_and(|last| matches!(last, Message::ToolResult(_)))
            && cut.first_kept > self.turn.first_entry();
        self.unseen_results += u32::from(is_unseen);
        if is_unseen && self.unseen_results > MAX_UNSEEN_RESULTS {
            return Ok(false);
        }

        self.turn.begin_compaction(trigger.clone(), Some(tokens)).await?;
        let dropped = EntryRange { first, last: cut.first_kept - 1 };
        let summary = match self.turn.engine_summary(dropped, focus.map(Into::into)).await? {
            Some(summary) => Ok(summary),
            None => {
                let window = configured.unwrap_or(window.max(summary::SMALLEST_WINDOW));
                let must_succeed = matches!(trigger, CompactionTrigger::Overflow);
                Summarizer { models, window, focus, must_succeed }
                    .summarize(previous.clone(), cut.dropped)
                    .await
            }
        };
        let mut report = Compaction {
            trigger,
            outcome: CompactionOutcome::Completed,
            summary: None,
            first_kept: None,
            first_dropped: None,
            tokens_before: Some(tokens),
            tokens_after: None,
            extra: None,
        };
        match &summary {
            Ok(summary) => {
                let mut summary = self.with_open_request(summary, &cut, window);
                summary.extend(is_unseen.then(|| format!("\n\n{UNSEEN_RESULT}")));
                let freed = cut.dropped.iter().map(cut::tokens).sum::<u64>();
                let freed = freed + cut::tokens_in(&previous.unwrap_or_default());
                report.tokens_after = Some(tokens.saturating_sub(freed) + cut::tokens_in(&summary));
                (report.summary, report.first_kept) = (Some(summary), Some(cut.first_kept));
            }
            Err(error) => report.outcome = CompactionOutcome::Failed(error.message.clone()),
        }
        self.turn.end_compaction(report).await?;
        summary.map(|_| true)
    }

    /// Appends the user's request to `summary` if the cut drops it, since a summary would only
    /// paraphrase it.
    fn with_open_request(&self, summary: &str, cut: &Cut, window: u64) -> String {
        let start = self.turn.first_entry();
        let count = cut.first_kept.saturating_sub(start).try_into().unwrap_or(u32::MAX);
        let dropped = self.turn.history(start, count);
        let prompts =
            Vec::from_iter(dropped.iter().filter_map(|entry| match cut::message(entry)? {
                Message::User(parts) => Some(Part::join_text(parts)),
                _ => None,
            }));
        let Some(share) = cut::bytes_in(window / 10).checked_div(prompts.len()) else {
            return summary.into();
        };
        let input =
            Vec::from_iter(prompts.iter().map(|text| summary::clip(text, share))).join("\n");
        format!("{summary}\n\nYou are in the middle of this request from the user:\n{input}")
    }
}

/// Ignores errors that are not fatal. A compaction that fails or is vetoed loses nothing, and the
/// request may still fit.
fn ignore_failure(outcome: Result<bool, Error>) -> Result<bool> {
    outcome.or_else(|error| if is_fatal(&error) { Err(error) } else { Ok(false) })
}

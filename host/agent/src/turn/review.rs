//! Runs the harness, within the turn's time, until the hooks are content with its answer.

use std::sync::Arc;

use headstall_sandbox::Pending;
use headstall_types::{Content, Error, ErrorCode, Message, Reply, ReplyPart, Result};
use tokio::time::sleep;

use super::live::Turn;
use crate::Event;
use crate::session::history::Draft;

const MAX_REVISIONS: u32 = 3;

#[derive(Default)]
pub struct Reviews {
    revisions: u32,
    /// The answer that the hooks were last content with.
    passed: Option<String>,
}

impl Turn {
    /// Runs `work` until it ends, is interrupted or is out of time, and then winds down.
    pub async fn supervise<T>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.hooks.events.event_log.is_some() {
            self.tasks.spawn(self.clone().publish_events());
        }
        let interruption = async {
            tokio::select! {
                () = self.interrupt.cancelled() => {}
                () = self.queue.interruption() => self.interrupt.cancel(),
            }
            sleep(self.limits().cancel_grace_ms.duration()).await;
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = interruption => Err(Error::cancelled()),
            error = self.deadline() => Err(error),
        };
        let outcome = if self.interrupt.is_cancelled() { Err(Error::cancelled()) } else { outcome };
        let stored = self.shut_down().await;
        let has_trapped = |error: &Error| *error.code() == ErrorCode::PluginTrapped;
        self.release_programs(!outcome.as_ref().is_err_and(has_trapped)).await;
        self.changes.finish().await;
        outcome.and_then(|value| stored.map(|()| value))
    }

    pub async fn answer(self: &Arc<Self>) -> Result<String> {
        self.assemble().await;
        loop {
            let answer = self.harness.run_turn(&self.hooks.access, self.clone()).await?;
            self.ensure_running()?;
            let answer = if answer.trim().is_empty() { String::new() } else { answer };
            if answer.is_empty() && !self.tooling.delivery.has_output() {
                let message =
                    format!("runtime `{}` ended the turn with no answer", self.harness.id());
                return Err(Error::new(ErrorCode::EmptyReply, message));
            }
            if self.reviews.lock().passed.take().as_ref() == Some(&answer) {
                return Ok(answer);
            }
            match self.review_answer(&answer).await? {
                Some(instruction) => *self.input.lock() = vec![Content::from(instruction)],
                None => return Ok(answer),
            }
        }
    }

    /// For a harness that has its answer reviewed before it returns.
    pub(super) fn review_early(self: Arc<Self>, answer: String) -> Result<Pending<Option<String>>> {
        self.ensure_running()?;
        self.budgets.history_bytes.spend(answer.len())?;
        Ok(self.clone().spawn(async move {
            if answer.trim().is_empty() {
                return Ok(None);
            }
            let instruction = self.review_answer(&answer).await?;
            self.reviews.lock().passed = instruction.is_none().then_some(answer);
            Ok(instruction)
        }))
    }

    /// The instruction for another pass, if the hooks want one and the turn has one left.
    async fn review_answer(self: &Arc<Self>, answer: &str) -> Result<Option<String>> {
        if !answer.is_empty() {
            self.record_answer(answer).await?;
        }
        let revisions = self.reviews.lock().revisions;
        // A gate may go by what its plugin's observers have seen, so those finish first.
        let verdict = self.observe(self.hooks.before_agent_finalize(answer, revisions)).await;
        let revisions_wanted = verdict.ok_or_else(Error::cancelled)??.join("\n");
        if revisions_wanted.is_empty() {
            return Ok(None);
        }
        if revisions >= MAX_REVISIONS {
            self.hooks.events.warn(format_args!(
                "after {MAX_REVISIONS} revisions, this still stands: {revisions_wanted}"
            ));
            return Ok(None);
        }
        self.reviews.lock().revisions += 1;
        let instruction = format!(
            "Your answer was held back. Revise it, and give it again whole.\n{revisions_wanted}"
        );
        self.commit(Message::user(vec![instruction.as_str().into()]).into()).await?;
        self.hooks.events.send(Event::Revision { instruction: revisions_wanted });
        Ok(Some(instruction))
    }

    /// Adds the harness's answer to the history, unless it is the last reply there.
    async fn record_answer(self: &Arc<Self>, answer: &str) -> Result<()> {
        let is_recorded = self.transcript.read(|entries| {
            let own = entries.iter().rev().take_while(|entry| entry.id > self.context.first_entry);
            let mut said = own
                .map(|entry| &*entry.message)
                .filter(|said| !matches!(said, Message::Compaction(_)));
            matches!(said.next(), Some(Message::Assistant(reply)) if reply.text() == answer)
        });
        if !is_recorded {
            let usage = self.backend.latest_usage();
            let model = usage.map(|_| self.spent.lock().0.clone());
            let mut reply = Reply::of(ReplyPart::Text { text: answer.into() });
            (reply.model, reply.usage) = (model, usage);
            self.commit(Draft::reported(Message::Assistant(reply))).await?;
        }
        Ok(())
    }

    async fn commit(self: &Arc<Self>, draft: Draft) -> Result<u64> {
        let turn = self.clone();
        self.spawn(async move { turn.transcript.append(draft).await }).await
    }

    /// Time spent waiting for the user does not count.
    async fn deadline(&self) -> Error {
        let limit = self.limits().turn_timeout_ms;
        self.tooling.asker.sleep(limit.duration()).await;
        Error::limit(format!("plugin `{}` took over {limit}", self.harness.id()), "turnTimeoutMs")
    }
}

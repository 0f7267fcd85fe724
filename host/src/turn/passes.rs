//! Runs the harness, within the turn's time, until the hooks are content with its answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::live::Turn;
use crate::history::Draft;
use crate::{Content, Error, ErrorCode, Event, Message, Reply, ReplyPart, Result};

const MAX_REVISIONS: u32 = 3;

/// Keeps the wait for a deadline from spinning while the turn's clock stands still.
const SHORTEST_NAP: Duration = Duration::from_millis(10);

impl Turn {
    /// Runs `work` until it ends, is interrupted or is out of time, and then winds down.
    pub async fn supervise<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let interruption = async {
            tokio::select! {
                () = self.interrupt.cancelled() => {}
                Ok(()) = self.queue.interruption() => self.interrupt.cancel(),
            }
            sleep(self.limits().cancel_grace_ms.duration()).await;
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = interruption => Err(Error::cancelled()),
            error = self.deadline() => Err(error),
        };
        let outcome = if self.interrupt.is_cancelled() { Err(Error::cancelled()) } else { outcome };
        let stored = self.wind_down().await;
        outcome.and_then(|value| stored.map(|()| value))
    }

    pub async fn answer(self: &Arc<Self>) -> Result<String> {
        self.assemble().await;
        let mut revisions = 0;
        loop {
            let mut answer = self.harness.run_turn(&self.hooks.site, self.clone()).await?;
            self.ensure_running()?;
            if !answer.trim().is_empty() {
                self.record_answer(&answer).await?;
            } else if self.tooling.delivery.has_output() {
                answer.clear();
            } else {
                let message =
                    format!("runtime `{}` ended the turn with no answer", self.harness.id());
                return Err(Error::new(ErrorCode::EmptyReply, message));
            }
            match self.review(&answer, revisions).await? {
                Some(instruction) => *self.input.lock() = vec![Content::from(instruction)],
                None => return Ok(answer),
            }
            revisions += 1;
        }
    }

    /// The instruction for another pass, if the hooks want one and the turn has one left.
    async fn review(self: &Arc<Self>, answer: &str, revisions: u32) -> Result<Option<String>> {
        // A gate may go by what its plugin's observers have seen, so those finish first.
        let verdict = self.observe(self.hooks.before_agent_finalize(answer, revisions)).await;
        let wishes = verdict.ok_or_else(Error::cancelled)??.join("\n");
        if wishes.is_empty() {
            return Ok(None);
        }
        if revisions == MAX_REVISIONS {
            self.hooks
                .outlet
                .warn(format_args!("after {MAX_REVISIONS} revisions, this still stands: {wishes}"));
            return Ok(None);
        }
        let instruction =
            format!("Your answer was held back. Revise it, and give it again whole.\n{wishes}");
        self.commit(Message::User { content: vec![instruction.as_str().into()] }.into()).await?;
        self.hooks.outlet.send(Event::Revision { instruction: wishes });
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
            let reply = Message::Assistant(Reply::of(ReplyPart::Text { text: answer.into() }));
            self.commit(Draft::reported(reply)).await?;
        }
        Ok(())
    }

    async fn commit(self: &Arc<Self>, draft: Draft) -> Result<u64> {
        let turn = self.clone();
        self.spawn(async move { turn.transcript.append(draft).await }).await
    }

    /// Time spent waiting for the user does not count.
    async fn deadline(&self) -> Error {
        let (limit, start) = (self.limits().turn_timeout_ms, Instant::now());
        while let Some(left) =
            (limit.duration() + self.tooling.asker.waited()).checked_sub(start.elapsed())
        {
            sleep(left.max(SHORTEST_NAP)).await;
        }
        Error::limit(format!("plugin `{}` took over {limit}", self.harness.id()), "turnTimeoutMs")
    }
}

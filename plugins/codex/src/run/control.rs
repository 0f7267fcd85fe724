//! Steers, watches and stops a run.

use std::time::Duration;

use futures_util::FutureExt;
use headstall_sdk::{Error, Part, Result, clock};
use serde_json::{Value, json};

use super::{Input, Run, input_of};
use crate::thread::backlog;
use crate::{failure, items, text};

/// How long Codex has to confirm an interrupt. The host's own grace is a little longer.
const GRACE: Duration = Duration::from_millis(1_500);

impl Run<'_> {
    pub(super) fn learn_turn(&mut self, turn: &Value) -> Result<()> {
        let is_news = self.turn_id.is_none();
        self.turn_id.get_or_insert_with(|| text(&turn["id"]).into());
        if is_news && self.abort.is_some() { self.interrupt() } else { Ok(()) }
    }

    pub(super) fn send_steering(&mut self, parts: Result<Option<Vec<Part>>>) -> Result<()> {
        if let Some(parts) = parts?.filter(|_| self.abort.is_none()) {
            let params = json!({ "threadId": self.thread.id, "expectedTurnId": self.turn_id, "input": input_of(&parts) });
            self.unread.push(Part::join_text(&parts));
            self.steer = Some(self.server.send("turn/steer", params)?);
        }
        Ok(())
    }

    /// A message that Codex refuses stays in the queue, and starts the next turn.
    pub(super) async fn settle_steering(&mut self, is_accepted: bool) -> Result<()> {
        if is_accepted {
            self.turn.accept_steering().await?;
            self.wait(self.turn.steering(true).map(Input::Steering));
        } else {
            self.unread.pop();
        }
        backlog::note_unread(&self.unread)
    }

    /// Codex shows each of the user's messages as it hands it to the model.
    pub(super) fn note_read(&mut self, item: &Value) -> Result<()> {
        let texts = items(&item["content"]).iter().filter_map(|part| part["text"].as_str());
        let read = texts.collect::<Vec<_>>().join("\n");
        let Some(at) = self.unread.iter().position(|unread| *unread == read) else { return Ok(()) };
        self.unread.remove(at);
        backlog::note_unread(
            &self.unread[..self.unread.len().saturating_sub(self.steer.iter().len())],
        )
    }

    pub(super) fn watch(&mut self) -> Result<()> {
        let limit = Duration::from_millis(self.settings.idle_timeout_ms);
        let silence = if self.jobs > 0 {
            Duration::ZERO
        } else {
            clock::since_epoch().saturating_sub(self.last_heard)
        };
        let left = limit.checked_sub(silence).ok_or_else(|| {
            failure::broken(format!("was silent for {} ms (idleTimeoutMs)", limit.as_millis()))
        })?;
        self.wait(clock::sleep(left).map(|()| Input::Watchdog));
        Ok(())
    }

    /// The first reason stands.
    pub(super) fn stop(&mut self, reason: Error) -> Result<()> {
        if self.abort.is_some() {
            return Ok(());
        }
        self.abort = Some(reason);
        self.wait(clock::sleep(GRACE).map(|()| Input::GraceOver));
        self.interrupt()
    }

    fn interrupt(&self) -> Result<()> {
        let Some(turn) = &self.turn_id else { return Ok(()) };
        self.server
            .send("turn/interrupt", json!({ "threadId": self.thread.id, "turnId": turn }))
            .map(drop)
    }
}

//! Steers and stops a run.

use backend::{items, text};
use headstall_sdk::{Part, Result};
use serde_json::{Value, json};

use super::{Run, input_of};
use crate::thread::backlog;

impl Run<'_> {
    pub(super) fn learn_turn(&mut self, turn: &Value) -> Result<()> {
        let is_news = self.turn_id.is_none();
        self.turn_id.get_or_insert_with(|| text(&turn["id"]).into());
        if is_news && self.watch.is_interrupted() { self.interrupt() } else { Ok(()) }
    }

    pub(super) fn send_steering(&mut self, parts: &[Part]) -> Result<()> {
        let params = json!({ "threadId": self.thread.id, "expectedTurnId": self.turn_id, "input": input_of(parts) });
        self.unread.push(Part::join_text(parts));
        self.steer = Some(self.server.request("turn/steer", params)?);
        Ok(())
    }

    /// A message that Codex refuses stays in the queue, and starts the next turn.
    pub(super) async fn settle_steering(&mut self, is_accepted: bool) -> Result<()> {
        if is_accepted {
            self.turn.accept_steering().await?;
            self.watch.listen_for_steering();
        } else {
            self.unread.pop();
        }
        backlog::note_unread(&self.unread)
    }

    /// Marks steering as read. Codex reports each of the user's messages as it passes it to the
    /// model.
    pub(super) fn note_read(&mut self, item: &Value) -> Result<()> {
        let texts = items(&item["content"]).iter().filter_map(|part| part["text"].as_str());
        let read = texts.collect::<Vec<_>>().join("\n");
        let Some(at) = self.unread.iter().position(|unread| *unread == read) else { return Ok(()) };
        self.unread.remove(at);
        backlog::note_unread(
            &self.unread[..self.unread.len().saturating_sub(self.steer.iter().len())],
        )
    }

    pub(super) fn interrupt(&self) -> Result<()> {
        let Some(turn) = &self.turn_id else { return Ok(()) };
        self.server
            .request("turn/interrupt", json!({ "threadId": self.thread.id, "turnId": turn }))
            .map(drop)
    }
}

//! Passes Codex's notifications to the user and the history.

use backend::{items, text};
use headstall_sdk::{
    Compaction, CompactionOutcome, Event, FileSource, Part, Result, Retry, code, native,
};
use serde_json::Value;

use super::Run;
use crate::thread::backlog;

impl Run<'_> {
    pub(super) async fn notice(&mut self, method: &str, params: &Value) -> Result<()> {
        let differs = |key, own: Option<&str>| {
            params[key].as_str().zip(own).is_some_and(|(theirs, own)| theirs != own)
        };
        match method {
            "hook/started" => self.hook_started(&params["run"]).await?,
            "hook/completed" => self.pending_hooks.withdraw(&params["run"]),
            _ if differs("threadId", Some(&self.thread.id))
                || differs("turnId", self.turn_id.as_deref()) => {}
            "turn/started" => self.learn_turn(&params["turn"])?,
            "turn/completed" => self.ending = Some(params["turn"].clone()),
            "item/agentMessage/delta" => {
                self.has_streamed = true;
                self.turn.emit(&Event::Text(text(&params["delta"]).into()));
            }
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => {
                self.turn.emit(&Event::Reasoning(text(&params["delta"]).into()));
            }
            "turn/plan/updated" => {
                let steps = items(&params["plan"]).iter();
                let steps = steps
                    .map(|step| format!("\n- {} ({})", text(&step["step"]), text(&step["status"])));
                self.mirror_reasoning(format!("Plan:{}", String::from_iter(steps))).await?;
            }
            "error" if params["willRetry"] == true => {
                self.retries += 1;
                self.has_streamed = false;
                let cause = self.cause_of(&params["error"]);
                self.turn.emit(&Event::Retry(Retry { attempt: self.retries, delay_ms: 0, cause }));
            }
            "warning" => self.turn.emit(&Event::Notice(text(&params["message"]).into())),
            "item/started" if params["item"]["type"] == "agentMessage" && self.held.is_some() => {
                self.turn.emit(&Event::Text("\n\n".into()));
            }
            // Before `turn/started`, an item can only be a straggler from an earlier turn.
            "item/started" if self.turn_id.is_some() => self.calls.item_started(&params["item"]),
            "item/completed" if self.turn_id.is_some() => self.complete(&params["item"]).await?,
            _ => {}
        }
        Ok(())
    }

    async fn complete(&mut self, item: &Value) -> Result<()> {
        match text(&item["type"]) {
            "userMessage" => {
                self.mirror_held().await?;
                self.note_read(item)?;
            }
            "agentMessage" => {
                let said = text(&item["text"]);
                if !std::mem::take(&mut self.has_streamed) {
                    self.turn.emit(&Event::Text(said.into()));
                }
                if std::mem::replace(&mut self.is_held_commentary, item["phase"] == "commentary") {
                    self.mirror_held().await?;
                }
                self.held =
                    Some(self.held.take().map_or(said.into(), |held| format!("{held}\n\n{said}")));
            }
            "reasoning" => {
                let pieces = items(&item["summary"]).iter().chain(items(&item["content"]));
                self.mirror_reasoning(pieces.map(text).collect::<Vec<_>>().join("\n\n")).await?;
            }
            "plan" => self.mirror_reasoning(format!("Plan:\n{}", text(&item["text"]))).await?,
            "contextCompaction" => {
                backlog::note_compaction(self.turn)?;
                self.end_compaction(CompactionOutcome::Completed).await?;
            }
            "imageGeneration" if let Some(path) = item["savedPath"].as_str() => {
                match self.turn.attach(FileSource::Path(path.into())).await {
                    Err(error) if error.code != code::CANCELLED => {
                        self.turn.emit(&Event::Notice(error.message))
                    }
                    attached => attached?,
                }
            }
            _ => self.calls.item_completed(item).await?,
        }
        Ok(())
    }

    /// Closes what Codex left open, and returns the answer.
    pub(super) async fn finish_open_items(mut self, outcome: Result<()>) -> Result<String> {
        self.calls.finish_all().await?;
        // A failed compaction never completes its item, so end it here.
        let why = outcome.as_ref().err().map_or("Codex did not finish it", |error| &error.message);
        let has_failed = self.end_compaction(CompactionOutcome::Failed(why.into())).await?;
        self.thread.has_failed_to_compact.set(has_failed);
        if outcome.is_err() {
            self.mirror_held().await?;
        }
        outcome.map(|()| self.held.unwrap_or(self.answer))
    }

    pub(super) async fn mirror_held(&mut self) -> Result<()> {
        match self.held.take().filter(|text| !text.trim().is_empty()) {
            Some(text) => native::mirror(vec![Part::Text(text)]).await,
            None => Ok(()),
        }
    }

    async fn mirror_reasoning(&self, text: String) -> Result<()> {
        if text.trim().is_empty() {
            Ok(())
        } else {
            native::mirror(vec![Part::Reasoning(text)]).await
        }
    }

    /// Ends the compaction, or returns false if none was under way. Codex reports neither the
    /// summary nor what it kept.
    async fn end_compaction(&mut self, outcome: CompactionOutcome) -> Result<bool> {
        let Some(trigger) = self.compaction.take() else { return Ok(false) };
        self.turn.end_compaction(Compaction::new(trigger, outcome)).await.map(|()| true)
    }
}

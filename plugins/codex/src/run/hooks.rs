//! The events that Codex's hooks relay.

use backend::text;
use headstall_sdk::program::RelayedCall;
use headstall_sdk::{CompactionTrigger, Error, Result};
use serde_json::{Value, json};

use super::Run;
use crate::hook_call::HookCall;

/// Far more hooks than Codex runs at once. Beyond this the oldest event is dropped, which fails its
/// hook.
const MAX_WAITING: usize = 48;

/// Holds each relayed event until Codex reports on its stdout that a matching hook is running. This
/// keeps the events in order with Codex's other messages.
#[derive(Default)]
pub struct PendingHooks {
    /// The name and the id of each hook that has started.
    announced: Vec<(String, String)>,
    waiting: Vec<(HookCall, Value)>,
}

impl PendingHooks {
    pub fn withdraw(&mut self, run: &Value) {
        self.announced.retain(|(_, id)| run["id"] != **id);
    }

    pub fn arrive(&mut self, call: RelayedCall) {
        self.waiting.drain(..self.waiting.len().saturating_sub(MAX_WAITING));
        self.waiting.extend(HookCall::read(call));
    }

    fn next(&mut self) -> Option<(HookCall, Value)> {
        let is_announced = |(_, event): &(HookCall, Value)| {
            self.announced.iter().any(|(name, id)| {
                name.eq_ignore_ascii_case(text(&event["hook_event_name"]))
                    && id.ends_with(text(&event["tool_use_id"]))
            })
        };
        self.waiting.iter().position(is_announced).map(|at| self.waiting.remove(at))
    }
}

impl Run<'_> {
    pub(super) async fn hook_started(&mut self, run: &Value) -> Result<()> {
        self.pending_hooks
            .announced
            .push((text(&run["eventName"]).into(), text(&run["id"]).into()));
        if run["eventName"] == "stop" {
            self.answer = self.held.take().unwrap_or_default();
            self.calls.finish_all().await?;
        }
        Ok(())
    }

    pub(super) async fn serve_hooks(&mut self) -> Result<()> {
        while let Some((call, event)) = self.pending_hooks.next() {
            let (turn, calls) = (self.turn, self.calls.clone());
            let answer = move |output: Value| call.answer(output);
            match text(&event["hook_event_name"]) {
                "PreToolUse" => {
                    self.mirror_held().await?;
                    self.watch.start(async move { calls.before(&event).await.map(answer) });
                }
                "PostToolUse" => {
                    self.watch.start(async move { calls.after(&event).await.map(answer) })
                }
                "PermissionRequest" => {
                    self.watch.start(async move { calls.permit(&event).await.map(answer) })
                }
                "Stop" => {
                    let review = turn.review(self.answer.clone());
                    self.watch.start(async move {
                        let verdict = review.await?;
                        answer(verdict.map_or(
                            json!({}),
                            |reason| json!({ "decision": "block", "reason": reason }),
                        ));
                        Ok(())
                    });
                }
                "PreCompact" => {
                    let trigger = if event["trigger"] == "manual" {
                        CompactionTrigger::Manual
                    } else {
                        CompactionTrigger::Threshold
                    };
                    let compaction = self.compaction.clone();
                    self.watch.start(async move {
                        let verdict = turn.begin_compaction(trigger.clone(), None).await;
                        answer(json!({ "continue": verdict.is_ok() }));
                        match verdict {
                            Ok(()) => compaction.set(Some(trigger)),
                            Err(veto) if trigger == CompactionTrigger::Manual => return Err(veto),
                            Err(veto) => {
                                let message =
                                    format!("Codex must compact to go on. {}", veto.message);
                                return Err(Error { message, ..veto });
                            }
                        }
                        Ok(())
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }
}

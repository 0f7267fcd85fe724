//! One of Claude Code's turns, from the message that starts it until it has certainly ended.

use std::cell::Cell;
use std::rc::Rc;

use backend::calls::verdict;
use backend::{Input, ModelOutput, Watch, items, past, text};
use headstall_sdk::{
    Compaction, CompactionOutcome, CompactionTrigger, Error, Event, Part, Result, Retry, Turn,
    code, random,
};
use serde_json::{Value, json};

use crate::calls::Calls;
use crate::conversation::Conversation;

pub struct Run<'a> {
    turn: &'a Turn,
    conversation: &'a Conversation,
    watch: Watch<'a>,
    calls: Rc<Calls<'a>>,
    model_output: ModelOutput,
    /// The ids of the messages that Claude Code has been sent, and has not started on.
    unread: Vec<String>,
    /// The compaction that the hooks have allowed, until it ends.
    compaction: Rc<Cell<Option<Compaction>>>,
    /// Why the latest compaction failed.
    compaction_failure: Option<String>,
}

impl<'a> Run<'a> {
    pub fn new(turn: &'a Turn, conversation: &'a Conversation) -> Self {
        Self {
            turn,
            conversation,
            watch: Watch::new(turn, &conversation.link),
            calls: Calls { child: &conversation.link.info, open: Default::default() }.into(),
            model_output: ModelOutput::default(),
            unread: Vec::new(),
            compaction: Rc::default(),
            compaction_failure: None,
        }
    }

    pub async fn answer(mut self, prompt: &[Part]) -> Result<String> {
        self.tell(prompt)?;
        self.watch.listen_for_steering();
        let outcome = self.run_to_end().await;
        self.model_output.conclude(outcome).await
    }

    pub async fn compact(mut self, focus: &str) -> Result<()> {
        let link = &self.conversation.link;
        link.send(&json!({ "type": "user", "message": { "role": "user", "content": format!("/compact {focus}") } }))?;
        self.run_to_end().await?;
        self.compaction_failure.take().map_or(Ok(()), |why| Err(self.cause(&why)))
    }

    fn tell(&mut self, parts: &[Part]) -> Result<()> {
        let blocks = parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(json!({ "type": "text", "text": text })),
            Part::Image(image) => {
                let source = json!({ "type": "base64", "media_type": image.media_type, "data": backend::base64(image) });
                Some(json!({ "type": "image", "source": source }))
            }
            _ => None,
        });
        let id = format!("00000000-0000-4000-8000-{:012x}", random::next_u64() >> 16);
        self.unread.push(id.clone());
        // Without `client_composed`, `/name` would be a command, and `@path` would read a file with
        // no hook.
        self.conversation.link.send(&json!({
            "type": "user",
            "uuid": id,
            "client_composed": true,
            "message": { "role": "user", "content": Value::from_iter(blocks) },
        }))
    }

    async fn run_to_end(&mut self) -> Result<()> {
        let result = self.follow().await;
        let interruption = self.watch.end();
        self.conversation.link.release(result.is_ok() && self.unread.is_empty()).await;
        let outcome =
            interruption.and(result).and_then(|result| match result["is_error"] == false {
                true => Ok(()),
                false => {
                    Err(self.cause(result["result"].as_str().unwrap_or(text(&result["errors"][0]))))
                }
            });
        if !self.unread.is_empty() {
            past::note_prompt(self.turn)?;
        }
        self.calls.open.finish_all().await?;
        self.fail_compaction(
            outcome.as_ref().err().map_or("Claude Code did not finish it", |error| &error.message),
        )
        .await?;
        outcome
    }

    /// Fails if Claude Code cannot be trusted to have stopped.
    async fn follow(&mut self) -> Result<Value> {
        loop {
            let handled = match self.watch.next().await? {
                // Steering that arrived too late for one of Claude Code's turns starts another.
                Input::Message(result) if result["type"] == "result" => {
                    if self.unread.is_empty()
                        || result["is_error"] != false
                        || self.watch.is_interrupted()
                    {
                        return Ok(result);
                    }
                    self.model_output.mirror().await
                }
                Input::Message(message) => self.handle(message).await,
                Input::Steering(parts) => self.steer(&parts).await,
                Input::Interrupt => self.conversation.order(json!({ "subtype": "interrupt" })),
                Input::Relayed(_) => Ok(()),
            };
            self.watch.check(handled);
        }
    }

    async fn steer(&mut self, parts: &[Part]) -> Result<()> {
        self.turn.accept_steering().await?;
        self.watch.listen_for_steering();
        self.tell(parts)
    }

    async fn handle(&mut self, message: Value) -> Result<()> {
        let delta = &message["event"]["delta"];
        match (text(&message["type"]), text(&message["subtype"])) {
            ("stream_event", _) if let Some(more) = delta["text"].as_str() => {
                self.model_output.say(self.turn, more)
            }
            ("stream_event", _) if let Some(more) = delta["thinking"].as_str() => {
                self.model_output.think(self.turn, more)
            }
            ("assistant", _)
                if items(&message["message"]["content"])
                    .iter()
                    .any(|block| block["type"] == "tool_use") =>
            {
                self.model_output.mirror().await?;
            }
            ("user", _) => self.calls.after(&message["message"]).await?,
            ("control_request", _) => self.serve(message),
            ("command_lifecycle", _) if message["state"] == "started" => {
                self.unread.retain(|id| message["command_uuid"] != **id);
                past::note_prompt_taken()?;
            }
            ("system", "init") => self.conversation.note_started(&message)?,
            ("system", "api_retry") => {
                self.model_output = ModelOutput::default();
                self.turn.emit(&Event::Retry(Retry {
                    attempt: message["attempt"].as_u64().unwrap_or_default() as u32,
                    delay_ms: message["retry_delay_ms"].as_u64().unwrap_or_default(),
                    cause: self.cause(text(&message["error"])),
                }));
            }
            ("system", "status") if message["compact_result"] == "failed" => {
                let why = text(&message["compact_error"]);
                self.compaction_failure = Some(why.into());
                self.fail_compaction(why).await?;
            }
            ("system", "compact_boundary") if let Some(report) = self.compaction.take() => {
                let [tokens_before, tokens_after] = ["pre_tokens", "post_tokens"]
                    .map(|key| message["compact_metadata"][key].as_u64());
                self.turn
                    .end_compaction(Compaction { tokens_before, tokens_after, ..report })
                    .await?;
            }
            _ => {}
        }
        Ok(())
    }

    fn serve(&mut self, message: Value) {
        let (turn, conversation, calls, compaction) =
            (self.turn, self.conversation, self.calls.clone(), self.compaction.clone());
        self.watch.start(async move {
            let (request, event) = (&message["request"], &message["request"]["input"]);
            let response = match (text(&request["subtype"]), text(&request["callback_id"])) {
                ("mcp_message", _) => conversation.serve_tools(request).await?,
                ("can_use_tool", _) => calls.permit(request).await?,
                ("hook_callback", "PreToolUse") => calls.before(event).await?,
                ("hook_callback", "PreCompact") => {
                    let is_manual = event["trigger"] == "manual";
                    let trigger = if is_manual {
                        CompactionTrigger::Manual
                    } else {
                        CompactionTrigger::Threshold
                    };
                    if let Err(veto) = verdict(turn.begin_compaction(trigger.clone(), None).await)?
                    {
                        conversation
                            .respond(&message, json!({ "decision": "block", "reason": veto }))?;
                        return if is_manual {
                            Err(Error::new(code::BLOCKED, veto))
                        } else {
                            Ok(())
                        };
                    }
                    compaction.set(Some(Compaction::new(trigger, CompactionOutcome::Completed)));
                    json!({})
                }
                ("hook_callback", "PostCompact") => {
                    let summary = event["compact_summary"].as_str().map(Into::into);
                    compaction
                        .set(compaction.take().map(|report| Compaction { summary, ..report }));
                    json!({})
                }
                _ => return conversation.decline(&message),
            };
            conversation.respond(&message, response)
        });
    }

    async fn fail_compaction(&self, why: &str) -> Result<()> {
        let Some(Compaction { trigger, .. }) = self.compaction.take() else { return Ok(()) };
        self.turn
            .end_compaction(Compaction::new(trigger, CompactionOutcome::Failed(why.into())))
            .await
    }

    /// Prefers the host's own error for a failed model request to Claude Code's version of it.
    fn cause(&self, reported: &str) -> Error {
        let link = &self.conversation.link;
        link.child.model_failure().unwrap_or_else(|| link.broken(format!("failed: {reported}")))
    }
}

//! Runs one prompt, until the agent has certainly finished with it.

use std::rc::Rc;

use agent_client_protocol_schema::v1::CancelNotification;
use backend::{Incoming, Input, ModelOutput, Watch, items, text};
use headstall_sdk::{Event, ModelInfo, Result, Turn, Usage};
use serde_json::{Value, json};

use crate::agents::OWN_API;
use crate::calls::Calls;
use crate::services::Services;
use crate::session::Session;

pub struct Run<'a> {
    turn: &'a Turn,
    session: &'a Session,
    watch: Watch<'a>,
    calls: Rc<Calls<'a>>,
    services: Services<'a>,
    model_output: ModelOutput,
    has_heard: bool,
}

impl<'a> Run<'a> {
    pub fn new(turn: &'a Turn, session: &'a Session, asks_user: bool) -> Self {
        Self {
            turn,
            session,
            watch: Watch::new(turn, &session.peer),
            calls: Calls::new(session, asks_user).into(),
            services: Services::new(&session.peer.info.workspace),
            model_output: ModelOutput::default(),
            has_heard: false,
        }
    }

    pub async fn answer(mut self, model: &ModelInfo, is_under_way: bool) -> Result<String> {
        let peer = &self.session.peer;
        let ending = self.follow(&self.session.prompt(self.turn, is_under_way)?).await;
        let interruption = self.watch.end();
        self.services.end();
        // Do not keep an interrupted agent, which may still be running a command.
        peer.release(ending.is_ok() && interruption.is_ok()).await;
        self.calls.open.finish_all().await?;
        let ending = interruption.and(ending).and_then(|ending| {
            // Prefer the host's own error for a failed model request to the agent's version of it.
            ending.map_err(|why| {
                peer.child.model_failure().unwrap_or_else(|| peer.broken(format!("failed: {why}")))
            })
        });
        let outcome = match ending {
            Ok(ending) => self.take_ending(model, &ending).await,
            Err(error) => Err(error),
        };
        self.model_output.conclude(outcome).await
    }

    /// Fails if the agent cannot be trusted to have stopped.
    async fn follow(&mut self, prompt: &str) -> Result<Result<Value, String>> {
        let session = self.session;
        loop {
            let handled = match self.watch.next().await? {
                Input::Message(message) => {
                    if !std::mem::replace(&mut self.has_heard, true) {
                        session.note_prompt_taken(self.turn)?;
                    }
                    match message.into() {
                        Incoming::Response { id, outcome } if id == prompt => return Ok(outcome),
                        Incoming::Request { id, method, params } => {
                            self.serve(id, &method, params).await
                        }
                        Incoming::Notification { method, params }
                            if method == "session/update"
                                && params["sessionId"] == session.binding.session =>
                        {
                            self.handle(&params["update"]).await
                        }
                        _ => Ok(()),
                    }
                }
                Input::Relayed(call) => self
                    .model_output
                    .mirror()
                    .await
                    .map(|()| self.watch.start(session.serve_tools(call))),
                Input::Interrupt => {
                    self.calls.withdraw_questions()?;
                    let cancel = CancelNotification::new(session.binding.session.clone());
                    session.peer.notify("session/cancel", json!(cancel))
                }
                Input::Steering(_) => Ok(()),
            };
            self.watch.check(handled);
        }
    }

    async fn handle(&mut self, update: &Value) -> Result<()> {
        match text(&update["sessionUpdate"]) {
            "agent_message_chunk" => {
                self.model_output.say(self.turn, text(&update["content"]["text"]))
            }
            "agent_thought_chunk" => {
                self.model_output.think(self.turn, text(&update["content"]["text"]))
            }
            "plan" => {
                let steps = items(&update["entries"]).iter();
                let steps = steps.map(|step| {
                    format!("\n- {} ({})", text(&step["content"]), text(&step["status"]))
                });
                self.model_output.think(self.turn, &format!("Plan:{}\n", String::from_iter(steps)));
            }
            kind @ ("tool_call" | "tool_call_update") => {
                if kind == "tool_call" {
                    self.model_output.mirror().await?;
                }
                self.calls.update(update).await?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn serve(&mut self, id: Value, method: &str, params: Value) -> Result<()> {
        let peer = &self.session.peer;
        self.model_output.mirror().await?;
        if method == "session/request_permission" {
            let calls = self.calls.clone();
            self.watch.start(async move { calls.permit(id, &params).await });
        } else if let Some(answer) = self.services.answer(method, params, &mut self.watch) {
            self.calls.note_hosts_work(method);
            self.watch.start(async move {
                match answer.await? {
                    Ok(result) => peer.respond(id, result),
                    Err((code, why)) => peer.fail(id, code.into(), &why),
                }
            });
        } else {
            peer.decline(id)?;
        }
        Ok(())
    }

    async fn take_ending(&self, model: &ModelInfo, ending: &Value) -> Result<()> {
        let tokens = |key| ending["usage"][key].as_u64();
        if let Some((input, output)) =
            tokens("inputTokens").zip(tokens("outputTokens")).filter(|_| model.api == OWN_API)
        {
            self.turn.report_usage(Usage::new(input, output)).await?;
        }
        let notice = match text(&ending["stopReason"]) {
            "cancelled" => return Err(self.session.peer.broken("broke off the turn")),
            "max_tokens" => "The answer stops at the model's output limit.",
            "max_turn_requests" => "The agent stopped at its own limit on model requests.",
            "refusal" => "The agent would not go on, on grounds of policy.",
            _ => return Ok(()),
        };
        self.turn.emit(&Event::Notice(notice.into()));
        Ok(())
    }
}

//! One of Codex's turns, from the request that starts it until it has certainly ended.

mod control;
mod hooks;
mod items;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use backend::{Incoming, Input, Peer, Watch, past};
use headstall_sdk::{CompactionTrigger, Error, ModelInfo, Part, Result, Turn};
use serde_json::{Value, json};

use self::hooks::PendingHooks;
use crate::calls::Calls;
use crate::remote::Remote;
use crate::settings::Settings;
use crate::thread::{Binding, Thread};
use crate::{dynamic, failure};

pub enum Task<'a> {
    Answer { model: &'a ModelInfo, input: Vec<Value> },
    Compact,
}

pub struct Run<'a> {
    turn: &'a Turn,
    server: &'a Peer,
    thread: &'a Thread,
    settings: &'a Settings,
    calls: Rc<Calls<'a>>,
    watch: Watch<'a>,
    pending_hooks: PendingHooks,
    /// The ids of the requests that are open.
    start: String,
    steer: Option<String>,
    /// The text of the steering that Codex has been sent, and has not yet shown as read.
    unread: Vec<String>,
    turn_id: Option<String>,
    /// The turn, as `turn/completed` has it.
    ending: Option<Value>,
    /// The trigger of the compaction that the hooks have allowed, until it ends.
    compaction: Rc<Cell<Option<CompactionTrigger>>>,
    /// The latest message, which is the answer unless more follows it.
    held: Option<String>,
    is_held_commentary: bool,
    answer: String,
    has_streamed: bool,
    retries: u32,
}

pub fn input_of(parts: &[Part]) -> Vec<Value> {
    let inputs = parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(json!({ "type": "text", "text": text })),
        Part::Image(image) => Some(json!({ "type": "image", "url": dynamic::data_url(image) })),
        _ => None,
    });
    inputs.collect()
}

impl<'a> Run<'a> {
    pub fn new(turn: &'a Turn, thread: &'a Thread, settings: &'a Settings) -> Self {
        Self {
            turn,
            server: &thread.server,
            thread,
            settings,
            calls: Calls::new(&thread.server.info.workspace, settings.app_server.may_escalate())
                .into(),
            watch: Watch::new(turn, &thread.server),
            pending_hooks: PendingHooks::default(),
            start: String::new(),
            steer: None,
            unread: Vec::new(),
            turn_id: None,
            ending: None,
            compaction: Rc::default(),
            held: None,
            is_held_commentary: false,
            answer: String::new(),
            has_streamed: false,
            retries: 0,
        }
    }

    pub async fn run_to_end(mut self, task: Task<'_>) -> Result<String> {
        Binding::set_running(self.server, true)?;
        self.begin(task)?;
        let followed = self.follow().await;
        Binding::set_running(self.server, followed.is_err())?;
        let outcome = self.watch.end().and(followed.clone()).and_then(|ending| {
            match ending["status"].as_str() {
                Some("completed") => Ok(()),
                Some("failed") => Err(self.cause_of(&ending["error"])),
                _ => Err(self.server.broken("broke off the turn")),
            }
        });
        // Stop leftover commands. They outlive a turn, even an interrupted one, and no hook would
        // be told when they end.
        let clean = self
            .server
            .call("thread/backgroundTerminals/clean", json!({ "threadId": self.thread.id }));
        let is_fit = followed.is_ok() && clean.await.is_ok();
        if is_fit && Remote::of(&self.server.info).is_some() {
            // A thread that stays loaded would keep this turn's way back to the host.
            let _ =
                self.server.call("thread/unsubscribe", json!({ "threadId": self.thread.id })).await;
        }
        self.server.release(is_fit).await;
        self.finish_open_items(outcome).await
    }

    /// Prefers the host's own error for a failed model request to Codex's version of it.
    fn cause_of(&self, reported: &Value) -> Error {
        self.server.child.model_failure().unwrap_or_else(|| failure::of_turn(reported))
    }

    fn begin(&mut self, task: Task) -> Result<()> {
        let (server, settings) = (self.server, self.settings);
        self.start = match task {
            Task::Answer { model, input } => {
                let params = json!({
                    "threadId": self.thread.id,
                    "input": input,
                    "model": model.name,
                    "effort": model.thinking,
                    "sandboxPolicy": settings.app_server.sandbox_policy(&server.info),
                });
                server.request("turn/start", settings.app_server.added_to(params))?
            }
            Task::Compact => {
                let limit = settings.compaction_timeout_ms;
                let late =
                    server.broken(format!("took over {limit} ms to compact (compactionTimeoutMs)"));
                self.watch.stop_after(Duration::from_millis(limit), late);
                server.request("thread/compact/start", json!({ "threadId": self.thread.id }))?
            }
        };
        Ok(())
    }

    /// Fails if Codex cannot be trusted to have stopped.
    async fn follow(&mut self) -> Result<Value> {
        loop {
            let handled = match self.watch.next().await? {
                Input::Message(message) => self.handle(message.into()).await,
                Input::Relayed(call) => {
                    self.pending_hooks.arrive(call);
                    Ok(())
                }
                Input::Steering(parts) => self.send_steering(&parts),
                Input::Interrupt => self.interrupt(),
            };
            let served = self.serve_hooks().await;
            self.watch.check(handled.and(served));
            if let Some(ending) = self.ending.take_if(|_| self.steer.is_none()) {
                return Ok(ending);
            }
        }
    }

    async fn handle(&mut self, message: Incoming) -> Result<()> {
        match message {
            Incoming::Response { id, outcome } if id == self.start => match outcome {
                Ok(started) if started["turn"].is_object() => {
                    self.watch.listen_for_steering();
                    self.learn_turn(&started["turn"])?;
                    past::note_prompt_taken()
                }
                Ok(_) => Ok(()),
                Err(why) => {
                    self.ending = Some(Value::Null);
                    Err(self.server.broken(format!("would not start: {why}")))
                }
            },
            Incoming::Response { id, outcome } => match self.steer.take_if(|steer| *steer == id) {
                Some(_) => self.settle_steering(outcome.is_ok()).await,
                None => Ok(()),
            },
            Incoming::Request { id, method, params } => {
                let (server, calls, settings) = (self.server, self.calls.clone(), self.settings);
                self.mirror_held().await?;
                self.watch.start(async move {
                    let response = match method.as_str() {
                        "item/tool/call" => Some(dynamic::call(&params, settings).await?),
                        method => calls.answer(method, &params).await?,
                    };
                    match response {
                        Some(response) => server.respond(id, response),
                        None => server.decline(id),
                    }
                });
                Ok(())
            }
            Incoming::Notification { method, params } => self.notice(&method, &params).await,
        }
    }
}

//! One of Codex's turns, from the request that starts it until it is sure to be over.

mod control;
mod hooks;
mod items;

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use headstall_sdk::program::RelayedCall;
use headstall_sdk::{CompactionTrigger, Error, ModelInfo, Part, Result, Turn, clock, code};
use serde_json::{Value, json};

use self::hooks::Doorway;
use crate::calls::Calls;
use crate::server::{Incoming, Server};
use crate::settings::Settings;
use crate::thread::{Thread, backlog};
use crate::{dynamic, failure};

pub enum Task<'a> {
    Answer { model: &'a ModelInfo, input: Vec<Value> },
    Compact,
}

/// All that a run waits for.
enum Input {
    Server(Result<Incoming>),
    Relayed(RelayedCall),
    Steering(Result<Option<Vec<Part>>>),
    /// The host has done something that Codex was waiting for.
    Done(Result<()>),
    CompactionAllowed(CompactionTrigger),
    Watchdog,
    Stop(Error),
    GraceOver,
}

pub struct Run<'a> {
    turn: &'a Turn,
    server: &'a Server,
    thread: &'a Thread,
    settings: &'a Settings,
    calls: Rc<Calls<'a>>,
    waits: FuturesUnordered<LocalBoxFuture<'a, Input>>,
    doorway: Doorway,
    /// How many things Codex is waiting for, during which its silence is no fault.
    jobs: usize,
    last_heard: Duration,
    /// The ids of the requests that are open.
    start: String,
    steer: Option<String>,
    /// The text of the steering that Codex has been sent, and has not yet shown as read.
    unread: Vec<String>,
    turn_id: Option<String>,
    /// The turn, as `turn/completed` has it.
    ending: Option<Value>,
    /// Why the turn is being interrupted.
    abort: Option<Error>,
    compaction: Option<CompactionTrigger>,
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
            waits: FuturesUnordered::new(),
            doorway: Doorway::default(),
            jobs: 0,
            last_heard: clock::since_epoch(),
            start: String::new(),
            steer: None,
            unread: Vec::new(),
            turn_id: None,
            ending: None,
            abort: None,
            compaction: None,
            held: None,
            is_held_commentary: false,
            answer: String::new(),
            has_streamed: false,
            retries: 0,
        }
    }

    pub async fn see_through(mut self, task: Task<'_>) -> Result<String> {
        self.begin(task)?;
        let followed = self.follow().await;
        self.waits.clear();
        let outcome = match (self.abort.take(), &followed) {
            (Some(error), _) => Err(error),
            (None, Err(error)) => Err(error.clone()),
            (None, Ok(ending)) if ending["status"] == "completed" => Ok(()),
            (None, Ok(ending)) if ending["status"] == "failed" => {
                Err(self.cause_of(&ending["error"]))
            }
            (None, Ok(_)) => Err(failure::broken("broke off the turn")),
        };
        // Commands outlive a turn, even an interrupted one, where no hook would hear of their end.
        let clean = self
            .server
            .call("thread/backgroundTerminals/clean", json!({ "threadId": self.thread.id }));
        if followed.is_ok() && clean.await.is_ok() {
            self.server.child.keep();
        } else {
            self.server.child.stop().await;
        }
        self.wind_up(outcome).await
    }

    /// The host's own account of a failed request is better than Codex's retelling.
    fn cause_of(&self, reported: &Value) -> Error {
        self.server.child.model_failure().unwrap_or_else(|| failure::of_turn(reported))
    }

    fn begin(&mut self, task: Task) -> Result<()> {
        let (turn, server, settings) = (self.turn, self.server, self.settings);
        self.start = match task {
            Task::Answer { model, input } => {
                let params = json!({
                    "threadId": self.thread.id,
                    "input": input,
                    "model": model.name,
                    "effort": model.thinking,
                    "sandboxPolicy": settings.app_server.sandbox_policy(),
                });
                server.send("turn/start", settings.app_server.added_to(params))?
            }
            Task::Compact => {
                let limit = settings.compaction_timeout_ms;
                let late = failure::broken(format!(
                    "took over {limit} ms to compact (compactionTimeoutMs)"
                ));
                self.wait(clock::sleep(Duration::from_millis(limit)).map(|()| Input::Stop(late)));
                server.send("thread/compact/start", json!({ "threadId": self.thread.id }))?
            }
        };
        let cancelled = Error::new(code::CANCELLED, "the turn was cancelled");
        self.wait(turn.cancelled().map(|()| Input::Stop(cancelled)));
        self.wait(server.next().map(Input::Server));
        self.wait(server.child.relayed().map(Input::Relayed));
        self.wait(async { Input::Watchdog });
        Ok(())
    }

    /// Fails if Codex cannot be trusted to have stopped.
    async fn follow(&mut self) -> Result<Value> {
        while let Some(input) = self.waits.next().await {
            let handled = match input {
                Input::Server(message) => {
                    self.wait(self.server.next().map(Input::Server));
                    self.last_heard = clock::since_epoch();
                    self.hear(message?).await
                }
                Input::Relayed(call) => {
                    self.wait(self.server.child.relayed().map(Input::Relayed));
                    self.doorway.arrive(call);
                    Ok(())
                }
                Input::Steering(parts) => self.send_steering(parts),
                Input::Done(outcome) => self.end_job(outcome),
                Input::CompactionAllowed(trigger) => {
                    self.compaction = Some(trigger);
                    self.end_job(Ok(()))
                }
                Input::Watchdog => self.watch(),
                Input::Stop(error) => Err(error),
                Input::GraceOver => break,
            };
            if let Err(error) = handled.and(self.serve_hooks().await) {
                self.stop(error)?;
            }
            if let Some(ending) = self.ending.take_if(|_| self.steer.is_none()) {
                return Ok(ending);
            }
        }
        Err(failure::broken("did not stop"))
    }

    async fn hear(&mut self, message: Incoming) -> Result<()> {
        match message {
            Incoming::Response { id, outcome } if id == self.start => match outcome {
                Ok(started) if started["turn"].is_object() => {
                    self.wait(self.turn.steering(true).map(Input::Steering));
                    self.learn_turn(&started["turn"])?;
                    backlog::note_prompt_taken()
                }
                Ok(_) => Ok(()),
                Err(why) => {
                    self.ending = Some(Value::Null);
                    Err(failure::broken(format!("would not start: {why}")))
                }
            },
            Incoming::Response { id, outcome } => match self.steer.take_if(|steer| *steer == id) {
                Some(_) => self.settle_steering(outcome.is_ok()).await,
                None => Ok(()),
            },
            Incoming::Request { id, method, params } => {
                let (server, calls) = (self.server, self.calls.clone());
                self.mirror_held().await?;
                self.start_job(async move {
                    let response = match method.as_str() {
                        "item/tool/call" => Some(dynamic::call(calls.new_id(), &params).await?),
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

    fn start_job(&mut self, job: impl Future<Output = Result<()>> + 'a) {
        self.jobs += 1;
        self.wait(job.map(Input::Done));
    }

    fn end_job(&mut self, outcome: Result<()>) -> Result<()> {
        (self.jobs, self.last_heard) = (self.jobs - 1, clock::since_epoch());
        outcome
    }

    fn wait(&self, input: impl Future<Output = Input> + 'a) {
        self.waits.push(input.boxed_local());
    }
}

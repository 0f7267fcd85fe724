//! The session's thread: started, resumed or replaced, and brought up to date.

pub mod backlog;
mod config;
mod seed;

use std::cell::Cell;

use backend::{Peer, text};
use headstall_sdk::state::Session;
use headstall_sdk::{Event, ModelInfo, Result, Turn};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::hook_call::HookCall;
use crate::relay::Relay;
use crate::remote::{self, Remote};
use crate::settings::Settings;
use crate::{digest, dynamic, server};

const BINDING: &str = "binding";

pub struct Thread {
    pub server: Peer,
    pub id: String,
    pub has_failed_to_compact: Cell<bool>,
}

#[derive(Deserialize, Serialize)]
pub struct Binding {
    pub thread: String,
    /// A digest of its dynamic tools, which are fixed when it starts.
    tools: String,
    /// The model that the thread last ran on.
    pub model: String,
    /// The process that has the thread loaded, and a digest of the parameters that it was loaded
    /// with.
    process: String,
    loaded_with: String,
    /// A turn has started on a remote server, which has not said that it has ended.
    #[serde(default)]
    may_be_running: bool,
}

impl Binding {
    pub fn get() -> Result<Option<Self>> {
        Session.get(BINDING)
    }

    /// The session's app-server, without preparing a thread for a turn.
    pub async fn server(&self, settings: &Settings) -> Result<Peer> {
        server::of_session(settings, Some(&self.process)).await
    }

    /// Makes the next turn resume `thread`, which must have started with the same tools.
    pub fn move_to(self, thread: &str) -> Result<()> {
        let tools = Session.get(&tools_key(thread))?.unwrap_or_default();
        Session.set(BINDING, &Self { thread: thread.into(), tools, process: String::new(), ..self })
    }

    /// A remote turn outlives its connection, and resuming its thread would repeat its open calls.
    pub fn set_running(server: &Peer, may_be_running: bool) -> Result<()> {
        match Remote::of(&server.info).map(|_| Self::get()).transpose()?.flatten() {
            Some(binding) => Session.set(BINDING, &Self { may_be_running, ..binding }),
            None => Ok(()),
        }
    }

    fn is_moved(&self) -> bool {
        self.process.is_empty()
    }
}

fn tools_key(thread: &str) -> String {
    format!("tools {thread}")
}

impl Thread {
    pub async fn open(
        turn: &Turn,
        settings: &Settings,
        model: &ModelInfo,
        is_under_way: bool,
    ) -> Result<Self> {
        let bound = Binding::get()?;
        if let Some(warning) = settings.warning().filter(|_| bound.is_none()) {
            turn.emit(&Event::Notice(warning));
        }
        let server =
            server::of_session(settings, bound.as_ref().map(|bound| &*bound.process)).await?;
        remote::require_workspace(&server).await?;
        // Codex greets the hooks' MCP server while it loads a thread.
        let greet = async |call| {
            HookCall::read(call);
            Ok(())
        };
        let load = Self::load(&server, bound, turn, settings, model, is_under_way);
        let id = server
            .serving(greet, load)
            .await
            .map_err(|error| remote::explain(error, &server.info))?;
        Ok(Self { server, id, has_failed_to_compact: false.into() })
    }

    /// Returns the thread's id.
    async fn load(
        server: &Peer,
        bound: Option<Binding>,
        turn: &Turn,
        settings: &Settings,
        model: &ModelInfo,
        is_under_way: bool,
    ) -> Result<String> {
        let relay =
            Relay::new(&server.info, turn.is_reviewed(), settings.relays_permission_requests());
        let mut params = settings.app_server.added_to(json!({
            "cwd": server.info.workspace,
            "modelProvider": config::PROVIDER,
            "sandbox": settings.app_server.sandbox(),
            "developerInstructions": remote::instructions(turn.system_prompt(), &server.info),
            "config": config::of(&server.info, model, settings, &relay)?,
        }));
        let (tools, loaded_with) =
            (dynamic::namespaces(server, &model.name, settings).await?, digest(params.clone()));
        let mut binding = Binding {
            thread: String::new(),
            tools: digest(tools.clone()),
            model: bound.as_ref().map(|bound| bound.model.clone()).unwrap_or_default(),
            process: server.info.id.clone(),
            loaded_with,
            may_be_running: false,
        };
        params["model"] = json!(model.name);

        let resumed = match bound {
            Some(bound) if bound.may_be_running => {
                turn.emit(&Event::Notice(format!(
                    "starting a new thread from the history, since the server never said that thread {} had stopped",
                    bound.thread
                )));
                None
            }
            Some(bound) if bound.tools == binding.tools => {
                resume(server, bound, &binding, &params, turn).await?
            }
            Some(bound) if bound.is_moved() => {
                turn.emit(&Event::Notice(format!(
                    "starting a new thread from the whole history, since thread {} had other tools",
                    bound.thread
                )));
                None
            }
            Some(bound) => unload(server, &bound).await.map(|()| None)?,
            None => None,
        };
        let news = if let Some(thread) = resumed {
            binding.thread = thread;
            backlog::of_resumed_thread(turn, is_under_way)?
        } else {
            params["dynamicTools"] = tools;
            binding.thread =
                text(&server.call("thread/start", params).await?["thread"]["id"]).into();
            binding.model.clone_from(&model.name);
            Session.set(&tools_key(&binding.thread), &binding.tools)?;
            backlog::of_new_thread(turn, is_under_way)
        };
        relay.verify(server, &binding.thread).await?;
        if !news.is_empty() {
            server
                .call("thread/inject_items", json!({ "threadId": binding.thread, "items": news }))
                .await?;
        }
        backlog::note_delivered(turn)?;
        Session.set(BINDING, &binding).map(|()| binding.thread)
    }

    /// Before some switches of model, Codex compacts on the old model. If that model `is_down`,
    /// only a new thread can continue.
    pub fn abandon_if_stuck(&self, model: &ModelInfo, is_down: bool) -> Result<bool> {
        let Some(mut binding) = Binding::get()? else { return Ok(false) };
        let is_stuck = self.has_failed_to_compact.get() && is_down && binding.model != model.name;
        if is_stuck {
            binding.tools.clear();
        } else if !self.has_failed_to_compact.get() {
            binding.model.clone_from(&model.name);
        }
        Session.set(BINDING, &binding).map(|()| is_stuck)
    }
}

/// The id of a loaded thread with the session's history, if Codex still has one.
async fn resume(
    server: &Peer,
    bound: Binding,
    wanted: &Binding,
    params: &Value,
    turn: &Turn,
) -> Result<Option<String>> {
    if (&bound.process, &bound.loaded_with) == (&wanted.process, &wanted.loaded_with) {
        return Ok(Some(bound.thread));
    }
    // Unload first, since a loaded thread silently keeps its old config.
    unload(server, &bound).await?;
    let mut params = params.clone();
    (params["threadId"], params["excludeTurns"]) = (json!(bound.thread), json!(true));
    let mut refusal = String::new();
    // While another Headstall's idle Codex holds the thread, only a fork of it can be written.
    for method in ["thread/resume", "thread/fork"] {
        match server.try_call(method, params.clone()).await? {
            Ok(loaded) => return Ok(Some(text(&loaded["thread"]["id"]).into())),
            Err(why) if why.contains("already has an active writer") => refusal = why,
            Err(why) if is_about_config(&why) => return Err(server.refused(method, &why)),
            Err(why) => {
                refusal = why;
                break;
            }
        }
    }
    turn.emit(&Event::Notice(format!(
        "starting a new thread from the history, since Codex says: {refusal}"
    )));
    Ok(None)
}

/// Checks the message, since all of Codex's refusals have the same code.
fn is_about_config(refusal: &str) -> bool {
    refusal.contains("configuration")
}

async fn unload(server: &Peer, bound: &Binding) -> Result<()> {
    if bound.process == server.info.id {
        server.call("thread/unsubscribe", json!({ "threadId": bound.thread })).await?;
    }
    Ok(())
}

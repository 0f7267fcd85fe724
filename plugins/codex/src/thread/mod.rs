//! The session's thread: started, resumed or replaced, and brought up to date.

mod config;
mod seed;

use headstall_sdk::state::Session;
use headstall_sdk::{EntryBody, EntryId, Error, Event, Message, Result, Turn};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::relay::Relay;
use crate::server::Server;
use crate::settings::Settings;
use crate::{digest, dynamic, failure, text};

const BINDING: &str = "binding";
/// The first entry that no thread has been given.
const UNSENT: &str = "unsent";
/// The instructions that the thread's model has read last.
const INSTRUCTIONS: &str = "instructions";

pub struct Thread {
    pub server: Server,
    pub id: String,
}

#[derive(Deserialize, Serialize)]
struct Binding {
    thread: String,
    /// A digest of its dynamic tools, which are fixed when it starts.
    tools: String,
    /// The process that has it loaded, and a digest of what it was loaded with.
    process: String,
    loaded_with: String,
}

/// If Codex fails before it takes the turn's prompt, the next turn passes that on.
pub fn note_prompt(turn: &Turn) -> Result<()> {
    match Session.get::<EntryId>(UNSENT)? {
        Some(_) => Ok(()),
        None => Session.set(UNSENT, &turn.first_entry()),
    }
}

pub fn note_prompt_taken() -> Result<()> {
    Session.remove(UNSENT)
}

/// A compaction leaves only the instructions that the thread was loaded with.
pub fn note_compaction(turn: &Turn) -> Result<()> {
    Session.set(INSTRUCTIONS, &turn.system_prompt())
}

impl Thread {
    pub async fn open(turn: &Turn, settings: &Settings) -> Result<Self> {
        let bound: Option<Binding> = Session.get(BINDING)?;
        if let Some(warning) = settings.warning().filter(|_| bound.is_none()) {
            turn.emit(&Event::Notice(warning));
        }
        let server = connect(bound.as_ref(), settings).await?;
        let model = &turn.models()[0];
        let relay = Relay::new(&server.info.relay_command, settings.relays_permission_requests());
        let mut params = settings.app_server.added_to(json!({
            "cwd": server.info.workspace,
            "modelProvider": config::PROVIDER,
            "sandbox": settings.app_server.sandbox(),
            "developerInstructions": turn.system_prompt(),
            "config": config::of(&server.info, model, settings, &relay)?,
        }));
        let (tools, loaded_with) = (
            dynamic::namespaces(&server, &model.name, &settings.codex_dynamic_tools_exclude)
                .await?,
            digest(params.clone()),
        );
        let mut binding = Binding {
            thread: String::new(),
            tools: digest(tools.clone()),
            process: server.info.id.clone(),
            loaded_with,
        };
        params["model"] = json!(model.name);

        let resumed = match bound {
            Some(bound) if bound.tools == binding.tools => {
                resume(&server, bound, &binding, &params, turn).await?
            }
            Some(bound) => unload(&server, &bound).await.map(|()| None)?,
            None => None,
        };
        let mut news = Vec::new();
        if let Some(thread) = resumed {
            binding.thread = thread;
            let read: String = Session.get(INSTRUCTIONS)?.unwrap_or_default();
            news.extend(seed::amendment(&read, &turn.system_prompt()));
            news.extend(seed::items(&unsent(turn)?));
            news.extend(seed::items(&turn.recalled()));
        } else {
            params["dynamicTools"] = tools;
            binding.thread =
                text(&server.call("thread/start", params).await?["thread"]["id"]).into();
            news.extend(seed::items(&turn.past()));
        }
        relay.verify(&server, &binding.thread).await?;
        if !news.is_empty() {
            server
                .call("thread/inject_items", json!({ "threadId": binding.thread, "items": news }))
                .await?;
            Session.set(UNSENT, &turn.first_entry())?;
        }
        Session.set(INSTRUCTIONS, &turn.system_prompt())?;
        Session.set(BINDING, &binding)?;
        Ok(Self { server, id: binding.thread })
    }
}

async fn connect(bound: Option<&Binding>, settings: &Settings) -> Result<Server> {
    let mut server = Server::attach(settings.idle_timeout_ms).await?;
    // Another process has run the session since, so what this one remembers is stale.
    if !server.info.is_new && bound.is_none_or(|bound| bound.process != server.info.id) {
        server.child.stop().await;
        server = Server::attach(settings.idle_timeout_ms).await?;
    }
    if server.info.is_new && server.info.has_login {
        // This also asks OpenAI about the account, which may fail where a turn would not.
        let account = server.try_call("account/read", json!({})).await?.unwrap_or_default();
        if account["account"]["type"] == "apiKey" {
            let message = "the login holds a key, and no subscription; run `headstall logout \
                           openai`, and put the key in OPENAI_API_KEY";
            return Err(Error::new("auth_failed", message));
        }
    }
    Ok(server)
}

/// The id of a loaded thread with the session's history, if Codex still has one.
async fn resume(
    server: &Server,
    bound: Binding,
    wanted: &Binding,
    params: &Value,
    turn: &Turn,
) -> Result<Option<String>> {
    if (&bound.process, &bound.loaded_with) == (&wanted.process, &wanted.loaded_with) {
        return Ok(Some(bound.thread));
    }
    // A thread that is loaded silently keeps its old config.
    unload(server, &bound).await?;
    let mut params = params.clone();
    (params["threadId"], params["excludeTurns"]) = (json!(bound.thread), json!(true));
    let mut refusal = String::new();
    // While another Headstall's idle Codex holds the thread, only a fork of it can be written.
    for method in ["thread/resume", "thread/fork"] {
        match server.try_call(method, params.clone()).await? {
            Ok(loaded) => return Ok(Some(text(&loaded["thread"]["id"]).into())),
            Err(why) if why.contains("already has an active writer") => refusal = why,
            Err(why) if is_about_config(&why) => return Err(failure::refused(method, &why)),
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

/// All of Codex's refusals have the same code.
fn is_about_config(refusal: &str) -> bool {
    refusal.contains("configuration")
}

async fn unload(server: &Server, bound: &Binding) -> Result<()> {
    if bound.process == server.info.id {
        server.call("thread/unsubscribe", json!({ "threadId": bound.thread })).await?;
    }
    Ok(())
}

fn unsent(turn: &Turn) -> Result<Vec<Message>> {
    let Some(first) = Session.get::<EntryId>(UNSENT)? else { return Ok(Vec::new()) };
    let count = turn.first_entry().saturating_sub(first).try_into().unwrap_or(u32::MAX);
    let said = |body| if let EntryBody::Message(message) = body { Some(message) } else { None };
    Ok(turn.history(first, count).into_iter().filter_map(|entry| said(entry.body)).collect())
}

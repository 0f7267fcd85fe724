//! Creates, resumes or replaces the agent's session.

use backend::{Link, Peer, mcp, text};
use headstall_sdk::program::RelayedCall;
use headstall_sdk::{Error, Event, Part, Result, Turn, code, state};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Settings;
use crate::agents::Agent;

const BINDING: &str = "binding";
const VERSION: u32 = 1;

pub struct Session {
    pub peer: Peer,
    pub tools: mcp::Server,
    pub must_ask: bool,
    pub binding: Binding,
    /// Whether the agent's session is new, and so has none of Headstall's history.
    is_new: bool,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Binding {
    agent: String,
    pub session: String,
    process: String,
    takes_images: bool,
    /// A fingerprint of the instructions that the agent has been given.
    instructions: u64,
}

impl Session {
    pub async fn open(turn: &Turn, mut agent: Agent, settings: &Settings) -> Result<Self> {
        let bound = state::Session.get::<Binding>(BINDING)?.filter(|bound| bound.agent == agent.id);
        let mut tools = mcp::Server::new(agent.own_tools)?;
        tools.asks_before_commands = settings.ask_user;
        if agent.may_have_shell {
            backend::launch::share_network(&mut agent.launch);
        } else if agent.own_tools.is_empty() {
            backend::launch::promise_to_admit_tools(&mut agent.launch);
        }
        agent.set([("HEADSTALL_SETUP", tools.fingerprint())]);
        let (name, process) =
            (format!("the ACP agent `{}`", agent.id), bound.as_ref().map(|bound| &*bound.process));
        let peer = Peer(
            Link::reattach(&name, agent.launch.clone(), settings.idle_timeout_ms, process).await?,
        );
        let binding = Binding {
            agent: agent.id.clone(),
            process: peer.info.id.clone(),
            ..bound.unwrap_or_default()
        };
        let mut session = Self { peer, tools, must_ask: agent.must_ask, binding, is_new: false };
        if session.peer.info.is_new {
            // An agent asks for the host's tools while it creates its session.
            let serve = async |call| session.serve_tools(call).await;
            (session.binding, session.is_new) =
                session.peer.serving(serve, session.start(turn, &agent)).await?;
        }
        Ok(session)
    }

    /// Also says whether the agent's session is a new one.
    async fn start(&self, turn: &Turn, agent: &Agent) -> Result<(Binding, bool)> {
        let Self { peer, binding, .. } = self;
        let abilities = json!({ "fs": { "readTextFile": agent.uses_files, "writeTextFile": agent.uses_files }, "terminal": true });
        let client = json!({ "name": "headstall", "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "protocolVersion": VERSION, "clientCapabilities": abilities, "clientInfo": client });
        let greeting = peer.call("initialize", hello).await?;
        if greeting["protocolVersion"] != VERSION {
            return Err(peer.broken(format!(
                "speaks version {:.20} of the protocol, and not {VERSION}",
                greeting["protocolVersion"].to_string()
            )));
        }
        if let Some(method) = &agent.auth_method {
            peer.call("authenticate", json!({ "methodId": method })).await?;
        }
        let can = &greeting["agentCapabilities"];
        let binding =
            Binding { takes_images: can["promptCapabilities"]["image"] == true, ..binding.clone() };
        let relay = &peer.info.line_relay;
        let variables =
            relay.environment.iter().map(|(name, value)| json!({ "name": name, "value": value }));
        let server = json!({ "name": mcp::NAME, "command": relay.program, "args": relay.arguments, "env": Value::from_iter(variables) });
        let place = json!({ "cwd": peer.info.workspace, "mcpServers": [server] });
        let way_back =
            match (can["sessionCapabilities"]["resume"].is_object(), can["loadSession"] == true) {
                (true, _) => Some("session/resume"),
                (_, loads) => loads.then_some("session/load"),
            };
        if let Some(method) = way_back.filter(|_| !binding.session.is_empty()) {
            let mut params = place.clone();
            params["sessionId"] = json!(binding.session);
            match peer.try_call(method, params).await? {
                Ok(_) => return Ok((binding, false)),
                Err(why) => turn.emit(&Event::Notice(format!(
                    "starting afresh from the history, since the agent says: {why}"
                ))),
            }
        }
        let made = peer.call("session/new", place).await?;
        Ok((Binding { session: text(&made["sessionId"]).into(), instructions: 0, ..binding }, true))
    }

    pub async fn serve_tools(&self, call: RelayedCall) -> Result<()> {
        let answer =
            self.tools.answer(&serde_json::from_str(&call.input()).unwrap_or_default()).await?;
        call.answer(&answer.map(|answer| answer.to_string()).unwrap_or_default());
        Ok(())
    }

    /// Sends the turn's prompt, and returns the request's id.
    pub fn prompt(&self, turn: &Turn, is_under_way: bool) -> Result<String> {
        let mut parts = backend::past::prompt(turn, self.is_new, is_under_way)?;
        if !self.binding.takes_images && parts.iter().any(|part| matches!(part, Part::Image(_))) {
            backend::past::note_prompt_taken()?;
            return Err(Error::new(
                code::UNSUPPORTED,
                "this ACP agent takes no images; send the message without",
            ));
        }
        // ACP agents generally take no system prompt, so send it in the message.
        let system = turn.system_prompt();
        if self.binding.instructions != backend::fingerprint(&system) {
            parts.insert(0, Part::Text(format!("<instructions>\n{system}\n</instructions>\n")));
        }
        // An agent would read a leading `/` as one of its own commands.
        if Part::join_text(&parts).trim_start().starts_with('/') {
            parts.insert(0, Part::Text("The user says: ".into()));
        }
        self.peer.request(
            "session/prompt",
            json!({ "sessionId": self.binding.session, "prompt": mcp::blocks(&parts) }),
        )
    }

    /// Records that the agent has the prompt. Before this, a failure leaves the state as it was
    /// before the turn.
    pub fn note_prompt_taken(&self, turn: &Turn) -> Result<()> {
        let instructions = backend::fingerprint(&turn.system_prompt());
        state::Session.set(BINDING, &Binding { instructions, ..self.binding.clone() })?;
        backend::past::note_prompt_taken()
    }
}

//! Creates, resumes or replaces the agent's session.

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use backend::{Link, Peer, mcp};
use headstall_sdk::program::RelayedCall;
use headstall_sdk::{Error, Event, Part, Result, Turn, code, state};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Settings;
use crate::agents::Agent;

const BINDING: &str = "binding";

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
        let files = acp::FileSystemCapabilities::new()
            .read_text_file(agent.uses_files)
            .write_text_file(agent.uses_files);
        let hello = acp::InitializeRequest::new(ProtocolVersion::V1)
            .client_capabilities(acp::ClientCapabilities::new().fs(files).terminal(true))
            .client_info(acp::Implementation::new("headstall", env!("CARGO_PKG_VERSION")));
        let greeting: acp::InitializeResponse = self.call("initialize", json!(hello)).await?;
        if greeting.protocol_version != ProtocolVersion::V1 {
            let version = greeting.protocol_version;
            return Err(peer.broken(format!("speaks version {version} of the protocol, and not 1")));
        }
        if let Some(method) = &agent.auth_method {
            peer.call("authenticate", json!(acp::AuthenticateRequest::new(method.clone()))).await?;
        }
        let can = greeting.agent_capabilities;
        let binding = Binding { takes_images: can.prompt_capabilities.image, ..binding.clone() };
        let relay = &peer.info.line_relay;
        let variables =
            relay.environment.iter().map(|(name, value)| acp::EnvVariable::new(name, value));
        let server = acp::McpServerStdio::new(mcp::NAME, &relay.program)
            .args(relay.arguments.clone())
            .env(variables.collect());
        let (folder, servers) = (&peer.info.workspace, vec![acp::McpServer::Stdio(server)]);
        let (id, same) = (binding.session.clone(), servers.clone());
        let way_back = match (can.session_capabilities.resume, can.load_session) {
            _ if id.is_empty() => None,
            (Some(_), _) => Some((
                "session/resume",
                json!(acp::ResumeSessionRequest::new(id, folder).mcp_servers(same)),
            )),
            (None, true) => Some((
                "session/load",
                json!(acp::LoadSessionRequest::new(id, folder).mcp_servers(same)),
            )),
            (None, false) => None,
        };
        if let Some((method, params)) = way_back {
            match peer.try_call(method, params).await? {
                Ok(_) => return Ok((binding, false)),
                Err(why) => turn.emit(&Event::Notice(format!(
                    "starting afresh from the history, since the agent says: {why}"
                ))),
            }
        }
        let request = acp::NewSessionRequest::new(folder).mcp_servers(servers);
        let made: acp::NewSessionResponse = self.call("session/new", json!(request)).await?;
        Ok((Binding { session: made.session_id.to_string(), instructions: 0, ..binding }, true))
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T> {
        serde_json::from_value(self.peer.call(method, params).await?)
            .map_err(|cause| self.peer.broken(format!("answered `{method}` wrongly: {cause}")))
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

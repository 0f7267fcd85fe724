//! `headstall acp`: serves the Agent Client Protocol on stdio, for an editor.

mod calls;
mod channel;
mod input;
mod questions;
mod session;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::{ConnectionTo, Responder, schema as acp};
use agent_client_protocol::{
    Agent, Client, Error as RpcError, JsonRpcResponse, Lines, on_receive_notification,
    on_receive_request,
};
use futures_util::{SinkExt, TryStreamExt};
use headstall::{CancellationToken, Error, ErrorCode, Result, SessionId};
use parking_lot::Mutex;
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};
use tokio_util::task::TaskTracker;

use self::session::Session;
use crate::options::Options;
use crate::{INTERRUPTED, Setup, signals};

/// Room for a prompt with several images.
const MAX_LINE_BYTES: usize = 128 << 20;
const LISTED_SESSIONS: usize = 200;

/// The editor, as a session sees it.
#[derive(Clone)]
struct Editor {
    connection: ConnectionTo<Client>,
    capabilities: acp::ClientCapabilities,
}

struct Server {
    setup: Setup,
    /// The flags, which hold for every session.
    options: Options,
    capabilities: OnceLock<acp::ClientCapabilities>,
    sessions: Mutex<HashMap<acp::SessionId, Arc<Session>>>,
    /// Requests run beside the connection, which must stay free for a cancellation.
    tasks: TaskTracker,
    stop: CancellationToken,
}

/// What the three requests that open a session have in common.
struct Opening {
    id: Option<acp::SessionId>,
    folder: PathBuf,
    servers: Vec<acp::McpServer>,
}

/// Returns the exit status.
pub async fn run(setup: Setup, options: Options) -> Result<u8> {
    let terminated = signals::end_of(signals::ALL)?;
    let (capabilities, sessions, tasks) = Default::default();
    let stop = terminated.child_token();
    let server = Arc::new(Server { setup, options, capabilities, sessions, tasks, stop });
    let ending = terminated.run_until_cancelled(serve(&server)).await;
    server.stop.cancel();
    server.tasks.close();
    server.tasks.wait().await;
    match ending {
        Some(Ok(())) => Ok(0),
        Some(Err(cause)) => {
            Err(Error::new(ErrorCode::Internal, format!("the editor's connection broke: {cause}")))
        }
        None => Ok(INTERRUPTED),
    }
}

async fn serve(server: &Arc<Server>) -> Result<(), RpcError> {
    let incoming =
        FramedRead::new(tokio::io::stdin(), LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    let outgoing = FramedWrite::new(tokio::io::stdout(), LinesCodec::new());
    let outgoing = SinkExt::<String>::sink_map_err(outgoing, io::Error::other);
    Agent
        .v1()
        .on_receive_request(
            async |request: acp::InitializeRequest, responder, _| {
                server.capabilities.get_or_init(|| request.client_capabilities);
                responder.respond(greeting())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::NewSessionRequest, responder, connection| {
                let opening =
                    Opening { id: None, folder: request.cwd, servers: request.mcp_servers };
                server.open(opening, false, connection, responder, |id, options| {
                    acp::NewSessionResponse::new(id).config_options(options)
                })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::LoadSessionRequest, responder, connection| {
                let (id, servers) = (Some(request.session_id), request.mcp_servers);
                let opening = Opening { id, folder: request.cwd, servers };
                server.open(opening, true, connection, responder, |_, options| {
                    acp::LoadSessionResponse::new().config_options(options)
                })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::ResumeSessionRequest, responder, connection| {
                let (id, servers) = (Some(request.session_id), request.mcp_servers);
                let opening = Opening { id, folder: request.cwd, servers };
                server.open(opening, false, connection, responder, |_, options| {
                    acp::ResumeSessionResponse::new().config_options(options)
                })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::PromptRequest, responder, _| {
                // The token is taken now, so that a cancellation right behind the prompt finds it.
                let session =
                    server.session(&request.session_id).map(|one| (one.stop_token(), one));
                server.answer(responder, async move {
                    let (stop, session) = session?;
                    session.prompt(request.prompt, stop).await
                })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::SetSessionConfigOptionRequest, responder, _| {
                let session = server.session(&request.session_id);
                server.answer(responder, async move { session?.configure(request).await })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::ListSessionsRequest, responder, _| {
                server.answer(responder, server.clone().list(request.cwd))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::CloseSessionRequest, responder, _| {
                let session = server.sessions.lock().remove(&request.session_id);
                session.iter().for_each(|session| session.cancel());
                responder.respond(acp::CloseSessionResponse::new())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |notification: acp::CancelNotification, _| {
                server
                    .session(&notification.session_id)
                    .iter()
                    .for_each(|session| session.cancel());
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(Lines::new(outgoing, incoming.map_err(io::Error::other)))
        .await
}

fn greeting() -> acp::InitializeResponse {
    let sessions = acp::SessionCapabilities::new()
        .list(acp::SessionListCapabilities::new())
        .resume(acp::SessionResumeCapabilities::new())
        .close(acp::SessionCloseCapabilities::new());
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .session_capabilities(sessions)
        .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(acp::McpCapabilities::new().http(true).sse(true));
    acp::InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities).agent_info(
        acp::Implementation::new("headstall", env!("CARGO_PKG_VERSION")).title("Headstall"),
    )
}

impl Server {
    fn session(&self, id: &acp::SessionId) -> Result<Arc<Session>> {
        self.sessions.lock().get(id).cloned().ok_or_else(|| {
            Error::new(ErrorCode::SessionNotFound, "that session is not open; load it first")
        })
    }

    fn answer<T: JsonRpcResponse>(
        &self,
        responder: Responder<T>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<(), RpcError> {
        self.tasks.spawn(async { responder.respond_with_result(work.await.map_err(in_protocol)) });
        Ok(())
    }

    fn open<T: JsonRpcResponse>(
        self: &Arc<Self>,
        opening: Opening,
        replays: bool,
        connection: ConnectionTo<Client>,
        responder: Responder<T>,
        response: fn(acp::SessionId, Vec<acp::SessionConfigOption>) -> T,
    ) -> Result<(), RpcError> {
        let capabilities = self.capabilities.get().cloned().unwrap_or_default();
        let (server, editor) = (self.clone(), Editor { connection, capabilities });
        self.tasks.spawn(async move {
            let session = match server.start_session(opening, replays, editor).await {
                Ok(session) => session,
                Err(error) => return responder.respond_with_error(in_protocol(error)),
            };
            responder.respond(response(session.id(), session.config_options().await))?;
            // An editor drops the updates of a session that it does not know yet.
            session.announce().await;
            Ok(())
        });
        Ok(())
    }

    /// Each session has a host of its own, with the config as it is now and the editor's servers.
    async fn start_session(
        &self,
        opening: Opening,
        replays: bool,
        editor: Editor,
    ) -> Result<Arc<Session>> {
        let (mut config, mut options) = (self.setup.load_config()?, self.options.clone());
        for (name, server) in opening.servers.into_iter().filter_map(input::mcp_server) {
            config.add_mcp_server(name, server);
        }
        if !opening.folder.is_absolute() {
            return Err(Error::invalid_input("`cwd` must be an absolute path"));
        }
        let folder = options.workspace.get_or_insert(opening.folder).clone();
        if let Some(id) = &opening.id {
            (options.session, options.continues) = (Some(id.0.parse()?), false);
        }
        let tenant = self.setup.tenant_with(config, &mut options).await?;
        let id = options.session.get_or_insert_with(SessionId::random).clone();
        if opening.id.is_some() {
            tenant.sessions().summary(&id).await?;
            // The flag is for a new session, and this one has its runtime.
            options.runtime = None;
        }
        let folder = std::path::absolute(folder).map_err(Error::invalid_input)?;
        let session =
            Arc::new(Session::new(id, tenant, options, folder, editor, self.stop.clone()));
        if replays {
            session.replay().await?;
        }
        let replaced = self.sessions.lock().insert(session.id(), session.clone());
        replaced.iter().for_each(|old| old.cancel());
        Ok(session)
    }

    async fn list(self: Arc<Self>, folder: Option<PathBuf>) -> Result<acp::ListSessionsResponse> {
        let tenant = self.setup.tenant().await?;
        let sessions = tenant.sessions();
        let recent = match folder {
            Some(folder) => {
                sessions
                    .recent_for(&self.options.request("").workspace(folder), LISTED_SESSIONS)
                    .await?
            }
            None => sessions.page(&sessions.filter(), None, LISTED_SESSIONS).await?,
        };
        let mut listed = Vec::new();
        for session in recent {
            if let Some(folder) = sessions.folder(&session.id.parse()?).await? {
                let info = acp::SessionInfo::new(session.id, folder).title(session.title);
                listed.push(info.updated_at(session.updated.to_string()));
            }
        }
        Ok(acp::ListSessionsResponse::new(listed))
    }
}

/// Editors show the message. `data` has Headstall's own code.
fn in_protocol(error: Error) -> RpcError {
    let kind = match error.code() {
        ErrorCode::InvalidInput | ErrorCode::UnknownModel => acp::ErrorCode::InvalidParams,
        ErrorCode::SessionNotFound => acp::ErrorCode::ResourceNotFound,
        _ => acp::ErrorCode::InternalError,
    };
    RpcError::new(kind, error.to_string()).data(serde_json::json!({ "code": error.code() }))
}

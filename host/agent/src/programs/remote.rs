//! A program that runs on another machine. Its lines are a WebSocket's messages, and its bridge is
//! behind a listener that the network can reach. The connection lasts for one turn.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use anyhow::Context;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use headstall_config::Config;
use headstall_net::{RemoteSocket, own_address_towards, server};
use headstall_sandbox::plugins::{Plugin, Remote};
use headstall_types::Origin;
use headstall_types::ids::{Owner, random_bytes, random_hex};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::bridge::{Bridge, BridgeState};
use super::child::{Input, Launch};

/// For all the turns of one listener.
const MAX_CONNECTIONS: usize = 1_024;
/// How many lines may wait for the harness before the socket is no longer read.
const WAITING_LINES: usize = 2;

type Bridges = Mutex<HashMap<String, Weak<BridgeState>>>;

/// The listeners for servers' requests, by the address that was asked for.
#[derive(Default)]
pub struct Callbacks(tokio::sync::Mutex<HashMap<SocketAddr, Callback>>);

struct Callback {
    address: SocketAddr,
    /// By the first step of their paths.
    bridges: Arc<Bridges>,
    _server: AbortOnDropHandle<()>,
}

pub struct Connection {
    pub id: String,
    pub name: String,
    pub workspace: String,
    pub has_login: bool,
    pub bridge: Bridge,
    pub input: Input,
    output: tokio::sync::Mutex<mpsc::Receiver<String>>,
    carrier: Mutex<Option<AbortOnDropHandle<anyhow::Error>>>,
}

/// The server that stands in for the `program` of `harness` in a turn of `owner`.
///
/// A server has one workspace and one account, so it serves only its tenant's own sessions, and an
/// owner's in a chat. Everyone else's program runs here, in the jail.
pub fn server_for(
    harness: &Plugin,
    program: &str,
    (owner, origin): (&Owner, &Origin),
    config: &Config,
) -> headstall_types::Result<Option<Remote>> {
    let person = origin.person();
    let is_own =
        if person.chat().is_some() { person.may_see_the_set_up() } else { owner.user.is_none() };
    match is_own && harness.remote_tenant(program).as_ref() == Some(&owner.tenant) {
        true => harness.remote(program, config),
        false => Ok(None),
    }
}

pub async fn open_socket(remote: &Remote, config: &Config) -> anyhow::Result<RemoteSocket> {
    let limits = &config.sections.limits;
    let opening = RemoteSocket::open(&remote.url, &remote.headers, limits.program_line_mib.bytes());
    timeout(limits.model_connect_ms.duration(), opening).await?
}

impl Callbacks {
    pub async fn connect(
        &self,
        remote: Remote,
        launch: Launch,
        config: &Config,
    ) -> anyhow::Result<Connection> {
        let limits = &config.sections.limits;
        let socket = open_socket(&remote, config).await?;

        let wanted = match remote.callback_listen {
            Some(address) => address,
            None => (own_address_towards(&remote.url).await?, 0).into(),
        };
        let (mut address, bridges) = self
            .listen(wanted)
            .await
            .with_context(|| format!("cannot listen on {wanted} for its hooks"))?;
        if address.ip().is_unspecified() && remote.callback_url.is_none() {
            address.set_ip(own_address_towards(&remote.url).await?);
        }
        let (id, base) = (random_hex(), remote.callback_url.unwrap_or(format!("http://{address}")));
        let bridge = Bridge::at(
            format!("{base}/{id}"),
            hex::encode(random_bytes::<24>()),
            limits.program_line_mib,
            true,
        );
        let mut bridges = bridges.lock();
        bridges.retain(|_, bridge| bridge.strong_count() > 0);
        bridges.insert(id.clone(), bridge.handle());

        let ((input, lines), (received, output)) =
            (Input::new(limits.program_line_mib), mpsc::channel(WAITING_LINES));
        let carrier = AbortOnDropHandle::new(tokio::spawn(
            socket.carry::<OwnedSemaphorePermit>(lines, received),
        ));
        Ok(Connection {
            workspace: remote.workspace.unwrap_or(launch.workspace.to_string_lossy().into()),
            has_login: launch.login.is_some(),
            name: launch.name,
            output: output.into(),
            carrier: Some(carrier).into(),
            id,
            bridge,
            input,
        })
    }

    async fn listen(&self, wanted: SocketAddr) -> std::io::Result<(SocketAddr, Arc<Bridges>)> {
        let mut all = self.0.lock().await;
        if let Some(Callback { address, bridges, .. }) = all.get(&wanted) {
            return Ok((*address, bridges.clone()));
        }
        let (listener, bridges) = (TcpListener::bind(wanted).await?, Arc::<Bridges>::default());
        let (address, served) = (listener.local_addr()?, bridges.clone());
        let _server =
            server::serve(listener, MAX_CONNECTIONS, move |request| route(served.clone(), request));
        all.insert(wanted, Callback { address, bridges: bridges.clone(), _server });
        Ok((address, bridges))
    }
}

/// A request for a tunnel has no path, so it reaches no bridge.
async fn route(
    bridges: Arc<Bridges>,
    mut request: Request,
) -> Result<Response, (StatusCode, String)> {
    let gone = || (StatusCode::FORBIDDEN, "no turn is running".to_owned());
    let path = request.uri().path_and_query().map_or("", |path| path.as_str());
    let (id, rest) = path.trim_start_matches('/').split_once('/').ok_or_else(gone)?;
    let bridge = bridges.lock().get(id).and_then(Weak::upgrade).ok_or_else(gone)?;
    *request.uri_mut() = format!("/{rest}").parse().map_err(|_| gone())?;
    bridge.answer(request).await
}

impl Connection {
    /// The error says why the connection has ended.
    pub async fn receive(&self) -> Result<String, String> {
        if let Some(line) = self.output.lock().await.recv().await {
            return Ok(line);
        }
        let carrier = self.carrier.lock().take();
        Err(match carrier {
            Some(carrier) => {
                carrier.await.map_or_else(|crash| crash.to_string(), |cause| format!("{cause:#}"))
            }
            None => "it was closed".into(),
        })
    }

    pub fn close(&self) {
        self.bridge.close();
        drop(self.carrier.lock().take());
    }
}

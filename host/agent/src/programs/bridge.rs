//! The one server that a jailed program can reach: its model proxy, its relay and its tunnels.

use std::io;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::header::{CONTENT_TYPE, PROXY_AUTHORIZATION};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use headstall_net::{Stream, Tunnels, server};
use headstall_sandbox::RelayedCall;
use headstall_types::Result;
use headstall_types::limits::Mib;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::helper::{PROXY_USER, TOKEN_HEADER};

/// A relay uses one connection for each tool call that is waiting for its hooks.
const MAX_CONNECTIONS: usize = 64;
/// Far more than a sign-in needs.
const MAX_TUNNELS: usize = 32;
const MODEL_ROUTES: &str = "/model";

/// The turn that a program is working for.
#[async_trait]
pub trait BridgeHandler: Send + Sync {
    /// `route` is what follows the proxy's base URL.
    async fn ask_model(self: Arc<Self>, route: &str, request: Request) -> Response;

    async fn dial(&self, host: &str, port: u16) -> Result<Stream>;
}

/// Where the bridge takes requests, for as long as the turn lasts.
#[derive(Clone)]
pub struct ActiveTurn {
    pub turn: Weak<dyn BridgeHandler>,
    pub relay: mpsc::Sender<RelayedCall>,
}

pub struct Bridge {
    pub url: String,
    state: Arc<BridgeState>,
    /// Absent if it shares a listener.
    _server: Option<AbortOnDropHandle<()>>,
}

pub(super) struct BridgeState {
    token: String,
    relay_limit: Mib,
    active_turn: Mutex<Option<ActiveTurn>>,
    tunnels: Tunnels,
    /// Commands share the bridge's loopback, and must not use the program's tunnels.
    is_shared: bool,
}

impl Bridge {
    pub fn serve(
        listener: std::net::TcpListener,
        token: String,
        relay_limit: Mib,
        is_shared: bool,
    ) -> io::Result<Self> {
        let url = format!("http://{}", listener.local_addr()?);
        listener.set_nonblocking(true)?;
        let bridge = Self::at(url, token, relay_limit, is_shared);
        let served = bridge.state.clone();
        let answer = move |request| served.clone().answer(request);
        let server = server::serve(TcpListener::from_std(listener)?, MAX_CONNECTIONS, answer);
        Ok(Self { _server: Some(server), ..bridge })
    }

    /// A bridge to which something else brings the requests for `url`.
    pub(super) fn at(url: String, token: String, relay_limit: Mib, is_shared: bool) -> Self {
        let tunnels = Tunnels::new(MAX_TUNNELS);
        let state =
            BridgeState { token, relay_limit, active_turn: None.into(), tunnels, is_shared };
        Self { url, state: state.into(), _server: None }
    }

    pub(super) fn handle(&self) -> Weak<BridgeState> {
        Arc::downgrade(&self.state)
    }

    pub fn open(&self, active_turn: ActiveTurn) {
        *self.state.active_turn.lock() = Some(active_turn);
    }

    pub fn close(&self) {
        *self.state.active_turn.lock() = None;
        self.state.tunnels.close_all();
    }

    pub fn model_url(&self) -> String {
        format!("{}{MODEL_ROUTES}", self.url)
    }

    pub fn token(&self) -> &str {
        &self.state.token
    }
}

impl BridgeState {
    pub(super) async fn answer(
        self: Arc<Self>,
        mut request: Request,
    ) -> Result<Response, (StatusCode, String)> {
        let refusal = |why: &str| (StatusCode::FORBIDDEN, why.to_owned());
        let idle = || refusal("no turn is running");
        let ActiveTurn { turn, relay } = self.active_turn.lock().clone().ok_or_else(idle)?;
        let turn = turn.upgrade().ok_or_else(idle)?;
        if request.method() == Method::CONNECT {
            let login = BASE64_STANDARD.encode(format!("{PROXY_USER}:{}", self.token));
            let given = request.headers().get(PROXY_AUTHORIZATION).map(Sha256::digest);
            if self.is_shared && given != Some(Sha256::digest(format!("Basic {login}"))) {
                return Err(refusal("the token is wrong"));
            }
            let target = request.uri().host().zip(request.uri().port_u16());
            let (host, port) = target.ok_or_else(|| refusal("name a host and a port"))?;
            let (host, failure) =
                (host.to_owned(), |why: headstall_types::Error| refusal(&why.to_string()));
            let far = turn.dial(&host, port).await.map_err(failure)?;
            return self
                .tunnels
                .open(request, far)
                .map(IntoResponse::into_response)
                .map_err(failure);
        }
        // Compare hashes, so that the timing reveals nothing about the token.
        let given = [TOKEN_HEADER, "x-api-key", "authorization"]
            .into_iter()
            .find_map(|name| request.headers_mut().remove(name));
        let given = given
            .as_ref()
            .map(|value| value.as_bytes().strip_prefix(b"Bearer ").unwrap_or(value.as_bytes()));
        if given.map(Sha256::digest) != Some(Sha256::digest(&self.token)) {
            return Err(refusal("the token is wrong"));
        }
        let path = request.uri().path().to_owned();
        match (request.method(), path.strip_prefix(MODEL_ROUTES)) {
            (&Method::POST, Some(route)) => Ok(turn.ask_model(route, request).await),
            (&Method::POST, None) if path == "/relay" => {
                drop(turn);
                let place = relay.reserve().await.map_err(|_| idle())?;
                let body = to_bytes(request.into_body(), self.relay_limit.bytes()).await;
                let body = body.map_err(|_| refusal("it is over limits.programLineMib"))?;
                let (reply, answer) = oneshot::channel();
                place.send(RelayedCall {
                    input: String::from_utf8_lossy(&body).into(),
                    reply: Some(reply),
                });
                // These are the answers that MCP's HTTP transport wants.
                Ok(match answer.await.map_err(|_| idle())? {
                    answer if answer.is_empty() => StatusCode::ACCEPTED.into_response(),
                    answer => ([(CONTENT_TYPE, "application/json")], answer).into_response(),
                })
            }
            (_, None) if path == "/relay" => {
                Err((StatusCode::METHOD_NOT_ALLOWED, "post to this".into()))
            }
            _ => Err((StatusCode::NOT_FOUND, "there is no such route".into())),
        }
    }
}

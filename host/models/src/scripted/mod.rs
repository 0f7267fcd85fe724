//! A model that follows a script, for trying a host with no key and no network.

mod wire;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub use self::wire::offered_tools;

/// One reply.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step {
    /// Say this.
    Say(String),
    /// Call the tool of this name, with these arguments.
    Call(String, Value),
    /// Answer with this HTTP status.
    Fail(u16),
}

/// Serves all three model APIs on loopback until it is dropped.
pub struct ScriptedModel {
    server: Server,
}

/// Serves on a free port of loopback until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    _task: AbortOnDropHandle<io::Result<()>>,
}

impl ScriptedModel {
    /// Each request gets the next step, whatever it says.
    pub async fn start(steps: impl IntoIterator<Item = Step>) -> io::Result<Self> {
        let mut steps = Vec::from_iter(steps).into_iter();
        Self::following(move |_| steps.next()).await
    }

    /// Each request gets the step that `rule` returns for its body, or an error for `None`.
    pub async fn following(
        rule: impl FnMut(&Value) -> Option<Step> + Send + 'static,
    ) -> io::Result<Self> {
        let rule = Arc::new(Mutex::new(rule));
        let routes = wire::APIS.into_iter().fold(Router::new(), |routes, (path, events)| {
            let rule = rule.clone();
            let reply = async move |Json(request): Json<Value>| {
                let refusal = |status, why| (status, Json(json!({ "error": { "message": why } })));
                let reply = match rule.lock()(&request) {
                    Some(Step::Say(text)) => wire::Reply::Text(text),
                    Some(Step::Call(name, arguments)) => {
                        wire::Reply::call(&request, &name, &arguments)
                    }
                    Some(Step::Fail(status)) => {
                        let status =
                            StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
                        return Err(refusal(status, "the script fails here"));
                    }
                    None => {
                        return Err(refusal(
                            StatusCode::BAD_REQUEST,
                            "the script has no more steps",
                        ));
                    }
                };
                Ok(([(CONTENT_TYPE, "text/event-stream")], wire::stream(events(&reply))))
            };
            routes.route(path, post(reply))
        });
        Ok(Self { server: Server::start(routes).await? })
    }

    /// What to give as a provider's `baseUrl`.
    pub fn base_url(&self) -> String {
        format!("http://{}/v1", self.server.address)
    }
}

impl Server {
    pub async fn start(routes: Router) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let serve = axum::serve(listener, routes.layer(DefaultBodyLimit::disable()));
        Ok(Self { address, _task: AbortOnDropHandle::new(tokio::spawn(serve.into_future())) })
    }
}

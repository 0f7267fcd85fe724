//! A model that follows a script, for trying a host with no key and no network.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::post;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// One reply.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step {
    /// Say this.
    Say(String),
    /// Call the tool of this name, with these arguments.
    Call(String, Value),
}

/// Serves OpenAI Chat Completions on loopback until it is dropped. Each request gets the next
/// step, whatever it says.
pub struct ScriptedModel {
    address: SocketAddr,
    _server: AbortOnDropHandle<io::Result<()>>,
}

impl ScriptedModel {
    /// Listens on a free port.
    pub async fn start(steps: impl IntoIterator<Item = Step>) -> io::Result<Self> {
        let steps = Arc::new(Mutex::new(VecDeque::from_iter(steps)));
        let reply = async move || match steps.lock().pop_front() {
            Some(step) => Ok(([(CONTENT_TYPE, "text/event-stream")], events(step))),
            None => Err((StatusCode::BAD_REQUEST, "the script has no more steps")),
        };
        let routes = Router::new().route("/v1/chat/completions", post(reply));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        Ok(Self {
            address: listener.local_addr()?,
            _server: AbortOnDropHandle::new(tokio::spawn(
                axum::serve(listener, routes).into_future(),
            )),
        })
    }

    /// What to give as a provider's `baseUrl`.
    pub fn base_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }
}

fn events(step: Step) -> String {
    let deltas = match step {
        Step::Say(text) => {
            text.split_inclusive(' ').map(|word| json!({ "content": word })).collect()
        }
        Step::Call(name, arguments) => {
            let function = json!({ "name": name, "arguments": arguments.to_string() });
            vec![json!({ "tool_calls": [{ "index": 0, "function": function }] })]
        }
    };
    let chunks =
        deltas.into_iter().map(|delta| json!({ "choices": [{ "delta": delta }] }).to_string());
    chunks.chain(["[DONE]".into()]).map(|data| format!("data: {data}\n\n")).collect()
}

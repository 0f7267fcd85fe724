//! A scripted provider on loopback, which speaks all three APIs and keeps what it is sent.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_util::task::AbortOnDropHandle;

use super::{APIS, Reply};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub struct Model {
    address: SocketAddr,
    script: Arc<Mutex<Script>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

type Rule = Box<dyn FnMut(&Value, &[u8]) -> Reply + Send>;

#[derive(Default)]
struct Script {
    replies: VecDeque<Reply>,
    /// Answers once `replies` has run out.
    rule: Option<Rule>,
    requests: Vec<(HeaderMap, Value)>,
    bodies: Vec<Bytes>,
    listing: Option<Value>,
}

impl Model {
    pub fn start() -> Self {
        let script = Arc::default();
        let routes = axum::Router::new()
            .fallback(answer)
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::clone(&script));
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let serve =
            async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
        Self { address, script, _server: AbortOnDropHandle::new(RUNTIME.spawn(serve)) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Sets the replies to the next requests.
    pub fn will(&self, replies: impl IntoIterator<Item = Reply>) {
        self.script.lock().replies = replies.into_iter().collect();
    }

    /// Answers `GET /v1/models` with these, apart from the script.
    pub fn lists(&self, ids: &[&str]) {
        let rows = Value::from_iter(ids.iter().map(|id| json!({ "id": id, "object": "model" })));
        self.script.lock().listing = Some(json!({ "object": "list", "data": rows }));
    }

    /// Works out each reply from its request.
    pub fn answers(&self, mut rule: impl FnMut(&Value) -> Reply + Send + 'static) {
        self.script.lock().rule = Some(Box::new(move |request, _| rule(request)));
    }

    /// The same, for requests whose body is a form.
    pub fn answers_forms(
        &self,
        mut rule: impl FnMut(HashMap<String, String>) -> Reply + Send + 'static,
    ) {
        let fields = |body: &[u8]| url::form_urlencoded::parse(body).into_owned().collect();
        self.script.lock().rule = Some(Box::new(move |_, body| rule(fields(body))));
    }

    /// The bodies so far, or the path of a request that has none.
    pub fn requests(&self) -> Vec<Value> {
        self.script.lock().requests.iter().map(|(_, body)| body.clone()).collect()
    }

    /// How many requests it has had.
    pub fn count(&self) -> usize {
        self.script.lock().requests.len()
    }

    pub fn last_request(&self) -> Value {
        self.requests().pop().unwrap()
    }

    /// The last request, as plain JSON.
    pub fn sent(&self) -> String {
        self.last_request().to_string()
    }

    pub fn last_body(&self) -> String {
        String::from_utf8_lossy(self.script.lock().bodies.last().unwrap()).into()
    }

    pub fn all_bodies(&self) -> String {
        String::from_utf8_lossy(&self.script.lock().bodies.concat()).into()
    }

    pub fn last_header(&self, name: &str) -> Option<String> {
        Some(self.script.lock().requests.last()?.0.get(name)?.to_str().unwrap().into())
    }
}

async fn answer(
    State(script): State<Arc<Mutex<Script>>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if let ("/v1/models", Some(listing)) = (uri.path(), &script.lock().listing) {
        return Response::new(listing.to_string().into());
    }
    let reply = {
        let mut script = script.lock();
        let bytes = body.clone();
        let body: Value = serde_json::from_slice(&body).unwrap_or_else(|_| uri.to_string().into());
        let reply =
            script.replies.pop_front().or_else(|| Some(script.rule.as_mut()?(&body, &bytes)));
        script.bodies.push(bytes);
        script.requests.push((headers, body));
        reply
    };
    let api =
        APIS.into_iter().find(|api| api.route() == uri.path().replace("/backend-api/codex", ""));
    let is_verbatim = body.is_empty() || matches!(reply, Some(Reply::Status { .. }));
    let Some(api) = api.or(is_verbatim.then_some(APIS[0])) else {
        return Response::builder().status(404).body(Body::empty()).unwrap();
    };
    let events = Response::builder().header("content-type", "text/event-stream");
    let response = match reply
        .unwrap_or_else(|| Reply::status(400, "the script has no more replies"))
    {
        Reply::Whole(parts) => events.body(api.stream(&parts).into()),
        Reply::Cut(parts) => events.body(api.unfinished_stream(&parts).into()),
        Reply::Stalled(parts) => {
            let start = stream::iter([Ok::<_, Infallible>(api.unfinished_stream(&parts))]);
            events.body(Body::from_stream(start.chain(stream::pending())))
        }
        Reply::Endless(text) => {
            let pause = async |text| {
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                Ok::<_, Infallible>(text)
            };
            events.body(Body::from_stream(stream::repeat(text).then(pause)))
        }
        Reply::Raw(text) => {
            // A byte at a time, so that no event or letter arrives whole.
            let bytes = text.into_bytes().into_iter().map(|byte| Ok::<_, Infallible>(vec![byte]));
            events.body(Body::from_stream(stream::iter(bytes)))
        }
        Reply::Status { status, headers, body } => {
            let with = |response: axum::http::response::Builder, (name, value)| {
                response.header(name, value)
            };
            headers.into_iter().fold(Response::builder().status(status), with).body(body.into())
        }
    };
    response.unwrap()
}

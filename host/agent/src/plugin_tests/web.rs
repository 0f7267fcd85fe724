//! A mock web server, which gets every HTTP request of the plugin under test.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use headstall_models::scripted::Server;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::{Position, Url};
use wildmatch::WildMatch;

/// Stands for a host that no response names.
const UNSCRIPTED: &str = "unscripted-host";

/// One response. It is given once.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    /// The URL to match. What follows its host may be a glob.
    pub url: String,
    pub status: Option<u16>,
    #[serde(default)]
    headers: IndexMap<String, String>,
    /// Anything but text is sent as JSON.
    #[serde(default)]
    body: Value,
}

pub struct ScriptedWeb {
    server: Server,
    pub traffic: Arc<Mutex<Traffic>>,
}

#[derive(Default)]
pub struct Traffic {
    pub responses: Vec<Exchange>,
    pub requests: Vec<Value>,
}

impl ScriptedWeb {
    pub async fn start() -> io::Result<Self> {
        let traffic = Arc::<Mutex<Traffic>>::default();
        let own = traffic.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            own.lock().answer(&method, format!("https:/{uri}"), &headers, &body)
        };
        Ok(Self { server: Server::start(Router::new().fallback(answer)).await?, traffic })
    }

    /// The `origins` that send everything here, with its host at the start of the path.
    pub fn origins<'a>(&self, responses: impl Iterator<Item = &'a Exchange>) -> Map<String, Value> {
        let urls = responses.filter_map(|response| Url::parse(&response.url).ok());
        let hosts = urls.map(|url| url[Position::BeforeHost..Position::AfterPort].to_owned());
        let origin = |host: &str| Value::from(format!("http://{}/{host}", self.server.address));
        hosts
            .map(|host| (host.clone(), origin(&host)))
            .chain([("*".into(), origin(UNSCRIPTED))])
            .collect()
    }
}

impl Traffic {
    fn answer(
        &mut self,
        method: &Method,
        url: String,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Response {
        let text = |bytes| Value::from(String::from_utf8_lossy(bytes));
        let headers = Map::from_iter(
            headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes()))),
        );
        let body = serde_json::from_slice(body).unwrap_or_else(|_| text(body));
        self.requests.push(
            json!({ "method": method.as_str(), "url": url, "headers": headers, "body": body }),
        );
        let Some(index) =
            self.responses.iter().position(|one| WildMatch::new(&one.url).matches(&url))
        else {
            return (StatusCode::NOT_IMPLEMENTED, format!("the script has no response for {url}"))
                .into_response();
        };
        let Exchange { status, headers, body, .. } = self.responses.remove(index);
        let status =
            status.and_then(|status| StatusCode::from_u16(status).ok()).unwrap_or_default();
        match body {
            Value::Null => (status, AppendHeaders(headers)).into_response(),
            Value::String(text) => (status, AppendHeaders(headers), text).into_response(),
            json => (status, AppendHeaders(headers), axum::Json(json)).into_response(),
        }
    }
}

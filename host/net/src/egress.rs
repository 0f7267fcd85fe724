//! The HTTP proxy that is a jail's only way out. A [`Policy`] decides on each host.

use std::sync::Arc;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::{CONNECTION, CONTENT_LENGTH, HOST};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use headstall_types::address::is_loopback;
use hyper::ext::ReasonPhrase;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use url::{Host, Url};

use super::{Clients, Lookup, PrivateAddress, Tunnels, dial, fetch, server};

/// Each jail's network is new, so this port is free in it.
pub const PORT: u16 = 13128;

/// A `GET` of this path gives the failures that no command has shown yet, one on each line.
pub const FAILURES_PATH: &str = "/failures";

/// Twice what the busiest package managers open.
const MAX_CONNECTIONS: usize = 128;
/// More failures than this would bury a command's own output.
const MAX_FAILURES: usize = 8;
/// The longest name in DNS.
const MAX_NAME_BYTES: usize = 253;

/// These are about one connection, so a proxy does not pass them on (RFC 9110, section 7.6.1).
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// Decides which hosts may be reached. A host is written as in a grant: with its port, unless that
/// is 80 or 443.
#[async_trait]
pub trait Policy: Send + Sync {
    async fn route(&self, host: &str) -> anyhow::Result<Route>;

    /// Describes a refusal or a failure for the model and the user.
    fn explain(&self, host: &str, cause: &anyhow::Error) -> String;

    fn clients(&self) -> &Clients;
}

/// Where a granted host's requests go.
pub enum Route {
    /// To an address that the operator chose, which may be private.
    Origin(Url),
    Public(Lookup),
}

/// Why a policy refuses a host.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub &'static str);

pub struct EgressProxy {
    state: Arc<State>,
    _server: AbortOnDropHandle<()>,
}

struct State {
    policy: Mutex<Option<Arc<dyn Policy>>>,
    tunnels: Tunnels,
    /// Each message, and whether a command has shown it.
    failures: Mutex<IndexMap<String, bool>>,
}

/// A connection that was refused or could not be made. It is recorded because few programs show a
/// proxy's error message.
pub struct Failure {
    pub message: String,
    /// Whether a command's output has already included this failure.
    pub was_shown: bool,
}

impl EgressProxy {
    /// Starts the proxy, which refuses every request until a policy is set.
    pub fn serve(listener: TcpListener) -> Self {
        let (policy, failures) = Default::default();
        let state = Arc::new(State { policy, failures, tunnels: Tunnels::new(MAX_CONNECTIONS) });
        let served = state.clone();
        let answer = move |request| served.clone().answer(request);
        Self { state, _server: server::serve(listener, MAX_CONNECTIONS, answer) }
    }

    pub fn set_policy(&self, policy: Arc<dyn Policy>) {
        *self.state.policy.lock() = Some(policy);
    }

    /// Takes the failures since the last call.
    pub fn take_failures(&self) -> Vec<Failure> {
        let failures = std::mem::take(&mut *self.state.failures.lock()).into_iter();
        failures.map(|(message, was_shown)| Failure { message, was_shown }).collect()
    }
}

/// The environment variables that point programs at the proxy.
pub fn variables() -> impl Iterator<Item = (String, String)> {
    // Some programs read upper case and some lower. Yarn and Node's `fetch` need their own
    // variables.
    let proxies = "HTTP_PROXY HTTPS_PROXY http_proxy https_proxy YARN_HTTP_PROXY YARN_HTTPS_PROXY";
    let proxies = proxies.split(' ').map(|name| (name, format!("http://127.0.0.1:{PORT}")));
    let local =
        ["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1,::1,0.0.0.0".into()));
    let all = proxies.chain(local).chain([("NODE_USE_ENV_PROXY", "1".into())]);
    all.map(|(name, value)| (name.into(), value))
}

impl State {
    async fn answer(self: Arc<Self>, request: Request) -> Result<Response, (StatusCode, String)> {
        if request.uri().host().is_none() && request.uri().path() == FAILURES_PATH {
            return Ok(self.show_failures().into_response());
        }
        let unusable =
            |cause| (StatusCode::BAD_REQUEST, format!("This is Headstall's proxy: {cause}\n"));
        let (url, host) = target_of(request.method(), request.uri()).map_err(unusable)?;
        let policy = self.policy.lock().clone();
        let policy = policy.ok_or((StatusCode::FORBIDDEN, "No host is allowed.\n".into()))?;
        let pass_on = async {
            let (route, clients) = (policy.route(&host).await?, policy.clients());
            if request.method() != Method::CONNECT {
                return forward(request, url, route, clients).await;
            }
            let far = tokio::time::timeout(clients.connect_timeout, dial::to(&url, route)).await;
            self.tunnels.open(request, far.context("it did not answer")??)?;
            Ok(StatusCode::OK.into_response())
        };
        Ok(pass_on.await.unwrap_or_else(|cause| self.fail(policy.explain(&host, &cause), &cause)))
    }

    fn fail(&self, message: String, cause: &anyhow::Error) -> Response {
        let mut failures = self.failures.lock();
        if failures.len() < MAX_FAILURES {
            failures.insert(message.clone(), false);
        }
        let is_refused = cause.is::<Refused>() || PrivateAddress::caused(cause);
        let status = if is_refused { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY };
        let mut response = (status, format!("{message}\n")).into_response();
        // When a tunnel is refused, most programs show only the status line.
        if let Ok(reason) = ReasonPhrase::try_from(message) {
            response.extensions_mut().insert(reason);
        }
        response
    }

    fn show_failures(&self) -> String {
        let mut lines = String::new();
        for (message, was_shown) in &mut *self.failures.lock() {
            if !std::mem::replace(was_shown, true) {
                lines += &format!("{message}\n");
            }
        }
        lines
    }
}

/// A request's target URL, and its host in the form that grants use.
pub fn target_of(method: &Method, uri: &Uri) -> anyhow::Result<(Url, String)> {
    let url = match *method {
        Method::CONNECT => format!("https://{}", uri.authority().context("name a host")?),
        _ => uri.to_string(),
    };
    let url = Url::parse(&url).context("ask for a whole URL")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "it takes only HTTP and HTTPS");
    let name = match url.host().context("name a host")? {
        Host::Domain(name) => {
            // The user may agree to this name, and it must not then act as a glob.
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
            let name = name.strip_suffix('.').unwrap_or(name);
            let fits = (1..=MAX_NAME_BYTES).contains(&name.len());
            ensure!(fits && name.bytes().all(is_plain), "that is no host's name");
            name.to_owned()
        }
        address => address.to_string(),
    };
    Ok(match url.port() {
        None | Some(80 | 443) => (url, name),
        Some(port) => (url, format!("{name}:{port}")),
    })
}

/// Forwards a plain HTTP request. Redirects go back to the client, so the policy checks the next
/// request like any other.
async fn forward(
    request: Request,
    mut url: Url,
    route: Route,
    clients: &Clients,
) -> anyhow::Result<Response> {
    let (mut head, body) = request.into_parts();
    remove_hop_by_hop(&mut head.headers);
    // Servers route by this header, so it must name the host that was granted.
    head.headers.insert(HOST, url[url::Position::BeforeHost..url::Position::AfterPort].parse()?);
    let client = match route {
        Route::Origin(origin) => {
            // An origin with its own domain gets that as `Host`. Other origins keep the granted
            // name, since they build their links from it.
            if origin.domain().is_some() && !is_loopback(&origin) {
                head.headers.remove(HOST);
            }
            url = fetch::at_origin(&url, &origin);
            clients.unguarded(&url)?
        }
        Route::Public(lookup) => clients.public_by(&mut url, lookup).await?,
    };
    let mut request = client.request(head.method, url);
    if !body.is_end_stream() {
        request = request.body(reqwest::Body::wrap_stream(body.into_data_stream()));
    }
    let response =
        request.headers(head.headers).send().await.map_err(|cause| cause.without_url())?;
    let mut response = axum::http::Response::from(response).map(Body::new);
    remove_hop_by_hop(response.headers_mut());
    // The upstream response may be HTTP/2, so answer in the client's version.
    *response.version_mut() = head.version;
    Ok(response)
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(CONNECTION).iter().flat_map(|value| value.to_str());
    let listed = Vec::from_iter(listed.flat_map(|list| list.split(',')).map(str::to_lowercase));
    for name in listed.iter().map(|name| name.trim()).chain(HOP_BY_HOP) {
        if name != CONTENT_LENGTH {
            headers.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host_of(method: Method, target: &str) -> Option<String> {
        target_of(&method, &target.parse().ok()?).ok().map(|(_, host)| host)
    }

    #[test]
    fn a_host_has_one_name_however_it_is_written() {
        for target in ["Pkg.Test:443", "pkg.test.:443", "pkg.test:80", "other.test@pkg.test:443"] {
            assert_eq!(host_of(Method::CONNECT, target).unwrap(), "pkg.test");
        }
        assert_eq!(host_of(Method::GET, "http://pkg.test:8080/a").unwrap(), "pkg.test:8080");
        assert_eq!(host_of(Method::GET, "http://0x7f.1/").unwrap(), "127.0.0.1");
        for target in ["/a", "ftp://pkg.test/", "http://*.test/", "http://./"] {
            assert_eq!(host_of(Method::GET, target), None, "{target}");
        }
    }
}

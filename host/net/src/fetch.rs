//! A plugin's HTTP requests: checked against its grant, with its secrets added.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use bstr::ByteSlice;
use headstall_types::address::is_private_literal;
use headstall_types::limits::Limits;
use headstall_types::{Error, ErrorCode, Result, text};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Method, Response};
use serde::Deserialize;
use url::{Position, Url};
use wildmatch::WildMatch;

use super::Clients;
use super::body::{Body, Secrets};

const MAX_REDIRECTS: usize = 5;

/// Plugins may not set these headers. They choose the server or the framing, or could make a secret
/// come back in a form that redaction misses.
const RESERVED_HEADERS: [&str; 7] = [
    "accept-encoding",
    "connection",
    "content-length",
    "host",
    "range",
    "transfer-encoding",
    "upgrade",
];

/// A manifest's `[secrets.NAME]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretBinding {
    pub hosts: Vec<String>,
    pub header: String,
    /// Text to put before the secret, such as `Bearer `.
    #[serde(default)]
    pub prefix: String,
}

/// A request as a plugin wrote it. Nothing in it has been checked.
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// A response, with the plugin's secrets withheld.
pub struct Fetched {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// The web, as one plugin may use it.
pub struct Web {
    pub clients: Arc<Clients>,
    pub plugin: String,
    /// Globs of the hosts that the plugin may reach.
    pub hosts: Vec<String>,
    /// Where the operator sends the requests for a host.
    pub origins: BTreeMap<String, Url>,
    /// The secrets that the operator has configured, each with its value or why it is unavailable.
    pub secrets: Vec<(SecretBinding, Result<String>)>,
}

impl Web {
    pub async fn fetch(&self, request: Request, limits: &Limits) -> Result<Fetched> {
        in_time(limits, async {
            let (mut response, mut body) = self.open(request, limits).await?;
            while let Some(more) = body.next().await? {
                response.body.extend(more);
            }
            Ok(response)
        })
        .await
    }

    /// Sends the request, and returns the response's head with a separate stream for its body.
    pub async fn open(&self, request: Request, limits: &Limits) -> Result<(Fetched, Body)> {
        let method = Method::from_bytes(request.method.as_bytes()).map_err(malformed)?;
        if matches!(method, Method::CONNECT | Method::TRACE) {
            return Err(malformed(format_args!("{method} is not allowed")));
        }
        let mut url = Url::parse(&request.url).map_err(malformed)?;
        let headers = headers(&request.headers)?;
        let exchange = async {
            for _ in 0..=MAX_REDIRECTS {
                let response =
                    self.send(&method, &url, headers.clone(), request.body.clone()).await?;
                let location = response.headers().get(LOCATION).and_then(|to| to.to_str().ok());
                match location
                    .filter(|_| method == Method::GET && response.status().is_redirection())
                {
                    Some(location) => url = url.join(location).map_err(failed)?,
                    None => return Ok(self.split(response, limits)),
                }
            }
            Err(failed(format_args!("it was redirected over {MAX_REDIRECTS} times")))
        };
        in_time(limits, exchange).await
    }

    async fn send(
        &self,
        method: &Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Response> {
        let host = &url[Position::BeforeUsername..Position::AfterPort];
        let is_among = |globs: &[String]| {
            !host.contains('@')
                && globs.iter().any(|glob| WildMatch::new_case_insensitive(glob).matches(host))
        };
        if url.scheme() != "https" || !is_among(&self.hosts) {
            let host = self.secrets().withhold(text::clip(host, 300).as_bytes());
            let message = format!(
                "plugin `{}` may only use HTTPS to its hosts; add `hosts = [\"{}\"]` under [grants] \
                 in its plugin.toml, and build it again",
                self.plugin,
                host.as_bstr()
            );
            return Err(Error::new(ErrorCode::Denied, message));
        }
        for (binding, secret) in self.secrets.iter().filter(|(binding, _)| is_among(&binding.hosts))
        {
            let value = format!("{}{}", binding.prefix, secret.clone()?);
            let name = HeaderName::try_from(&binding.header).map_err(malformed)?;
            headers.insert(name, HeaderValue::try_from(value).map_err(malformed)?);
        }
        let (client, url) = match self.origin_of(host) {
            Some(origin) => (self.clients.unguarded(origin), self.moved(url.clone())),
            None if is_private_literal(url) => {
                let message =
                    format!("{host} is a private address, which only `origins` can allow");
                return Err(Error::new(ErrorCode::Denied, message));
            }
            None => (self.clients.public_for(url).await, url.clone()),
        };
        let request = client.map_err(failed)?.request(method.clone(), url).headers(headers);
        request.body(body).send().await.map_err(transport)
    }

    /// Rewrites `url` to the origin that the operator has configured for its host, if there is one.
    pub fn moved(&self, url: Url) -> Url {
        let Some(origin) = self.origin_of(&url[Position::BeforeUsername..Position::AfterPort])
        else {
            return url;
        };
        at_origin(&url, origin)
    }

    pub(super) fn origin_of(&self, host: &str) -> Option<&Url> {
        let matching = || self.origins.iter().find(|(glob, _)| WildMatch::new(glob).matches(host));
        self.origins.get(host).or_else(|| Some(matching()?.1))
    }

    fn split(&self, response: Response, limits: &Limits) -> (Fetched, Body) {
        let (status, secrets) = (response.status().as_u16(), self.secrets());
        let headers = response.headers().iter().map(|(name, value)| {
            (name.to_string(), secrets.withhold(value.as_bytes()).as_bstr().to_string())
        });
        let head = Fetched { status, headers: headers.collect(), body: Vec::new() };
        (head, Body::new(response, secrets, limits))
    }

    fn secrets(&self) -> Secrets {
        let values = self.secrets.iter().flat_map(|(_, secret)| secret);
        Secrets(values.filter(|value| !value.is_empty()).cloned().collect())
    }
}

/// Appends the path and the query of `url` to `origin`.
pub(super) fn at_origin(url: &Url, origin: &Url) -> Url {
    let mut moved = origin.clone();
    moved.set_path(&format!("{}{}", origin.path().trim_end_matches('/'), url.path()));
    moved.set_query(url.query());
    moved
}

async fn in_time<T>(limits: &Limits, work: impl Future<Output = Result<T>>) -> Result<T> {
    let limit = limits.plugin_http_ms;
    let late = |_| Error::limit(format!("the request took over {limit}"), "pluginHttpMs");
    tokio::time::timeout(limit.duration(), work).await.map_err(late)?
}

fn headers(given: &[(String, String)]) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in given {
        let name = HeaderName::try_from(name).map_err(malformed)?;
        if RESERVED_HEADERS.contains(&name.as_str()) {
            return Err(malformed(format_args!("the header `{name}` is the host's to set")));
        }
        headers.try_append(name, value.try_into().map_err(malformed)?).map_err(malformed)?;
    }
    Ok(headers)
}

fn malformed(cause: impl Display) -> Error {
    Error::invalid_request(format!("cannot send the request: {cause}"))
}

pub(super) fn transport(cause: reqwest::Error) -> Error {
    failed(anyhow::Error::from(cause.without_url()))
}

fn failed(cause: impl Display) -> Error {
    Error::new(ErrorCode::FetchFailed, format!("the request failed: {cause:#}"))
}

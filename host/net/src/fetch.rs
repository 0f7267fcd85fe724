//! A plugin's HTTP requests: checked against its grant, with its secrets added.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bstr::ByteSlice;
use headstall_types::address::is_private_literal;
use headstall_types::limits::Limits;
use headstall_types::{Error, ErrorCode, Result, text};
use reqwest::header::{HeaderMap, HeaderName, LOCATION};
use reqwest::{Method, RequestBuilder, Response};
use url::{Position, Url};
use wildmatch::WildMatch;

use super::body::{Body, Secrets};
use super::{Clients, Refusals, SecretBinding};

const MAX_REDIRECTS: usize = 5;
const LEAST_SECRET_BYTES: usize = 12;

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
    /// Like `origins`, but a tenant has chosen these, so they must be public.
    pub public_origins: BTreeMap<String, Url>,
    /// Present for a chat's bot.
    pub refusals: Option<Arc<Refusals>>,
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

    /// Like [`Self::fetch`], for a body that the plugin does not get. So a redirect may lead to any
    /// public host, and nothing is withheld. `None` if the body is over `limit` bytes.
    pub async fn download(
        &self,
        request: Request,
        limit: usize,
        limits: &Limits,
    ) -> Result<Option<Vec<u8>>> {
        in_time(limits, async {
            let response = self.follow(request, true).await?;
            if !response.status().is_success() {
                return Err(failed(format_args!("status {}", response.status().as_u16())));
            }
            super::read_at_most(response, limit).await.map_err(transport)
        })
        .await
    }

    /// Like [`Self::fetch`], for a provider of media, whose responses are larger and slower.
    pub async fn exchange(
        &self,
        request: Request,
        limit: usize,
        timeout: Duration,
    ) -> Result<Fetched> {
        let exchange = async {
            let response = self.follow(request, false).await?;
            // A local server's key may be one letter, and taking that out would break an image.
            let mut secrets = self.secrets();
            secrets.0.retain(|secret| secret.len() >= LEAST_SECRET_BYTES);
            let head = head_of(&response, &secrets);
            let body = super::read_at_most(response, limit).await.map_err(transport)?;
            let body = body
                .ok_or_else(|| failed(format_args!("its response is over {} MiB", limit >> 20)))?;
            Ok(Fetched { body: secrets.withhold(&body), ..head })
        };
        let late = |_| failed(format_args!("it took over {} s", timeout.as_secs()));
        tokio::time::timeout(timeout, exchange).await.map_err(late)?
    }

    /// Sends the request, and returns the response's head with a separate stream for its body.
    pub async fn open(&self, request: Request, limits: &Limits) -> Result<(Fetched, Body)> {
        Ok(self.split(in_time(limits, self.follow(request, false)).await?, limits))
    }

    async fn follow(&self, request: Request, may_leave_grant: bool) -> Result<Response> {
        let method = Method::from_bytes(request.method.as_bytes()).map_err(malformed)?;
        if matches!(method, Method::CONNECT | Method::TRACE) {
            return Err(malformed(format_args!("{method} is not allowed")));
        }
        let mut url = Url::parse(&request.url).map_err(malformed)?;
        let headers = headers(&request.headers)?;
        for hop in 0..=MAX_REDIRECTS {
            self.require_grant(&url, "https", may_leave_grant && hop > 0)?;
            // Boxed, since a bot's long poll keeps this future, and needs little of it.
            let body = request.body.clone();
            let sending =
                Box::pin(self.prepare(&method, url.clone(), headers.clone(), body)).await?;
            let response = sending.send().await.map_err(transport)?;
            self.refusals.iter().for_each(|refusals| refusals.count(response.status()));
            let location = response.headers().get(LOCATION).and_then(|to| to.to_str().ok());
            match location.filter(|_| method == Method::GET && response.status().is_redirection()) {
                Some(location) => url = url.join(location).map_err(failed)?,
                None => return Ok(response),
            }
        }
        Err(failed(format_args!("it was redirected over {MAX_REDIRECTS} times")))
    }

    pub(super) fn require_grant(&self, url: &Url, scheme: &str, any_host: bool) -> Result<()> {
        if url.scheme() == scheme && (any_host || is_among(url, &self.hosts)) {
            return Ok(());
        }
        let host = self.secrets().withhold(text::clip(host_of(url), 300).as_bytes());
        let message = format!(
            "plugin `{}` may only use {} to its hosts; add `hosts = [\"{}\"]` under [grants] in its \
             plugin.toml, and build it again",
            self.plugin,
            scheme.to_uppercase(),
            host.as_bstr()
        );
        Err(Error::new(ErrorCode::Denied, message))
    }

    async fn prepare(
        &self,
        method: &Method,
        mut url: Url,
        mut headers: HeaderMap,
        mut body: Vec<u8>,
    ) -> Result<RequestBuilder> {
        self.refusals.iter().try_for_each(|refusals| refusals.check())?;
        let mut bound = Vec::from_iter(self.secrets.iter().filter(|(one, _)| one.covers(&url)));
        // A secret for some paths takes the place of one for all.
        bound.sort_by_key(|(binding, _)| !binding.only_paths.is_empty());
        for (binding, secret) in bound {
            binding.add_to_request(&secret.clone()?, &mut url, &mut headers, &mut body)?;
        }
        let host = host_of(&url);
        let (client, url) = match (self.public_origins.get(host), self.origin_of(host)) {
            (Some(origin), _) => (self.clients.public_for(origin).await, at_origin(&url, origin)),
            (None, Some(origin)) => (self.clients.unguarded(origin), at_origin(&url, origin)),
            (None, None) if is_private_literal(&url) => {
                let message =
                    format!("{host} is a private address, which only `origins` can allow");
                return Err(Error::new(ErrorCode::Denied, message));
            }
            (None, None) => (self.clients.public_for(&url).await, url),
        };
        Ok(client.map_err(failed)?.request(method.clone(), url).headers(headers).body(body))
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
        let secrets = self.secrets();
        (head_of(&response, &secrets), Body::new(response, secrets, limits))
    }

    pub(super) fn secrets(&self) -> Secrets {
        let values = self.secrets.iter().flat_map(|(_, secret)| secret);
        Secrets(values.filter(|value| !value.is_empty()).cloned().collect())
    }
}

fn head_of(response: &Response, secrets: &Secrets) -> Fetched {
    let headers = response.headers().iter().map(|(name, value)| {
        (name.to_string(), secrets.withhold(value.as_bytes()).as_bstr().to_string())
    });
    Fetched { status: response.status().as_u16(), headers: headers.collect(), body: Vec::new() }
}

/// With its port, unless that is the usual one.
pub(super) fn host_of(url: &Url) -> &str {
    &url[Position::BeforeUsername..Position::AfterPort]
}

pub(super) fn is_among(url: &Url, globs: &[String]) -> bool {
    let host = host_of(url);
    !host.contains('@')
        && globs.iter().any(|glob| WildMatch::new_case_insensitive(glob).matches(host))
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

pub(super) fn malformed(cause: impl Display) -> Error {
    Error::invalid_request(format!("cannot send the request: {cause}"))
}

/// The error has a `retry_after` if the request has certainly not been sent.
pub(super) fn transport(cause: reqwest::Error) -> Error {
    let wait = cause.is_connect().then_some(Duration::ZERO);
    failed(anyhow::Error::from(cause.without_url())).with_retry_after(wait)
}

pub(super) fn failed(cause: impl Display) -> Error {
    Error::new(ErrorCode::FetchFailed, format!("the request failed: {cause:#}"))
}

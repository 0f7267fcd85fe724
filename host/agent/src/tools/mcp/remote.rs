//! An MCP server at a URL: the choice of transport, and the token on each request.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use headstall_config::McpTransport;
use headstall_types::secret::Redactor;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use rmcp::ServiceExt;
use rmcp::model::ClientJsonRpcMessage;
use rmcp::service::ClientInitializeError;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse, StreamableHttpResponseLimits,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use url::Url;

use super::MAX_MESSAGE_BYTES;
use super::connect::{Client, ConnectParams, Connection};
use super::sse::SseTransport;
use super::tokens::TokenStore;

/// Beside these, all that is not ASCII is escaped in an id, since servers decode such bytes differently.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

pub type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct Remote {
    name: Arc<str>,
    http: reqwest::Client,
    /// Present if the server has `auth: "oauth"`.
    store: Option<TokenStore>,
    /// The tokens sent to the server on this connection, which it could echo back.
    sent: Arc<Mutex<HashSet<String>>>,
}

impl ConnectParams<'_> {
    pub(super) async fn call(&self) -> anyhow::Result<Connection> {
        let (Self { servers, name, server, .. }, config) = (self, &self.rules.config);
        let url = config.mcp_url(server)?;
        let headers = server.headers.iter();
        let headers =
            headers.map(|(name, value)| Ok((name.try_into()?, config.reveal(value)?.try_into()?)));
        let headers: anyhow::Result<Headers> = headers.collect();
        let mut headers = headers.context("its `headers` are wrong")?;
        for (name, value) in self.identity().into_iter().filter(|_| server.identify) {
            let name = HeaderName::try_from(format!("headstall-{name}"))?;
            match value.map(|value| utf8_percent_encode(value, ESCAPED).to_string()) {
                Some(value) => headers.insert(name, value.try_into()?),
                None => headers.remove(&name),
            };
        }
        let store = || TokenStore::new(&servers.home, name, &url, servers.clients.clone());
        let remote = Remote {
            name: (*name).into(),
            http: servers.clients.unguarded(&url)?,
            store: server.oauth()?.map(|_| store()),
            sent: Arc::default(),
        };
        let client = match server.transport() {
            Some(McpTransport::StreamableHttp) => remote.over_http(&url, headers).await?,
            Some(McpTransport::Sse) => remote.over_sse(&url, headers).await?,
            None => remote.over_either(&url, headers).await?,
        };
        Ok(Connection { client, warning: None, program: None, network: None, remote: Some(remote) })
    }
}

impl Remote {
    /// Tries the transports in the order that MCP's specification gives for older servers.
    async fn over_either(&self, url: &Url, headers: Headers) -> anyhow::Result<Client> {
        let newer = match self.over_http(url, headers.clone()).await {
            Ok(client) => return Ok(client),
            Err(cause) => format!("{cause:#}"),
        };
        self.over_sse(url, headers).await.map_err(|older| match format!("{older:#}") {
            older if older == newer => anyhow!(newer),
            older => anyhow!("as SSE, {older}; as Streamable HTTP, {newer}"),
        })
    }

    async fn over_http(&self, url: &Url, headers: Headers) -> anyhow::Result<Client> {
        let mut settings =
            StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
        (settings.max_sse_event_size, settings.max_json_response_size) =
            (MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES);
        let transport = StreamableHttpClientTransport::with_client(self.clone(), settings);
        ().serve(transport).await.map_err(|cause| self.explain_start(cause))
    }

    async fn over_sse(&self, url: &Url, headers: Headers) -> anyhow::Result<Client> {
        let transport = SseTransport::open(self.clone(), url, headers).await?;
        ().serve(transport).await.map_err(|cause| self.explain_start(cause))
    }

    /// A redactor for the tokens that have been sent to this server.
    pub fn redactor(&self) -> Redactor {
        // Match only whole keys. Otherwise a tenant could have a server echo a guess, and lengthen
        // it a letter at a time.
        let mut redactor = Redactor::of_whole_keys();
        self.sent.lock().iter().for_each(|token| redactor.add(token));
        redactor
    }

    fn explain_start(&self, cause: ClientInitializeError) -> anyhow::Error {
        match cause {
            ClientInitializeError::TransportError { error, .. } => self.explain_transport(&error),
            cause => self.redacted(cause.to_string()),
        }
    }

    pub fn explain_transport(&self, cause: &DynamicTransportError) -> anyhow::Error {
        let explained = cause.error.downcast_ref().map(|cause| self.explain(cause));
        explained.unwrap_or_else(|| self.redacted(cause.error.to_string()))
    }

    pub fn explain(&self, cause: &HttpError) -> anyhow::Error {
        let login = format!("run `headstall mcp login {}`", self.name);
        self.redacted(match cause {
            HttpError::AuthRequired(_) if self.store.is_some() => {
                format!("it needs a sign-in; {login}")
            }
            HttpError::AuthRequired(_) => {
                format!(
                    "it refused access; check its `headers`, or set `auth: \"oauth\"` and {login}"
                )
            }
            HttpError::InsufficientScope(refusal) => format!(
                "it needs the scope `{}`; add that to its oauth.scope, and {login}",
                refusal.required_scope.as_deref().unwrap_or("that its docs name")
            ),
            HttpError::Client(cause) => {
                let causes = anyhow::Chain::new(cause).map(ToString::to_string);
                Vec::from_iter(causes).join(": ")
            }
            HttpError::Io(cause) => cause.to_string(),
            cause => cause.to_string(),
        })
    }

    pub fn redacted(&self, mut message: String) -> anyhow::Error {
        self.redactor().redact(&mut message);
        anyhow!(message)
    }

    /// Makes a request with the current token, and once more with a new one if that is refused.
    async fn authorized<T, F: Future<Output = Result<T, HttpError>>>(
        &self,
        headers: Headers,
        request: impl Fn(Option<String>, Headers) -> F,
    ) -> Result<T, HttpError> {
        let send = |token: Option<String>| {
            let mut headers = headers.clone();
            if let Some(token) = &token {
                headers.remove(&AUTHORIZATION);
                self.sent.lock().insert(token.clone());
            }
            request(token, headers)
        };
        let token = self.token(None).await?;
        let mut outcome = send(token.clone()).await;
        if matches!(outcome, Err(HttpError::AuthRequired(_)))
            && token.is_some()
            && let Some(renewed) = self.token(token).await?
        {
            outcome = send(Some(renewed)).await;
        }
        outcome.map_err(|cause| match cause {
            // Drop the URL, since its query may hold a token.
            HttpError::Client(cause) => HttpError::Client(cause.without_url()),
            cause => cause,
        })
    }

    async fn token(&self, refused: Option<String>) -> io::Result<Option<String>> {
        let Some(store) = &self.store else { return Ok(None) };
        let failed = |cause| io::Error::other(format!("its login cannot be renewed: {cause:#}"));
        store.access_token(refused).await.map_err(failed)
    }
}

impl StreamableHttpClient for Remote {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let limits = StreamableHttpResponseLimits::default();
        self.post_message_with_response_limits(uri, message, session, None, headers, limits).await
    }

    async fn post_message_with_response_limits(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
        limits: StreamableHttpResponseLimits,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let post = |token, headers| {
            let (uri, message, session) = (uri.clone(), message.clone(), session.clone());
            self.http
                .post_message_with_response_limits(uri, message, session, token, headers, limits)
        };
        self.authorized(headers, post).await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let delete =
            |token, headers| self.http.delete_session(uri.clone(), session.clone(), token, headers);
        self.authorized(headers, delete).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let get = |token, headers| {
            let (uri, session, last) = (uri.clone(), session.clone(), last_event.clone());
            let limit = MAX_MESSAGE_BYTES;
            self.http.get_stream_with_max_sse_event_size(uri, session, last, token, headers, limit)
        };
        self.authorized(headers, get).await
    }
}

//! Signs in to a remote MCP server: OAuth discovery, registration, and a code with PKCE.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use axum::http::{StatusCode, Uri};
use headstall_config::{Config, McpOAuth, McpServer};
use headstall_net::{Clients, oauth};
use headstall_types::{Error, ErrorCode, Result, address, text};
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationRequest, AuthorizationSession, OAuthHttpClient,
    OAuthHttpClientFuture, OAuthHttpRequest,
};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::Servers;
use super::tokens::{Registration, TokenStore};

const CALLBACK_PATH: &str = "/oauth/callback";
/// The port that OpenClaw uses. A pre-registered client needs an address that stays the same.
const FIXED_PORT: u16 = 8989;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(15 * 60);

type Query = HashMap<String, String>;

/// The OAuth login of one remote MCP server. All agents and tenants share it.
pub struct McpLogin {
    name: String,
    server: McpServer,
    config: Arc<Config>,
    http: Arc<Http>,
    store: TokenStore,
}

/// Makes the requests of a sign-in with Headstall's own proxies and certificates.
struct Http {
    clients: Arc<Clients>,
    server: Url,
}

impl Servers {
    pub fn login(&self, config: &Arc<Config>, name: &str) -> Result<McpLogin> {
        let remote = config.sections.mcp.servers.iter().filter(|(_, server)| server.url.is_some());
        let Some((_, server)) = remote.clone().find(|(own, _)| *own == name) else {
            return Err(Error::invalid_input(format!(
                "there is no MCP server `{name}` with a `url`; the config has {}",
                text::list(remote.map(|(name, _)| name))
            )));
        };
        let url = config.mcp_url(server);
        let url = url.map_err(|why| config.error_at(&["mcp", "servers", name, "url"], why))?;
        Ok(McpLogin {
            name: name.into(),
            server: server.clone(),
            config: config.clone(),
            store: TokenStore::new(&self.home, name, &url, self.clients.clone()),
            http: Http { clients: self.clients.clone(), server: url }.into(),
        })
    }
}

impl McpLogin {
    /// Calls `show` with the address for the user to open, and waits for the browser to come back.
    ///
    /// A browser on another machine cannot come back. For that case, `show` returns a future of
    /// what the user pastes: the address that the browser ended at, or its `code`.
    pub async fn sign_in<F>(&self, show: impl FnOnce(&str) -> F) -> Result<()>
    where
        F: Future<Output = Option<String>>,
    {
        let path = ["mcp", "servers", &self.name];
        let settings = self.server.oauth().map_err(|why| self.config.error_at(&path, why))?;
        let unset = || self.config.error_at(&path, "add `auth: \"oauth\"` to sign in to it");
        let settings = settings.ok_or_else(unset)?;
        let signed_in = tokio::time::timeout(SIGN_IN_TIMEOUT, self.authorize(settings, show)).await;
        let signed_in = signed_in.context("the browser did not come back in time").flatten();
        signed_in.map_err(|cause| self.failure("sign in to", &cause))
    }

    /// Forgets the tokens. Returns whether there were any.
    pub async fn sign_out(&self) -> Result<bool> {
        self.store.sign_out().await.map_err(|cause| self.failure("sign out of", &cause))
    }

    async fn authorize<F: Future<Output = Option<String>>>(
        &self,
        settings: &McpOAuth,
        show: impl FnOnce(&str) -> F,
    ) -> anyhow::Result<()> {
        let (redirect, listener) = listen(settings).await?;
        let (session, mut registration) = self.register(settings, redirect).await?;
        let address = Url::parse(session.get_authorization_url())?;
        oauth::check_endpoint(&address, &self.http.server)?;
        let mut asked: Query = address.query_pairs().into_owned().collect();
        let state = asked.remove("state").context("the request has no state")?;
        registration.resource = asked.remove("resource").unwrap_or(registration.resource);

        let (sender, mut callbacks) = mpsc::channel(1);
        let _server = listener.map(|listener| serve(listener, state.clone(), sender));
        let pasted = show(address.as_str());
        let answer = tokio::select! {
            Some(answer) = callbacks.recv() => answer,
            Some(text) = pasted => match Url::parse(text.trim()) {
                Ok(url) if url.has_host() => url.query_pairs().into_owned().collect(),
                _ => [("code".into(), text.trim().into()), ("state".into(), state.clone())].into(),
            },
            else => bail!("nothing was pasted"),
        };
        let field = |name| answer.get(name).map(String::as_str);
        if let Some(error) = field("error") {
            bail!("it answered {error} {}", field("error_description").unwrap_or_default());
        }
        let code = field("code").filter(|_| field("state") == Some(&state));
        let code = code.context("that address is not the answer to this sign-in")?;
        let tokens = session.handle_callback_with_issuer(code, &state, field("iss")).await?;
        self.store.sign_in(registration, serde_json::from_value(json!(tokens))?).await
    }

    /// Finds the authorization server, and gets a client id in the order that MCP prescribes.
    async fn register(
        &self,
        settings: &McpOAuth,
        redirect: String,
    ) -> anyhow::Result<(AuthorizationSession, Registration)> {
        let (server, http) = (self.http.server.clone(), self.http.clone());
        let mut manager = AuthorizationManager::new_with_oauth_http_client(server, http).await?;
        let metadata = manager.resolve_metadata().await?.metadata;
        manager.set_metadata(metadata.clone());
        let more = json!(metadata.additional_fields);
        let scopes = match &settings.scope {
            Some(scope) => scope.split_whitespace().map(String::from).collect(),
            None => manager.select_scopes(None, &[]),
        };

        let document = settings.client_metadata_url.as_ref();
        let document = document.filter(|_| more["client_id_metadata_document_supported"] == true);
        let (client_id, client_secret) = match settings.client_id.as_ref().or(document) {
            Some(id) => {
                let secret = settings.client_secret.as_ref().map(|key| self.config.reveal(key));
                (self.config.expand(id)?, secret.transpose()?)
            }
            None => {
                ensure!(
                    metadata.registration_endpoint.is_some(),
                    "it registers no clients by itself; register one for {redirect}, and set \
                     oauth.clientId"
                );
                let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
                let client = manager.register_client("Headstall", &redirect, &scopes).await?;
                (client.client_id, client.client_secret)
            }
        };
        let mut request = AuthorizationRequest::new(redirect)
            .with_scopes(scopes)
            .with_preregistered_client(&client_id);
        request.client_secret.clone_from(&client_secret);
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, why)| why)?;

        let methods = more["token_endpoint_auth_methods_supported"].as_array();
        let takes = |method: &str| methods.is_some_and(|all| all.iter().any(|one| one == method));
        let registration = Registration {
            token_endpoint: metadata.token_endpoint,
            client_id,
            client_secret,
            posts_secret: takes("client_secret_post") && !takes("client_secret_basic"),
            resource: self.http.server.to_string(),
        };
        Ok((session, registration))
    }

    fn failure(&self, verb: &str, cause: &anyhow::Error) -> Error {
        let cause = text::clip_line(&format!("{cause:#}"));
        let message = format!("cannot {verb} MCP server `{}`: {cause}", self.name);
        Error::new(ErrorCode::AuthFailed, message)
    }
}

/// The redirect's address, and a listener there if that is on this machine.
async fn listen(settings: &McpOAuth) -> anyhow::Result<(String, Option<TcpListener>)> {
    let taken = "cannot listen for the browser; set oauth.redirectUrl to a free port";
    let Some(chosen) = &settings.redirect_url else {
        let is_fixed = settings.client_id.is_some() || settings.client_metadata_url.is_some();
        let port = if is_fixed { FIXED_PORT } else { 0 };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.context(taken)?;
        return Ok((format!("http://{}{CALLBACK_PATH}", listener.local_addr()?), Some(listener)));
    };
    let url = Url::parse(chosen).context("its oauth.redirectUrl is wrong")?;
    let listener = match address::is_local_http(&url) {
        true => Some(TcpListener::bind(&*url.socket_addrs(|| None)?).await.context(taken)?),
        false => None,
    };
    Ok((chosen.clone(), listener))
}

/// Any page can send a browser here, so only a request with the right `state` counts.
fn serve(
    listener: TcpListener,
    state: String,
    answers: mpsc::Sender<Query>,
) -> AbortOnDropHandle<std::io::Result<()>> {
    let callback = async move |uri: Uri| {
        let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let query: Query = query.into_owned().collect();
        match query.get("state") == Some(&state) && answers.try_send(query).is_ok() {
            true => (StatusCode::OK, "Headstall has the answer. Go back to the terminal."),
            false => (StatusCode::BAD_REQUEST, "This is not the sign-in that Headstall awaits."),
        }
    };
    let routes = axum::Router::new().fallback(callback);
    AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()))
}

impl OAuthHttpClient for Http {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(request.request)?;
            *request.timeout_mut() = Some(REQUEST_TIMEOUT);
            oauth::check_endpoint(request.url(), &self.server)?;
            let response = self.clients.unguarded(request.url())?.execute(request).await?;
            let mut whole = axum::http::Response::new(Vec::new());
            (*whole.status_mut(), *whole.headers_mut()) =
                (response.status(), response.headers().clone());
            *whole.body_mut() = oauth::read_body(response).await?;
            Ok(whole)
        })
    }
}

//! The OAuth tokens of one MCP server, in a file that every turn and process shares.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use headstall_config::Home;
use headstall_config::home::{create_private_dir, replace_file};
use headstall_net::Clients;
use headstall_net::oauth::{self, RefreshError, Tokens};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use url::{Url, form_urlencoded};

/// A token is renewed this long before it expires, or halfway if it is short-lived.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(30);
/// The lock is polled, since a blocking wait would take a thread for each turn.
const LOCK_POLL: Duration = Duration::from_millis(25);

#[derive(Clone)]
pub struct TokenStore {
    file: PathBuf,
    clients: Arc<Clients>,
}

/// Headstall's registration as an OAuth client of a token endpoint.
#[derive(Serialize, Deserialize)]
pub struct Registration {
    pub token_endpoint: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// The endpoint takes the secret as a field, and not by HTTP Basic.
    pub posts_secret: bool,
    /// The server that the tokens are for (RFC 8707).
    pub resource: String,
}

#[derive(Serialize, Deserialize)]
struct Login {
    registration: Registration,
    access_token: String,
    refresh_token: Option<String>,
    renew_at: Option<Timestamp>,
}

impl TokenStore {
    /// The URL is part of the key, so a token never follows a server's name to another address.
    pub fn new(home: &Home, name: &str, url: &Url, clients: Arc<Clients>) -> Self {
        Self { file: home.mcp_login(name, url.as_str()), clients }
    }

    /// Returns a token other than the one that the server has `refused`, or `None` if a sign-in is
    /// needed.
    pub async fn access_token(&self, refused: Option<String>) -> anyhow::Result<Option<String>> {
        let Some(login) = self.load().await? else { return Ok(None) };
        let is_refused = refused.as_ref() == Some(&login.access_token);
        if !is_refused && login.renew_at.is_none_or(|time| Timestamp::now() < time) {
            return Ok(Some(login.access_token));
        }
        // Spawned, so that a cancelled turn cannot lose the new tokens: a refresh token may work
        // only once.
        match tokio::spawn(self.clone().renew(login.access_token.clone())).await? {
            // The old token may still be valid, so use it until the server refuses it.
            Ok(None) | Err(_) if !is_refused => Ok(Some(login.access_token)),
            renewed => renewed,
        }
    }

    pub async fn sign_in(&self, registration: Registration, tokens: Tokens) -> anyhow::Result<()> {
        let _lock = self.lock().await?;
        self.save(Login::new(registration, tokens)).await
    }

    /// Deletes the login, and returns whether there was one.
    pub async fn sign_out(&self) -> anyhow::Result<bool> {
        let _lock = self.lock().await?;
        Ok(unless_missing(fs::remove_file(&self.file))?.is_some())
    }

    async fn renew(self, stale: String) -> anyhow::Result<Option<String>> {
        let _lock = self.lock().await?;
        let Some(login) = self.load().await? else { return Ok(None) };
        if login.access_token != stale {
            return Ok(Some(login.access_token));
        }
        let Some(refresh_token) = &login.refresh_token else { return Ok(None) };
        match login.registration.refresh(&self.clients, refresh_token).await {
            Ok(mut tokens) => {
                tokens.refresh_token = tokens.refresh_token.or(login.refresh_token);
                let renewed = tokens.access_token.clone();
                self.save(Login::new(login.registration, tokens)).await.map(|()| Some(renewed))
            }
            // Forget the refused refresh token, so that waiting turns do not try it again.
            Err(RefreshError::Refused(_)) => {
                self.save(Login { refresh_token: None, ..login }).await.map(|()| None)
            }
            Err(RefreshError::Failed(cause)) => Err(cause),
        }
    }

    async fn load(&self) -> anyhow::Result<Option<Login>> {
        let file = self.file.clone();
        let json = unless_missing(spawn_blocking(|| fs::read(file)).await?)?;
        // The parser's own message could quote a token.
        let parse = |json: Vec<u8>| serde_json::from_slice(&json).ok();
        json.map(|json| parse(json).context("its file is damaged; sign in again")).transpose()
    }

    async fn save(&self, login: Login) -> anyhow::Result<()> {
        let (file, json) = (self.file.clone(), serde_json::to_vec(&login)?);
        Ok(spawn_blocking(move || replace_file(&file, &json, 0o600)).await??)
    }

    /// Takes a lock that excludes this process and all others, until the file is dropped.
    async fn lock(&self) -> anyhow::Result<File> {
        self.file.parent().map(create_private_dir).transpose()?;
        let lock = File::create(self.file.with_extension("lock"))?;
        for _ in 0..2 * RENEWAL_TIMEOUT.as_millis() / LOCK_POLL.as_millis() {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(cause)) => return Err(cause.into()),
            }
        }
        bail!("another process has held its lock for too long")
    }
}

impl Login {
    fn new(registration: Registration, tokens: Tokens) -> Self {
        let Tokens { access_token, refresh_token, expires_in, .. } = tokens;
        let life = expires_in.map(|seconds| Duration::from_secs(seconds.into()));
        let renew_at = life.map(|life| Timestamp::now() + (life - RENEWAL_MARGIN.min(life / 2)));
        Self { registration, access_token, refresh_token, renew_at }
    }
}

impl Registration {
    async fn refresh(&self, clients: &Clients, token: &str) -> Result<Tokens, RefreshError> {
        let endpoint = Url::parse(&self.token_endpoint).context("the token endpoint is wrong")?;
        let mut post = clients.unguarded(&endpoint)?.post(endpoint).timeout(RENEWAL_TIMEOUT);
        let mut fields = vec![("resource", &*self.resource)];
        match &self.client_secret {
            Some(secret) if !self.posts_secret => {
                let [id, secret] = [&self.client_id, secret].map(|text| {
                    String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()))
                });
                post = post.basic_auth(id, Some(secret));
            }
            secret => {
                fields.push(("client_id", &self.client_id));
                fields.extend(secret.as_deref().map(|secret| ("client_secret", secret)));
            }
        }
        oauth::refresh(post, token, &fields).await
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

//! A login's OAuth tokens, which the host holds and renews so that no program needs to see them.
//!
//! A renewal invalidates the refresh token that it uses. So it happens under a lock on the login's
//! file, and whoever has waited for that lock finds the new tokens there.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use headstall_config::home::replace_file;
use headstall_net::Clients;
use headstall_net::oauth::{self, RefreshError};
use headstall_sandbox::plugins::TokenSettings;
use headstall_types::{Error, ErrorCode, Result, text};
use jiff::Timestamp;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use url::Url;

/// A token is renewed this long before it expires, so that it cannot expire in transit.
const MARGIN_SECONDS: i64 = 5 * 60;
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(30);
/// For this long, the turns that have waited for a renewal share its failure.
const FAILURE_LIFETIME: Duration = Duration::from_secs(2);
/// The size limit of a login's file.
const MAX_BYTES: usize = 1 << 20;

/// Held for a whole renewal, so that waiting turns do not each block a thread. It stores the latest
/// failure.
static RENEWAL: Mutex<Option<(PathBuf, Instant, Error)>> = Mutex::const_new(None);

pub struct TokenStore<'a> {
    pub provider: &'a str,
    pub file: &'a Path,
    pub settings: &'a TokenSettings,
    pub token_url: &'a Url,
}

/// What a login's file holds.
pub struct Tokens {
    pub access_token: String,
    saved: Value,
}

impl TokenStore<'_> {
    /// Returns tokens that are not about to expire, and whose access token is not the `refused`
    /// one.
    pub async fn fresh(&self, http: &Clients, refused: Option<&str>) -> Result<Tokens> {
        let is_fresh = |tokens: &Tokens| {
            refused != Some(&tokens.access_token) && tokens.seconds_left() > MARGIN_SECONDS
        };
        let seen = self.read().await?;
        if is_fresh(&seen) {
            return Ok(seen);
        }
        let mut last_failure = RENEWAL.lock().await;
        let path = self.file.to_owned();
        let lock = move || File::open(path).and_then(|file| file.lock().map(|()| file));
        let _lock = spawn_blocking(lock).await?.map_err(|cause| self.unusable(cause))?;
        let tokens = self.read().await?;
        if tokens.access_token != seen.access_token {
            return Ok(tokens);
        }
        let renewed = match &*last_failure {
            Some((file, at, error)) if file == self.file && at.elapsed() < FAILURE_LIFETIME => {
                Err(error.clone())
            }
            _ => self.renew(http, tokens.saved).await.inspect_err(|error| {
                *last_failure = Some((self.file.into(), Instant::now(), error.clone()));
            }),
        };
        // If the issuer is down, keep using a token that has not expired yet.
        renewed.or_else(|error| match refused.is_none() && seen.seconds_left() > 0 {
            true => Ok(seen),
            false => Err(error),
        })
    }

    /// The token, and the headers that the manifest takes from the login.
    pub fn headers(&self, tokens: &Tokens) -> Result<HeaderMap> {
        let own = self.settings.headers.iter().filter_map(|(name, pointer)| {
            Some((name.as_str(), tokens.saved.pointer(pointer)?.as_str()?.to_owned()))
        });
        let bearer = (AUTHORIZATION.as_str(), format!("Bearer {}", tokens.access_token));
        let header = |(name, value): (&str, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let headers: Option<_> = own.chain([bearer]).map(header).collect();
        headers.ok_or_else(|| self.unusable("it holds what no header can"))
    }

    async fn read(&self) -> Result<Tokens> {
        let path = self.file.to_owned();
        let bytes =
            spawn_blocking(move || text::read_at_most(File::open(path)?, MAX_BYTES)).await?;
        let bytes = bytes.map_err(|cause| self.unusable(cause))?.unwrap_or_default();
        self.tokens_in(serde_json::from_slice(&bytes).map_err(|cause| self.unusable(cause))?)
    }

    fn tokens_in(&self, saved: Value) -> Result<Tokens> {
        let token = saved.pointer(&self.settings.access_token).and_then(Value::as_str);
        let token =
            token.ok_or_else(|| self.unusable("it holds no subscription, but perhaps a key"))?;
        Ok(Tokens { access_token: token.into(), saved })
    }

    async fn renew(&self, http: &Clients, mut saved: Value) -> Result<Tokens> {
        let settings = self.settings;
        let old = saved.pointer(&settings.refresh_token).and_then(Value::as_str);
        let grant = self.refresh(http, old.ok_or_else(|| self.unusable("it has ended"))?).await?;
        for (pointer, value) in [
            (Some(&settings.access_token), Some(grant.access_token)),
            (Some(&settings.refresh_token), grant.refresh_token),
            (settings.id_token.as_ref(), grant.id_token),
            (settings.renewed_at.as_ref(), Some(Timestamp::now().to_string())),
        ] {
            if let Some((place, value)) = pointer.and_then(|own| saved.pointer_mut(own)).zip(value)
            {
                *place = value.into();
            }
        }
        let (path, json) = (self.file.to_owned(), format!("{saved:#}\n"));
        spawn_blocking(move || replace_file(&path, json.as_bytes(), 0o600))
            .await?
            .map_err(|cause| self.unusable(cause))?;
        self.tokens_in(saved)
    }

    async fn refresh(&self, http: &Clients, refresh_token: &str) -> Result<oauth::Tokens> {
        let exchange = async {
            let post = http.unguarded(self.token_url)?.post(self.token_url.clone());
            let client = [("client_id", self.settings.client_id.as_str())];
            oauth::refresh(post.timeout(RENEWAL_TIMEOUT), refresh_token, &client).await
        };
        let (provider, host) = (self.provider, self.token_url.host_str().unwrap_or_default());
        exchange.await.map_err(|error| match error {
            RefreshError::Refused(why) => {
                self.unusable(format!("{host} would not renew it ({why})"))
            }
            RefreshError::Failed(cause) => Error::new(
                ErrorCode::ProviderUnavailable,
                format!("cannot renew the {provider} login at {host}: {cause:#}; try again later"),
            ),
        })
    }

    fn unusable(&self, why: impl std::fmt::Display) -> Error {
        let provider = self.provider;
        let message =
            format!("cannot use the {provider} login: {why}; run `headstall login {provider}`");
        Error::new(ErrorCode::AuthFailed, message)
    }
}

impl Tokens {
    /// A token that is not a JWT has no known expiry, so it is renewed only once it is refused.
    fn seconds_left(&self) -> i64 {
        let end = || {
            let claims =
                BASE64_URL_SAFE_NO_PAD.decode(self.access_token.split('.').nth(1)?).ok()?;
            serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()
        };
        end().map_or(i64::MAX, |end| end.saturating_sub(Timestamp::now().as_second()))
    }
}

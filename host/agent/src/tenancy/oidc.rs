//! Signs users in by the JWTs of the operator's OpenID Connect providers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use headstall_config::{Config, OidcProvider};
use headstall_net::{Clients, read_at_most};
use headstall_types::{Error, ErrorCode, Result, Scope, TenantId, UserId, text};
use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::Grant;

/// Room for a token that lists some hundred groups.
const MAX_TOKEN_BYTES: usize = 16 << 10;
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// A key that the provider has withdrawn works for this much longer.
const KEYS_FRESH_FOR: Duration = Duration::from_secs(5 * 60);
/// The same, while the provider cannot be reached.
const KEYS_LAST: Duration = Duration::from_secs(24 * 60 * 60);
/// Anyone can name an unknown key, and that must not flood the provider.
const BETWEEN_FETCHES: Duration = Duration::from_secs(2);
/// How far the provider's clock may be from ours.
const LEEWAY_SECONDS: u64 = 30;

/// Each provider's public keys, by its issuer.
pub struct SigningKeys {
    http: Arc<Clients>,
    issuers: Mutex<HashMap<String, Arc<Issuer>>>,
}

#[derive(Default)]
struct Issuer {
    /// The latest keys, and when they were fetched.
    keys: Mutex<Option<(Arc<[Key]>, Instant)>>,
    /// Held during a fetch. It has the start of the last one, and whether that worked.
    last_fetch: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

struct Key {
    id: Option<String>,
    public: DecodingKey,
}

impl SigningKeys {
    pub fn new(http: Arc<Clients>) -> Self {
        Self { http, issuers: Mutex::default() }
    }

    pub async fn verify(
        &self,
        config: &Config,
        token: &str,
    ) -> Result<(TenantId, Option<UserId>, Grant)> {
        let (header, unchecked) = read(token)?;
        let is_for = |provider: &&OidcProvider| {
            unchecked["iss"] == provider.issuer.trim()
                && words(&unchecked["aud"], false).contains(&provider.audience.trim())
        };
        let provider = config.sections.tenants.oidc.iter().find(is_for).ok_or_else(|| {
            refused("its `iss` and `aud` are not those of a provider in tenants.oidc")
        })?;
        let mut rules = Validation::new(header.alg);
        rules.set_required_spec_claims(&["exp", "iss", "aud"]);
        rules.set_issuer(&[provider.issuer.trim()]);
        rules.set_audience(&[provider.audience.trim()]);
        (rules.leeway, rules.validate_nbf) = (LEEWAY_SECONDS, true);

        // If a program that embeds Headstall enables a second backend, the library picks none.
        if jsonwebtoken::crypto::CryptoProvider::try_get_default().is_none() {
            let _ = jsonwebtoken::crypto::rust_crypto::DEFAULT_PROVIDER.install_default();
        }
        let mut refusal = refused("the provider has no key with its `kid`");
        for key in self.keys_for(provider, &header).await?.iter().filter(|key| key.fits(&header)) {
            match jsonwebtoken::decode::<Value>(token, &key.public, &rules) {
                Ok(verified) => return identity(provider, &verified.claims),
                Err(cause) if *cause.kind() == ErrorKind::InvalidSignature => {
                    refusal = explain(&cause)
                }
                Err(cause) => return Err(explain(&cause)),
            }
        }
        Err(refusal)
    }

    /// Fetches the keys if they are old, or if none fits, as after a rotation.
    async fn keys_for(&self, provider: &OidcProvider, header: &Header) -> Result<Arc<[Key]>> {
        let (name, arrival) = (provider.issuer.trim(), Instant::now());
        let issuer = self.issuers.lock().entry(name.into()).or_default().clone();
        let fitting = |age: Duration| {
            let known = issuer.keys.lock().clone().filter(|(_, at)| at.elapsed() < age);
            known.map(|(keys, _)| keys).filter(|keys| keys.iter().any(|key| key.fits(header)))
        };
        if let Some(keys) = fitting(KEYS_FRESH_FOR) {
            return Ok(keys);
        }
        let is_recent = |last: &Option<(Instant, bool)>| {
            last.is_some_and(|(start, _)| start.elapsed() < BETWEEN_FETCHES + FETCH_TIMEOUT)
        };
        // While one request renews the keys, others go on with the old ones.
        let mut last_fetch = match (fitting(KEYS_LAST), issuer.last_fetch.try_lock()) {
            (Some(keys), Err(_)) => return Ok(keys),
            (Some(keys), Ok(last)) if is_recent(&last) => return Ok(keys),
            (_, Ok(last)) => last,
            (None, Err(_)) => issuer.last_fetch.lock().await,
        };
        if last_fetch.is_none_or(|(start, _)| start < arrival) {
            let since = last_fetch.map_or(BETWEEN_FETCHES, |(start, _)| start.elapsed());
            tokio::time::sleep(BETWEEN_FETCHES.saturating_sub(since)).await;
            let start = Instant::now();
            *last_fetch = Some((start, false));
            match self.fetch_keys(name).await {
                Ok(keys) => {
                    (*issuer.keys.lock(), *last_fetch) = (Some((keys, start)), Some((start, true)))
                }
                Err(cause) => tracing::error!("cannot get the keys of {name}: {cause:#}"),
            }
        }
        match (fitting(KEYS_LAST), *last_fetch) {
            (Some(keys), _) => Ok(keys),
            (None, Some((_, true))) => Ok([].into()),
            (None, _) => {
                let why =
                    "the gateway cannot get the sign-in provider's keys, and its log says why";
                Err(Error::new(ErrorCode::Unavailable, why))
            }
        }
    }

    async fn fetch_keys(&self, issuer: &str) -> anyhow::Result<Arc<[Key]>> {
        #[derive(Deserialize)]
        struct Discovery {
            issuer: String,
            jwks_uri: String,
        }
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }
        let address = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let found: Discovery = self.fetch(&address).await?;
        ensure!(found.issuer == issuer, "it calls itself {}", text::clip_line(&found.issuer));
        let KeySet { keys } = self.fetch(&found.jwks_uri).await?;
        // A set may hold keys of other kinds and for other uses.
        let usable = keys.into_iter().filter_map(|key| {
            let key: Jwk = serde_json::from_value(key).ok()?;
            let signs = matches!(key.common.public_key_use, None | Some(PublicKeyUse::Signature));
            let public = DecodingKey::from_jwk(&key).ok().filter(|_| signs)?;
            Some(Key { id: key.common.key_id, public })
        });
        Ok(usable.collect())
    }

    async fn fetch<T: DeserializeOwned>(&self, address: &str) -> anyhow::Result<T> {
        let url = Url::parse(address)?;
        ensure!(OidcProvider::may_fetch(&url), "{url} is not HTTPS");
        let response =
            self.http.unguarded(&url)?.get(url.clone()).timeout(FETCH_TIMEOUT).send().await?;
        ensure!(response.status().is_success(), "{url} gave {}", response.status());
        let body = read_at_most(response, MAX_DOCUMENT_BYTES).await?.context("it is too long")?;
        serde_json::from_slice(&body).with_context(|| format!("cannot read {url}"))
    }
}

impl Key {
    fn fits(&self, header: &Header) -> bool {
        self.public.family() == header.alg.family()
            && (header.kid.is_none() || header.kid == self.id)
    }
}

/// The header and the claims, neither of which has been checked.
fn read(token: &str) -> Result<(Header, Value)> {
    if token.len() > MAX_TOKEN_BYTES {
        return Err(refused(&format!("it is over {} KiB", MAX_TOKEN_BYTES >> 10)));
    }
    let token = jsonwebtoken::dangerous::insecure_decode::<Value>(token);
    let token = token.map_err(|_| refused("it is no signed JWT"))?;
    // A published key is no secret, so anyone could sign with it as one.
    match token.header.alg.family() {
        AlgorithmFamily::Hmac => {
            Err(refused("it must be signed with a key pair, such as by RS256"))
        }
        _ => Ok((token.header, token.claims)),
    }
}

fn identity(provider: &OidcProvider, claims: &Value) -> Result<(TenantId, Option<UserId>, Grant)> {
    // A claim's own name may have dots, as a URL does.
    let claim = |name: &str| {
        claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |inner, key| &inner[key]))
    };
    let name_in = |name: &str| match claim(name) {
        Value::String(text) if !text.is_empty() => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(refused(&format!("it has no claim `{name}`"))),
    };
    let unfit = |error: Error| refused(&error.to_string());
    let tenant = match &provider.tenant {
        Some(tenant) => tenant.clone(),
        None => {
            name_in(provider.tenant_claim.as_deref().unwrap_or_default())?.parse().map_err(unfit)?
        }
    };
    // Anyone can put another's address in their profile.
    if provider.user_claim == "email"
        && claims["email_verified"] != true
        && claims["email_verified"] != "true"
    {
        return Err(refused("its `email` is not marked as verified"));
    }
    let user =
        (provider.user_prefix.clone() + &name_in(&provider.user_claim)?).parse().map_err(unfit)?;
    let listed = provider.scopes_claim.as_deref().map(|name| words(claim(name), true));
    let is_given = |scope: &&Scope| {
        let is_it =
            |word: &&str| word.strip_prefix("headstall:").unwrap_or(word) == scope.to_string();
        listed.as_ref().is_none_or(|words| words.iter().any(is_it))
    };
    let end = claims["exp"].as_f64().unwrap_or_default() + LEEWAY_SECONDS as f64;
    let grant = Grant {
        scopes: provider.scopes.iter().filter(is_given).copied().collect(),
        agents: provider.agents.clone(),
        expires: Timestamp::from_second(end as i64).ok(),
        root: None,
        id: None,
    };
    Ok((tenant, Some(user), grant))
}

/// The strings of a list, or one string, which may be a list with spaces between.
fn words(claim: &Value, has_spaces_between: bool) -> Vec<&str> {
    match claim {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        Value::String(text) if has_spaces_between => text.split(' ').collect(),
        other => other.as_str().into_iter().collect(),
    }
}

fn explain(cause: &jsonwebtoken::errors::Error) -> Error {
    match cause.kind() {
        ErrorKind::ExpiredSignature => refused("it has expired"),
        ErrorKind::ImmatureSignature => refused("it is not valid yet"),
        ErrorKind::InvalidSignature => refused("its signature is wrong"),
        _ => refused(&text::clip_line(&cause.to_string())),
    }
}

fn refused(why: &str) -> Error {
    Error::new(ErrorCode::Unauthorized, format!("this JWT is refused: {why}"))
}

//! Tokens: making them, revoking them, and finding out whose one is.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use headstall_store::{StoredToken, TenantRow, TokenInfo};
use headstall_types::ids::{random_bytes, random_hex};
use headstall_types::{Error, ErrorCode, Result, Scope, TenantId, UserId, text};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Tenant, Tenants};

/// Starts each token that is not a tenant's main one.
const LIMITED_PREFIX: &str = "hst_";
const USER_TOKEN_LASTS: Duration = Duration::from_secs(60 * 60);
const MAX_TTL_SECONDS: u64 = 10 * 366 * 24 * 60 * 60;
const MAX_NAME_BYTES: usize = 200;

/// The holder of a token.
#[non_exhaustive]
pub enum Bearer {
    /// The operator, who manages tenants and is not one.
    Operator,
    /// One of the gateway's tenants, with its main token.
    Tenant(Tenant),
    /// The holder of another of a tenant's tokens, or of a JWT. The handle is its user's, if it has
    /// one. It does not hold the caller to the grant: that is for you to do.
    Limited(Tenant, Grant),
}

/// What a token allows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Grant {
    /// The groups of routes that it opens.
    pub scopes: Vec<Scope>,
    /// The agents that its user may talk to, beside the default one.
    pub agents: Vec<String>,
    /// When it ends.
    pub expires: Option<Timestamp>,
    /// The hash of the tenant's main token, if this is that or comes from it.
    pub(super) root: Option<String>,
    /// Absent for the main token, and for a JWT.
    pub(super) id: Option<String>,
}

/// What a new token is to allow.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[doc(hidden)]
pub struct NewToken {
    /// What it may do. A user's token can have `chat`, `approvals`, `files` and `usage`.
    pub scopes: Vec<Scope>,
    /// How long it lasts. By default an hour for a user's token, and else until it is revoked.
    pub ttl_seconds: Option<u64>,
    /// The one end user whose sessions and files it reaches.
    pub user: Option<UserId>,
    /// What to call it in lists.
    pub name: Option<String>,
    /// The agents that this user may talk to, beside the default one.
    #[serde(default)]
    pub agents: Vec<String>,
}

/// The tokens that a tenant has beside its main one.
#[doc(hidden)]
pub struct Tokens<'a>(&'a Tenant);

#[doc(hidden)]
impl Grant {
    pub fn of_main_token(token: &str) -> Self {
        let root = Some(hash(token.trim()));
        Self { scopes: Scope::ALL.into(), agents: Vec::new(), expires: None, root, id: None }
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope)
    }

    pub fn require(&self, scope: Scope) -> Result<()> {
        let message = || format!("this takes a token with the scope `{scope}`");
        self.has(scope).then_some(()).ok_or_else(|| Error::new(ErrorCode::Forbidden, message()))
    }

    /// Fails unless a token that this one makes would be no wider.
    fn covers(&self, new: &NewToken) -> Result<()> {
        // So a token depends on two others at most, and checking it takes no walk.
        if self.id.is_some() && new.scopes.contains(&Scope::Tokens) {
            let why = "only the main token and the operator can give the scope `tokens`";
            return Err(Error::new(ErrorCode::Forbidden, why));
        }
        let for_a_user = new.user.as_ref().map(|_| &Scope::Users);
        let held = new.scopes.iter().chain(for_a_user).try_for_each(|scope| self.require(*scope));
        held.map_err(|error| {
            error.map_message(|why| format!("{why}; a token can grant only what it has"))
        })
    }
}

impl Tenants<'_> {
    /// Fails if the token is unknown or has ended, or its tenant is suspended.
    pub async fn authenticate(&self, token: &str) -> Result<Bearer> {
        let (storage, token) = (self.host.storage(), token.trim());
        let (tenant, user, grant) = if token.contains('.') {
            let signing_keys = &self.host.resources.signing_keys;
            Box::pin(signing_keys.verify(&self.host.config(), token)).await?
        } else if token.starts_with(LIMITED_PREFIX) {
            let StoredToken { tenant, info, root } =
                storage.valid_token(hash(token)).await?.ok_or_else(unknown)?;
            let TokenInfo { id, scopes, user, agents, expires, .. } = info;
            (tenant, user, Grant { scopes, agents, expires, root, id: Some(id) })
        } else {
            let row = storage.holder_of(hash(token)).await?.ok_or_else(unknown)?;
            return match row.id.is_local() {
                true => Ok(Bearer::Operator),
                false => self.admit(&row).map(Bearer::Tenant),
            };
        };
        let row = storage.tenant_state(&tenant).await?.row.filter(|row| row.has_token);
        let row = row.ok_or_else(|| no_access(&tenant))?;
        Ok(Bearer::Limited(Tenant { user, ..self.admit(&row)? }, grant))
    }

    fn admit(&self, row: &TenantRow) -> Result<Tenant> {
        row.require_active()?;
        let tenant = Tenant { must_exist: true, ..self.host.tenant(row.id.clone()) };
        tenant.updated_account(row).map(|_| tenant)
    }
}

#[doc(hidden)]
impl Tenant {
    pub fn tokens(&self) -> Tokens<'_> {
        Tokens(self)
    }
}

impl Tokens<'_> {
    /// Returns the token's text, which is not stored. It ends with its `maker`, which the operator
    /// leaves out.
    pub async fn create(
        &self,
        new: NewToken,
        maker: Option<&Grant>,
    ) -> Result<(String, TokenInfo)> {
        let Tenant { id: tenant, host, .. } = self.0;
        self.check(&new).await?;
        maker.iter().try_for_each(|maker| maker.covers(&new))?;
        let NewToken { mut scopes, ttl_seconds, user, name, agents } = new;
        scopes.sort();
        scopes.dedup();
        let mut info = TokenInfo::new(random_hex(), scopes);
        let lasts =
            ttl_seconds.map(Duration::from_secs).or(user.as_ref().map(|_| USER_TOKEN_LASTS));
        let ends = [lasts.map(|lasts| info.created + lasts), maker.and_then(|maker| maker.expires)];
        (info.name, info.user, info.agents) = (name, user, agents);
        info.expires = ends.into_iter().flatten().min();

        let token = format!("{LIMITED_PREFIX}{}", random_text());
        let (root, parent) = maker.map(|maker| (maker.root.clone(), maker.id.clone())).unzip();
        let stored = StoredToken { tenant: tenant.clone(), info, root: root.flatten() };
        host.storage().add_token(hash(&token), &stored, parent.flatten()).await?;
        // A user's token is made at every visit, and the audit log is never pruned.
        if stored.info.user.is_none() {
            host.storage().audit(tenant, "token.create", json!(stored.info)).await;
        }
        Ok((token, stored.info))
    }

    /// Up to `limit` valid tokens whose ids sort behind `after`: one user's, or else those of none.
    pub async fn list(
        &self,
        user: Option<&UserId>,
        after: &str,
        limit: usize,
    ) -> Result<Vec<TokenInfo>> {
        self.0.host.storage().tokens(&self.0.id, user, after, limit).await
    }

    /// Ends a token and its streams, and the tokens that it has made.
    pub async fn revoke(&self, id: &str) -> Result<()> {
        let (tenant, storage) = (&self.0.id, self.0.host.storage());
        if !text::is_plain_name(id, 64) || !storage.revoke_token(tenant, id).await? {
            return Err(Error::new(ErrorCode::NotFound, "there is no token with that id"));
        }
        storage.audit(tenant, "token.revoke", json!({ "id": id })).await;
        Ok(())
    }

    async fn check(
        &self,
        NewToken { scopes, ttl_seconds, user, name, agents }: &NewToken,
    ) -> Result<()> {
        let Tenant { id, host, .. } = self.0;
        let names = |scopes: &[Scope]| text::list(scopes.iter().map(ToString::to_string));
        let wrong = |why: String| Err(Error::invalid_input(why));
        if scopes.is_empty() {
            return wrong(format!("give the token some `scopes`, from {}", names(Scope::ALL)));
        }
        if user.is_some() && !scopes.iter().all(|scope| scope.suits_a_user()) {
            return wrong(format!("a user's token can have only {}", names(&Scope::FOR_A_USER)));
        }
        if ttl_seconds.is_some_and(|ttl| !(1..=MAX_TTL_SECONDS).contains(&ttl)) {
            return wrong("a token can last from one second to ten years".into());
        }
        if name.iter().any(|name| name.len() > MAX_NAME_BYTES || name.contains(char::is_control)) {
            return wrong(format!(
                "a token's name must be one line of up to {MAX_NAME_BYTES} bytes"
            ));
        }
        if !agents.is_empty() {
            let known = self.0.agents().await?;
            if user.is_none() {
                return wrong("only a user's token is held to `agents`; give a `user`".into());
            }
            if agents.len() > known.len() || !agents.iter().all(|agent| known.contains(agent)) {
                return wrong(format!("`agents` can list only {}", text::list(known)));
            }
        }
        let row = self.0.tenant_state().await?.row.ok_or_else(|| super::not_found(id))?;
        if !row.has_token {
            return wrong(format!("tenant `{id}` is revoked; rotate its token first"));
        }
        self.0.updated_account(&row)?;
        host.resources.space.require_room(id, 0).await
    }
}

fn unknown() -> Error {
    let message = "this token is unknown, or has expired or been revoked; get a new one";
    Error::new(ErrorCode::Unauthorized, message)
}

fn no_access(tenant: &TenantId) -> Error {
    let message = format!("tenant `{tenant}` does not exist here, or is revoked; ask the operator");
    Error::new(ErrorCode::Unauthorized, message)
}

fn random_text() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>())
}

pub(super) fn new_token() -> String {
    format!("hs_{}", random_text())
}

/// A token cannot be guessed, so a slow hash would add nothing.
pub(super) fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

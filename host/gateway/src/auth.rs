//! The extractors that authenticate a request's token, and hold it to its route's rule.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt};
use headstall_agent::{Bearer, Grant, Tenant, TurnRequest};
use headstall_types::quota::{Account, Resource, Share, UserShare};
use headstall_types::{Error, ErrorCode, Result, Scope, TenantId, UserId};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Gateway;
use crate::exchange::Params;
use crate::failure::{Failure, Handled};

/// About what an empty file or session takes to store.
pub const EMPTY_BYTES: u64 = 4 << 10;

/// Who may call a route. Its handler takes an `Operator` for that rule, nothing for `Open`, and else
/// a `Caller`.
#[derive(Clone, Copy)]
pub enum Rule {
    Open,
    Operator,
    AnyToken,
    /// It takes this scope, and reaches what is the tenant's own or one user's.
    PerUser(Scope),
    /// It takes this scope, and concerns the whole tenant.
    PerTenant(Scope),
}

#[derive(Deserialize, JsonSchema)]
pub struct ActingFor {
    /// Acts for this end user, which takes the scope `users`. A user's own token needs none.
    user: Option<UserId>,
}

/// An authenticated tenant or user that is within its request quotas. The request counts as open
/// until the last clone is dropped.
#[derive(Clone)]
pub struct Caller {
    /// The user's handle, if the token is a user's or the request acts for one.
    pub tenant: Tenant,
    pub account: Arc<Account>,
    pub gateway: Gateway,
    pub credential: Arc<Credential>,
}

pub struct Credential {
    pub grant: Grant,
    /// The token is a user's own, so it may be in a browser.
    pub is_end_users: bool,
    token: Box<str>,
    _open: (Share, Option<UserShare>),
}

pub struct Operator(pub Gateway);

impl FromRequestParts<Gateway> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Handled<Self> {
        let token = Box::<str>::from(token_in(parts)?);
        let (mut tenant, grant) = match gateway.0.host.tenants().authenticate(&token).await? {
            Bearer::Tenant(tenant) => (tenant, Grant::of_main_token(&token)),
            Bearer::Limited(tenant, grant) => (tenant, grant),
            _ => return Err(forbidden("the operator's token is only for /admin; use a tenant's")),
        };
        tracing::Span::current().record("tenant", tenant.id().as_str());
        let (account, is_end_users) = (tenant.account(), tenant.user().is_some());
        // A user who is over their own quota uses none of the tenant's.
        let users = tenant.user().map(|user| account.take_request_for(user)).transpose()?;
        account.count_request()?;
        let _open = (account.take(Resource::Requests, 1)?, users);

        match parts.extensions.get().copied() {
            Some(Rule::AnyToken) => {}
            Some(Rule::PerTenant(scope)) if !is_end_users => grant.require(scope)?,
            Some(Rule::PerUser(scope)) => {
                grant.require(scope)?;
                let Params(ActingFor { user }) = Params::from_request_parts(parts, gateway).await?;
                if let Some(user) = user.filter(|user| Some(user) != tenant.user()) {
                    // The tenant's ledger has every user's rows anyway.
                    if is_end_users || scope != Scope::Usage {
                        grant.require(Scope::Users)?;
                    }
                    tenant = tenant.for_user(user);
                }
            }
            _ => {
                return Err(forbidden(
                    "this concerns the whole tenant, so a user's token cannot do it",
                ));
            }
        }
        let credential = Credential { grant, is_end_users, token, _open }.into();
        Ok(Self { tenant, account, gateway: gateway.clone(), credential })
    }
}

impl FromRequestParts<Gateway> for Operator {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Handled<Self> {
        match gateway.0.host.tenants().authenticate(token_in(parts)?).await? {
            Bearer::Operator => Ok(Self(gateway.clone())),
            _ => Err(forbidden("this takes the operator's token")),
        }
    }
}

impl Operator {
    pub async fn tenant(&self, id: TenantId) -> Result<Tenant> {
        self.0.0.host.tenants().existing(id).await
    }
}

impl Caller {
    /// Whether its lists hold those of all the tenant's users too.
    pub fn sees_all_users(&self) -> bool {
        self.tenant.user().is_none() && self.credential.grant.has(Scope::Users)
    }

    /// `request`, held to what this caller may choose.
    pub fn restrict(&self, request: TurnRequest) -> TurnRequest {
        match self.credential.is_end_users {
            true => request.by_end_user(self.credential.grant.agents.clone()),
            false => request,
        }
    }

    /// Counts what an end user's token adds to the tenant's storage, so that one cannot fill it.
    pub fn count_upload(&self, bytes: u64) -> Result<()> {
        let user = self.tenant.user().filter(|_| self.credential.is_end_users);
        user.map_or(Ok(()), |user| self.account.count_upload(user, bytes))
    }

    /// Passes on `items`, and ends them with an error once the caller's token is revoked.
    pub fn unless_revoked<T: 'static>(
        self,
        items: impl Stream<Item = Result<T>> + Send + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let mut items = items.boxed().take_until(self.until_revoked().boxed());
        let revoked =
            |()| Err(Error::new(ErrorCode::Unauthorized, "the token has expired or was revoked"));
        let next = move |context: &mut std::task::Context| {
            items
                .poll_next_unpin(context)
                .map(|item| item.or_else(|| items.take_result().map(revoked)))
        };
        stream::poll_fn(next).boxed()
    }

    /// Returns once the caller's token is no longer valid.
    pub async fn until_revoked(self) {
        let Credential { token, grant, .. } = &*self.credential;
        self.gateway.0.host.tenants().until_revoked(self.tenant.id(), token, grant.expires).await;
    }
}

fn forbidden(why: &str) -> Failure {
    Error::new(ErrorCode::Forbidden, why).into()
}

pub fn token_in(parts: &Parts) -> Result<&str> {
    let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let given = header
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    given.map(|(_, token)| token).ok_or_else(|| {
        Error::new(ErrorCode::Unauthorized, "send the header `Authorization: Bearer TOKEN`")
    })
}

//! The extractors that authenticate a request's token. A handler that takes neither `Caller` nor
//! `Operator` is open to all.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt};
use headstall_agent::{Bearer, Tenant};
use headstall_types::quota::{Account, Resource, Share};
use headstall_types::{Error, ErrorCode, Result};

use super::Gateway;
use crate::failure::{Failure, Handled};

/// An authenticated tenant that is within its request quotas. The request counts as open until the
/// last clone is dropped.
#[derive(Clone)]
pub struct Caller {
    pub tenant: Tenant,
    pub account: Arc<Account>,
    pub gateway: Gateway,
    token: Arc<str>,
    _open: Arc<Share>,
}

pub struct Operator(pub Gateway);

impl FromRequestParts<Gateway> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Handled<Self> {
        let token = token_in(parts)?;
        let Bearer::Tenant(tenant) = gateway.0.host.tenants().authenticate(token).await? else {
            return Err(Error::new(
                ErrorCode::Forbidden,
                "the operator's token is only for /admin; use a tenant's",
            )
            .into());
        };
        tracing::Span::current().record("tenant", tenant.id().as_str());
        let account = tenant.account();
        account.count_request()?;
        let _open = account.take(Resource::Requests, 1)?.into();
        Ok(Self { tenant, account, gateway: gateway.clone(), token: token.into(), _open })
    }
}

impl FromRequestParts<Gateway> for Operator {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Handled<Self> {
        match gateway.0.host.tenants().authenticate(token_in(parts)?).await? {
            Bearer::Operator => Ok(Self(gateway.clone())),
            _ => Err(Error::new(ErrorCode::Forbidden, "this takes the operator's token").into()),
        }
    }
}

impl Caller {
    /// Passes on `items`, and ends them with an error once the caller's token is revoked.
    pub fn unless_revoked<T: 'static>(
        self,
        items: impl Stream<Item = Result<T>> + Send + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let mut items = items.boxed().take_until(self.until_revoked().boxed());
        let revoked = |()| Err(Error::new(ErrorCode::Unauthorized, "the token was revoked"));
        let next = move |context: &mut std::task::Context| {
            items
                .poll_next_unpin(context)
                .map(|item| item.or_else(|| items.take_result().map(revoked)))
        };
        stream::poll_fn(next).boxed()
    }

    /// Returns once the caller's token is no longer valid.
    pub async fn until_revoked(self) {
        self.gateway.0.host.tenants().until_revoked(self.tenant.id(), &self.token).await;
    }
}

fn token_in(parts: &Parts) -> Result<&str> {
    let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let given = header
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    given.map(|(_, token)| token).ok_or_else(|| {
        Error::new(ErrorCode::Unauthorized, "send the header `Authorization: Bearer TOKEN`")
    })
}

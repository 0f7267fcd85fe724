//! The tokens that a tenant has beside its main one, for the tenant and for the operator.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::{IntoResponse, Response};
use headstall_agent::{Grant, NewToken, Tenant, TokenInfo};
use headstall_types::{Scope, TenantId, UserId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Api;
use crate::auth::{Caller, Operator, Rule};
use crate::exchange::{Id, Params, Payload};
use crate::failure::Handled;
use crate::paging::Page;

#[derive(Serialize, JsonSchema)]
struct IssuedToken {
    /// It is shown only here.
    token: String,
    #[serde(flatten)]
    info: TokenInfo,
}

#[derive(Serialize, JsonSchema)]
struct CurrentToken {
    tenant: TenantId,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<UserId>,
    scopes: Vec<Scope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    expires: Option<Timestamp>,
}

#[derive(Deserialize, JsonSchema)]
struct Whose {
    /// Lists this end user's tokens. By default, those that are no user's.
    user: Option<UserId>,
}

pub fn add(api: &mut Api) {
    let rule = Rule::PerTenant(Scope::Tokens);
    api.add(
        Rule::AnyToken,
        "GET /v1/token",
        current,
        "Says whose token this is, and what it may do",
    )
    .gives::<CurrentToken>();

    let own = async |caller: Caller, new| {
        create(&caller.tenant, new, Some(&caller.credential.grant)).await
    };
    api.add(
        rule,
        "POST /v1/tokens",
        own,
        "Makes a token that is no wider than the caller's, and ends with it",
    )
    .takes::<NewToken>()
    .gives::<IssuedToken>();
    let own = async |caller: Caller, page, whose| list(&caller.tenant, page, whose).await;
    api.add(rule, "GET /v1/tokens", own, "Lists the valid tokens, without their text")
        .query::<Whose>()
        .query::<Page>()
        .gives::<Vec<TokenInfo>>();
    let own = async |caller: Caller, Id(id): Id<String>| revoke(&caller.tenant, &id).await;
    api.add(rule, "DELETE /v1/tokens/{id}", own, "Ends a token, and those that it has made")
        .gives_nothing();

    let any = async |operator: Operator, Id(id), new| {
        create(&operator.tenant(id).await?, new, None).await
    };
    api.add(
        Rule::Operator,
        "POST /admin/tenants/{id}/tokens",
        any,
        "Makes a token that outlasts a rotation of the main one",
    )
    .takes::<NewToken>()
    .gives::<IssuedToken>();
    let any = async |operator: Operator, Id(id), page, whose| {
        list(&operator.tenant(id).await?, page, whose).await
    };
    api.add(Rule::Operator, "GET /admin/tenants/{id}/tokens", any, "Lists a tenant's valid tokens")
        .query::<Whose>()
        .query::<Page>()
        .gives::<Vec<TokenInfo>>();
    let any = async |operator: Operator, Id((id, token)): Id<(TenantId, String)>| {
        revoke(&operator.tenant(id).await?, &token).await
    };
    api.add(
        Rule::Operator,
        "DELETE /admin/tenants/{id}/tokens/{token}",
        any,
        "Ends one of a tenant's tokens",
    )
    .gives_nothing();
}

async fn current(Caller { tenant, credential, .. }: Caller) -> Json<CurrentToken> {
    let Grant { scopes, expires, .. } = credential.grant.clone();
    Json(CurrentToken {
        tenant: tenant.id().clone(),
        user: tenant.user().cloned(),
        scopes,
        expires,
    })
}

async fn create(
    tenant: &Tenant,
    Payload(new): Payload<NewToken>,
    maker: Option<&Grant>,
) -> Handled<Response> {
    let (token, info) = tenant.tokens().create(new, maker).await?;
    Ok((StatusCode::CREATED, [(CACHE_CONTROL, "no-store")], Json(IssuedToken { token, info }))
        .into_response())
}

async fn list(
    tenant: &Tenant,
    page: Page,
    Params(Whose { user }): Params<Whose>,
) -> Handled<Response> {
    let tokens = tenant.tokens().list(user.as_ref(), page.start(), page.size() + 1).await?;
    Ok(page.respond(tokens, |last| last.id.clone()))
}

async fn revoke(tenant: &Tenant, id: &str) -> Handled<StatusCode> {
    tenant.tokens().revoke(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

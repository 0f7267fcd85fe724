//! A tenant's end users.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use headstall_agent::{TenantInfo, UserInfo};
use headstall_types::{Caps, Error, Scope, UserId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Api;
use crate::auth::{Caller, Rule};
use crate::exchange::{Id, Payload};
use crate::failure::Handled;
use crate::paging::Page;

#[derive(Serialize, JsonSchema)]
struct User {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Change {
    /// Replaces the user's own. Where they have none, the tenant's `user_caps` hold.
    caps: Caps,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Defaults {
    /// Replaces the caps for each user. Where they have none, the operator's hold.
    #[serde(alias = "userCaps")]
    user_caps: Caps,
}

pub fn add(api: &mut Api) {
    let rule = Rule::PerTenant(Scope::Users);
    api.add(rule, "GET /v1/users", list, "Lists the end users who have a session")
        .query::<Page>()
        .gives::<Vec<User>>();
    api.add(rule, "GET /v1/users/{id}", show, "Gives a user's caps and spending")
        .gives::<UserInfo>();
    api.add(rule, "PATCH /v1/users/{id}", change, "Sets what one user may spend")
        .takes::<Change>()
        .gives::<UserInfo>();
    api.add(
        rule,
        "DELETE /v1/users/{id}",
        erase,
        "Erases a user, but for the ledger and the audit log",
    )
    .gives_nothing();
    api.add(rule, "PATCH /v1/tenant", set_defaults, "Sets what each user may spend")
        .takes::<Defaults>()
        .gives::<TenantInfo>();
}

async fn list(caller: Caller, page: Page) -> Handled<Response> {
    let users = caller.tenant.users(page.start(), page.size() + 1).await?;
    Ok(page.respond(users.into_iter().map(|id| User { id }).collect(), |last| last.id.clone()))
}

async fn show(caller: Caller, Id(id): Id<UserId>) -> Handled<Json<UserInfo>> {
    Ok(Json(caller.tenant.user_info(id).await?))
}

async fn change(
    caller: Caller,
    Id(id): Id<UserId>,
    Payload(Change { caps }): Payload<Change>,
) -> Handled<Json<UserInfo>> {
    caller.tenant.set_user_caps(id.clone(), caps).await?;
    show(caller, Id(id)).await
}

async fn erase(caller: Caller, Id(id): Id<UserId>) -> Handled<StatusCode> {
    // Spawned, so that erasing does not stop halfway if the client disconnects.
    tokio::spawn(async move { caller.tenant.erase_user(id).await })
        .await
        .map_err(Error::from)??;
    Ok(StatusCode::NO_CONTENT)
}

async fn set_defaults(
    caller: Caller,
    Payload(defaults): Payload<Defaults>,
) -> Handled<Json<TenantInfo>> {
    let (tenants, id) = (caller.gateway.0.host.tenants(), caller.tenant.id());
    tenants.set_caps(id, None, Some(defaults.user_caps)).await?;
    Ok(Json(tenants.get(id).await?))
}

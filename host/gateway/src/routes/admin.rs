//! The operator's routes for tenants.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use headstall_agent::{SecretInfo, TenantInfo};
use headstall_types::{Caps, Error, Quotas, TenantId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::settings::Secret;
use crate::api::Api;
use crate::auth::{Operator, Rule};
use crate::exchange::{Id, Payload};
use crate::failure::Handled;
use crate::paging::Page;

/// Quotas by name, as under `tenants.quotas` in the config. `null` resets one to the config's
/// value.
type QuotaChanges = BTreeMap<String, Option<u64>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct New {
    #[serde(alias = "name")]
    id: TenantId,
    #[serde(default)]
    quotas: QuotaChanges,
    /// What the tenant may spend. It replaces its own caps; where it has none, the config's hold.
    caps: Option<Caps>,
    /// The same, for each of its users.
    #[serde(alias = "userCaps")]
    user_caps: Option<Caps>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Change {
    /// Suspending also stops its turns and its streams.
    suspended: Option<bool>,
    #[serde(default)]
    quotas: QuotaChanges,
    /// What the tenant may spend. It replaces its own caps; where it has none, the config's hold.
    caps: Option<Caps>,
    /// The same, for each of its users.
    #[serde(alias = "userCaps")]
    user_caps: Option<Caps>,
}

#[derive(Serialize, JsonSchema)]
struct WithToken {
    #[serde(flatten)]
    tenant: TenantInfo,
    /// It is shown only here.
    token: String,
}

#[derive(Serialize, JsonSchema)]
struct Storage {
    /// As last measured.
    stored_bytes: u64,
}

pub fn add(api: &mut Api) {
    api.add(Rule::Operator, "GET /admin/tenants", list, "Lists the tenants")
        .query::<Page>()
        .gives::<Vec<TenantInfo>>();
    api.add(Rule::Operator, "POST /admin/tenants", create, "Adds a tenant")
        .takes::<New>()
        .gives::<WithToken>();
    api.add(Rule::Operator, "GET /admin/tenants/{id}", show, "Gives a tenant")
        .gives::<TenantInfo>();
    api.add(
        Rule::Operator,
        "GET /admin/tenants/{id}/storage",
        storage,
        "Says how much a tenant stores",
    )
    .gives::<Storage>();
    api.add(
        Rule::Operator,
        "PATCH /admin/tenants/{id}",
        change,
        "Suspends a tenant, or sets its quotas or its caps",
    )
    .takes::<Change>()
    .gives::<TenantInfo>();
    api.add(
        Rule::Operator,
        "DELETE /admin/tenants/{id}",
        erase,
        "Erases a tenant, but for its ledger and its audit log",
    )
    .gives_nothing();
    api.add(
        Rule::Operator,
        "POST /admin/tenants/{id}/token",
        rotate,
        "Gives a tenant a new token, and ends the old one",
    )
    .gives::<WithToken>();
    api.add(
        Rule::Operator,
        "DELETE /admin/tenants/{id}/token",
        revoke,
        "Ends all of a tenant's tokens",
    )
    .gives_nothing();
    api.add(
        Rule::Operator,
        "GET /admin/tenants/{id}/secrets",
        secrets,
        "Lists the secrets that the operator keeps for a tenant",
    )
    .query::<Page>()
    .gives::<Vec<SecretInfo>>();
    api.add(
        Rule::Operator,
        "PUT /admin/tenants/{id}/secrets/{name}",
        set_secret,
        "Stores one, which the config names as ${tenant:NAME}",
    )
    .takes::<Secret>()
    .gives_nothing();
    api.add(
        Rule::Operator,
        "DELETE /admin/tenants/{id}/secrets/{name}",
        remove_secret,
        "Removes one",
    )
    .gives_nothing();
}

async fn list(Operator(gateway): Operator, page: Page) -> Handled<Response> {
    Ok(page.of_all(gateway.0.host.tenants().list().await?, |tenant| tenant.id.clone()))
}

async fn create(
    Operator(gateway): Operator,
    Payload(New { id, quotas, caps, user_caps }): Payload<New>,
) -> Handled<(StatusCode, Json<WithToken>)> {
    let tenants = gateway.0.host.tenants();
    Quotas::check_names(quotas.keys())?;
    caps.into_iter().chain(user_caps).try_for_each(Caps::check)?;
    let token = tenants.add(&id).await?;
    tenants.set_caps(&id, caps, user_caps).await?;
    tenants.set_quotas(&id, quotas).await?;
    Ok((StatusCode::CREATED, Json(WithToken { tenant: tenants.get(&id).await?, token })))
}

async fn show(Operator(gateway): Operator, Id(id): Id<TenantId>) -> Handled<Json<TenantInfo>> {
    Ok(Json(gateway.0.host.tenants().get(&id).await?))
}

async fn storage(operator: Operator, Id(id): Id<TenantId>) -> Handled<Json<Storage>> {
    Ok(Json(Storage { stored_bytes: operator.tenant(id).await?.stored_bytes().await }))
}

async fn change(
    Operator(gateway): Operator,
    Id(id): Id<TenantId>,
    Payload(change): Payload<Change>,
) -> Handled<Json<TenantInfo>> {
    let tenants = gateway.0.host.tenants();
    Quotas::check_names(change.quotas.keys())?;
    tenants.set_caps(&id, change.caps, change.user_caps).await?;
    tenants.set_quotas(&id, change.quotas).await?;
    if let Some(suspended) = change.suspended {
        tenants.set_suspended(&id, suspended).await?;
    }
    Ok(Json(tenants.get(&id).await?))
}

async fn erase(Operator(gateway): Operator, Id(id): Id<TenantId>) -> Handled<StatusCode> {
    // Spawned, so that erasing does not stop halfway if the client disconnects.
    let erased = tokio::spawn(async move { gateway.0.host.tenants().erase(&id).await });
    erased.await.map_err(Error::from)??;
    Ok(StatusCode::NO_CONTENT)
}

async fn rotate(Operator(gateway): Operator, Id(id): Id<TenantId>) -> Handled<Json<WithToken>> {
    let tenants = gateway.0.host.tenants();
    tenants.get(&id).await?;
    let token = tenants.rotate(&id).await?;
    Ok(Json(WithToken { tenant: tenants.get(&id).await?, token }))
}

async fn revoke(Operator(gateway): Operator, Id(id): Id<TenantId>) -> Handled<StatusCode> {
    let tenants = gateway.0.host.tenants();
    tenants.get(&id).await?;
    tenants.revoke(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn secrets(operator: Operator, Id(id): Id<TenantId>, page: Page) -> Handled<Response> {
    let secrets = operator.tenant(id).await?.settings().operators().secrets().await?;
    Ok(page.of_all(secrets, |secret| secret.name.clone()))
}

async fn set_secret(
    operator: Operator,
    Id((id, name)): Id<(TenantId, String)>,
    Payload(Secret { value }): Payload<Secret>,
) -> Handled<StatusCode> {
    operator.tenant(id).await?.settings().operators().set_secret(&name, &value).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn remove_secret(
    operator: Operator,
    Id((id, name)): Id<(TenantId, String)>,
) -> Handled<StatusCode> {
    operator.tenant(id).await?.settings().operators().remove_secret(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

//! The operator's routes for tenants.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use headstall_agent::TenantInfo;
use headstall_types::{Error, Quotas, TenantId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Api;
use crate::auth::Operator;
use crate::exchange::{Id, Payload};
use crate::failure::Handled;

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
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Change {
    /// Suspending also stops its turns and its streams.
    suspended: Option<bool>,
    #[serde(default)]
    quotas: QuotaChanges,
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
    api.add("GET /admin/tenants", list, "Lists the tenants").gives::<Vec<TenantInfo>>();
    api.add("POST /admin/tenants", create, "Adds a tenant").takes::<New>().gives::<WithToken>();
    api.add("GET /admin/tenants/{id}", show, "Gives a tenant").gives::<TenantInfo>();
    api.add("GET /admin/tenants/{id}/storage", storage, "Says how much a tenant stores")
        .gives::<Storage>();
    api.add("PATCH /admin/tenants/{id}", change, "Suspends a tenant, or sets its quotas")
        .takes::<Change>()
        .gives::<TenantInfo>();
    api.add(
        "DELETE /admin/tenants/{id}",
        erase,
        "Erases a tenant, but for its ledger and its audit log",
    )
    .gives_nothing();
    api.add(
        "POST /admin/tenants/{id}/token",
        rotate,
        "Gives a tenant a new token, and ends the old one",
    )
    .gives::<WithToken>();
    api.add("DELETE /admin/tenants/{id}/token", revoke, "Ends a tenant's token").gives_nothing();
}

async fn list(Operator(gateway): Operator) -> Handled<Json<Vec<TenantInfo>>> {
    Ok(Json(gateway.0.host.tenants().list().await?))
}

async fn create(
    Operator(gateway): Operator,
    Payload(New { id, quotas }): Payload<New>,
) -> Handled<(StatusCode, Json<WithToken>)> {
    let tenants = gateway.0.host.tenants();
    Quotas::check_names(quotas.keys())?;
    let token = tenants.add(&id).await?;
    tenants.set_quotas(&id, quotas).await?;
    Ok((StatusCode::CREATED, Json(WithToken { tenant: tenants.get(&id).await?, token })))
}

async fn show(Operator(gateway): Operator, Id(id): Id<TenantId>) -> Handled<Json<TenantInfo>> {
    Ok(Json(gateway.0.host.tenants().get(&id).await?))
}

async fn storage(Operator(gateway): Operator, Id(id): Id<TenantId>) -> Handled<Json<Storage>> {
    let TenantInfo { quotas, tokens_today, .. } = gateway.0.host.tenants().get(&id).await?;
    let tenant = gateway.0.host.tenant(id);
    // Measuring stops well past the quota, so it must know which that is.
    tenant.account().update(quotas, tokens_today);
    Ok(Json(Storage { stored_bytes: tenant.stored_bytes().await }))
}

async fn change(
    Operator(gateway): Operator,
    Id(id): Id<TenantId>,
    Payload(change): Payload<Change>,
) -> Handled<Json<TenantInfo>> {
    let tenants = gateway.0.host.tenants();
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

//! The operator's routes for tenants.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::gateway::api::Api;
use crate::gateway::auth::Operator;
use crate::gateway::exchange::{Id, Payload};
use crate::{Quotas, Result, TenantId, TenantInfo};

/// By name, as under `tenants.quotas` in the config. `null` returns one to the config's.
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

pub fn add(api: &mut Api) {
    api.add("GET /admin/tenants", list, "Lists the tenants").gives::<Vec<TenantInfo>>();
    api.add("POST /admin/tenants", create, "Adds a tenant").takes::<New>().gives::<WithToken>();
    api.add("GET /admin/tenants/{id}", show, "Gives a tenant").gives::<TenantInfo>();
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

async fn list(Operator(gateway): Operator) -> Result<Json<Vec<TenantInfo>>> {
    gateway.0.host.tenants().list().await.map(Json)
}

async fn create(
    Operator(gateway): Operator,
    Payload(New { id, quotas }): Payload<New>,
) -> Result<(StatusCode, Json<WithToken>)> {
    let tenants = gateway.0.host.tenants();
    Quotas::check_names(quotas.keys())?;
    let token = tenants.add(&id).await?;
    tenants.set_quotas(&id, quotas).await?;
    Ok((StatusCode::CREATED, Json(WithToken { tenant: tenants.get(&id).await?, token })))
}

async fn show(Operator(gateway): Operator, Id(id): Id<TenantId>) -> Result<Json<TenantInfo>> {
    gateway.0.host.tenants().get(&id).await.map(Json)
}

async fn change(
    Operator(gateway): Operator,
    Id(id): Id<TenantId>,
    Payload(change): Payload<Change>,
) -> Result<Json<TenantInfo>> {
    let tenants = gateway.0.host.tenants();
    tenants.set_quotas(&id, change.quotas).await?;
    if let Some(suspended) = change.suspended {
        tenants.set_suspended(&id, suspended).await?;
    }
    tenants.get(&id).await.map(Json)
}

async fn erase(Operator(gateway): Operator, Id(id): Id<TenantId>) -> Result<StatusCode> {
    // It must not stop halfway because its client has gone.
    tokio::spawn(async move { gateway.0.host.tenants().erase(&id).await })
        .await?
        .map(|()| StatusCode::NO_CONTENT)
}

async fn rotate(Operator(gateway): Operator, Id(id): Id<TenantId>) -> Result<Json<WithToken>> {
    let tenants = gateway.0.host.tenants();
    tenants.get(&id).await?;
    let token = tenants.rotate(&id).await?;
    Ok(Json(WithToken { tenant: tenants.get(&id).await?, token }))
}

async fn revoke(Operator(gateway): Operator, Id(id): Id<TenantId>) -> Result<StatusCode> {
    let tenants = gateway.0.host.tenants();
    tenants.get(&id).await?;
    tenants.revoke(&id).await.map(|()| StatusCode::NO_CONTENT)
}

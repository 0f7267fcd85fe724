//! A tenant's own quotas, config and secrets.

use axum::Json;
use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, ETAG, IF_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use headstall_agent::MAX_TENANT_CONFIG_BYTES;
use headstall_agent::{SecretInfo, Spent, TenantInfo};
use headstall_types::{Error, ErrorCode, Scope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Api;
use crate::auth::{Caller, Rule};
use crate::exchange::{Id, Payload, decode, tag_of};
use crate::failure::Handled;
use crate::paging::Page;

const JSON5: &str = "application/json5";

#[derive(Serialize, JsonSchema)]
struct Own {
    #[serde(flatten)]
    tenant: TenantInfo,
    /// As last measured.
    stored_bytes: u64,
    /// By the tenant and all its users.
    spent: Spent,
    /// The default one first. There are none while the tenant's config is wrong.
    agents: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Saved {
    warnings: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Secret {
    pub value: String,
}

pub fn add(api: &mut Api) {
    let rule = Rule::PerTenant(Scope::Settings);
    api.add(
        rule,
        "GET /v1/tenant",
        own,
        "Gives the tenant, with its quotas, its spending and its agents",
    )
    .gives::<Own>();
    api.add(rule, "GET /v1/config", config, "Gives the tenant's own config, as it was written")
        .gives_raw(JSON5);
    api.add(rule, "PUT /v1/config", set_config, "Replaces the tenant's own config")
        .header("If-Match", "The `ETag` that it was read with. If it has changed since, 409.")
        .takes_raw(JSON5)
        .gives::<Saved>();
    api.add(rule, "GET /v1/secrets", secrets, "Lists the tenant's secrets, without their values")
        .query::<Page>()
        .gives::<Vec<SecretInfo>>();
    api.add(rule, "PUT /v1/secrets/{name}", set_secret, "Stores a secret")
        .takes::<Secret>()
        .gives_nothing();
    api.add(rule, "DELETE /v1/secrets/{name}", remove_secret, "Removes a secret").gives_nothing();
}

async fn own(Caller { tenant, gateway, .. }: Caller) -> Handled<Json<Own>> {
    Ok(Json(Own {
        tenant: gateway.0.host.tenants().get(tenant.id()).await?,
        stored_bytes: tenant.stored_bytes().await,
        spent: tenant.spent().await?,
        agents: tenant.agents().await.unwrap_or_default(),
    }))
}

async fn config(caller: Caller) -> Handled<impl IntoResponse> {
    let text = caller.tenant.settings().config().await?;
    let headers = [(CONTENT_TYPE, JSON5.into()), (ETAG, tag_of(text.as_bytes()))];
    Ok((headers, if text.trim().is_empty() { "{}".into() } else { text }))
}

async fn set_config(caller: Caller, headers: HeaderMap, body: Body) -> Handled<Json<Saved>> {
    let (bytes, _memory) = caller.read(body, MAX_TENANT_CONFIG_BYTES).await?;
    let save = async move {
        let (settings, new) = (caller.tenant.settings(), decode(&bytes)?);
        if let Some(expected) = headers.get(IF_MATCH).filter(|tag| *tag != "*")
            && let old = settings.config().await?
            && (old != new && *expected != *tag_of(old.as_bytes()))
        {
            let why = "the config has changed since you read it; read it again";
            return Err(Error::new(ErrorCode::Conflict, why));
        }
        settings.set_config(&new).await
    };
    Ok(Json(Saved { warnings: caller.account.run_heavy_job(save).await? }))
}

async fn secrets(caller: Caller, page: Page) -> Handled<Response> {
    Ok(page.of_all(caller.tenant.settings().secrets().await?, |secret| secret.name.clone()))
}

async fn set_secret(
    caller: Caller,
    Id(name): Id<String>,
    Payload(Secret { value }): Payload<Secret>,
) -> Handled<StatusCode> {
    caller.tenant.settings().set_secret(&name, &value).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn remove_secret(caller: Caller, Id(name): Id<String>) -> Handled<StatusCode> {
    caller.tenant.settings().remove_secret(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

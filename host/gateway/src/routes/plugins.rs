//! A tenant's plugins. They are uploaded, so the gateway fetches nothing that a tenant names.

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use headstall_agent::PluginOrigin as Origin;
use headstall_agent::{PluginInfo, Proposal};
use headstall_types::{Error, ErrorCode, Scope, TenantId, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Api;
use crate::auth::{Caller, Operator, Rule};
use crate::exchange::{Id, Params, Payload};
use crate::failure::{Handled, respond};
use crate::paging::Page;

const SIGNATURE: &str = "Headstall-Signature";

#[derive(Deserialize, JsonSchema)]
struct Consent {
    /// Agrees to all that it asks for. Without this, a plugin that is new or asks for more gets a
    /// 409, with `plugin`, `gained`, `lost` and `warnings` beside the error.
    #[serde(default)]
    yes: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Build {
    /// The plugin's `previous_digest`. With it, a request that is sent again changes nothing.
    to: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Change {
    enabled: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "InstallRefusal")]
struct Refusal<'a> {
    error: &'a Error,
    #[serde(flatten)]
    asked: Option<Asked<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Asked<'a> {
    plugin: &'a PluginInfo,
    /// What it asks for that it did not have.
    gained: &'a [String],
    lost: &'a [String],
    warnings: &'a [String],
}

pub fn add(api: &mut Api) {
    let rule = Rule::PerTenant(Scope::Settings);
    api.add(rule, "GET /v1/plugins", list, "Lists the tenant's plugins and the operator's")
        .query::<Page>()
        .gives::<Vec<PluginInfo>>();
    api.add(rule, "POST /v1/plugins", install, "Installs or updates a plugin")
        .query::<Consent>()
        .header(SIGNATURE, "Its .minisig file, in base64")
        .takes_raw("application/wasm")
        .gives_on::<Refusal>(409, "It needs consent, or its id is taken")
        .gives::<PluginInfo>();
    api.add(rule, "GET /v1/plugins/{id}", show, "Gives a plugin, with what it may do")
        .gives::<PluginInfo>();
    api.add(rule, "PATCH /v1/plugins/{id}", change, "Switches one of the tenant's own on or off")
        .takes::<Change>()
        .gives::<PluginInfo>();
    api.add(rule, "POST /v1/plugins/{id}/rollback", rollback, "Returns to the version before")
        .query::<Build>()
        .query::<Consent>()
        .gives_on::<Refusal>(409, "It needs consent, or that build is gone")
        .gives::<PluginInfo>();
    api.add(rule, "DELETE /v1/plugins/{id}", remove, "Removes one of the tenant's own")
        .gives_nothing();
    api.add(
        Rule::Operator,
        "GET /admin/plugins",
        shared,
        "Lists the plugins that all tenants have",
    )
    .query::<Page>()
    .gives::<Vec<PluginInfo>>();
}

async fn shared(Operator(gateway): Operator, page: Page) -> Handled<Response> {
    let plugins = gateway.0.host.tenant(TenantId::local()).plugins().list().await?;
    Ok(page.of_all(plugins, |plugin| plugin.id.clone()))
}

async fn list(caller: Caller, page: Page) -> Handled<Response> {
    let plugins = caller.tenant.plugins().list().await?.into_iter().map(shown);
    Ok(page.of_all(plugins.collect(), |plugin| format!("{} {:?}", plugin.id, plugin.origin)))
}

async fn install(
    caller: Caller,
    Params(Consent { yes }): Params<Consent>,
    headers: HeaderMap,
    body: Body,
) -> Handled<Response> {
    let signature =
        headers.get(SIGNATURE).map(|encoded| BASE64_STANDARD.decode(encoded)).transpose();
    let signature =
        signature.map_err(|_| Error::invalid_input(format!("{SIGNATURE} must be base64")))?;
    let limit = caller.gateway.0.host.limits().plugin_file_mib;
    let (component, _memory) = caller.read(body, limit.bytes()).await?;
    let (tenant, signature) =
        (caller.tenant.clone(), signature.map(|bytes| text::decode_lossy(&bytes).into()));
    let examine = async move { tenant.plugins().upload(component, signature).await };
    let proposal = caller.account.run_heavy_job(examine).await?;
    if proposal.needs_consent() && !yes {
        let error = consent_needed();
        let Proposal { plugin, gained, lost, warnings, .. } = &proposal;
        let asked = Some(Asked { plugin, gained, lost, warnings });
        return Ok(respond(&error, Refusal { error: &error, asked }));
    }
    Ok((StatusCode::CREATED, Json(proposal.accept().await?)).into_response())
}

async fn show(caller: Caller, Id(id): Id<String>) -> Handled<Json<PluginInfo>> {
    Ok(Json(shown(caller.tenant.plugins().get(&id).await?)))
}

async fn change(
    caller: Caller,
    Id(id): Id<String>,
    Payload(Change { enabled }): Payload<Change>,
) -> Handled<Json<PluginInfo>> {
    caller.tenant.plugins().set_enabled(&id, enabled).await?;
    show(caller, Id(id)).await
}

async fn rollback(
    caller: Caller,
    Id(id): Id<String>,
    Params(Build { to }): Params<Build>,
    Params(Consent { yes }): Params<Consent>,
) -> Handled<Response> {
    let mut refused = None;
    let consent = |plugin, gained: Vec<String>| match yes || gained.is_empty() {
        true => Ok(()),
        false => {
            refused = Some((shown(plugin), gained));
            Err(consent_needed())
        }
    };
    match (caller.tenant.plugins().rollback_to(&id, to.as_deref(), consent).await, refused) {
        (Err(error), Some((plugin, gained))) => {
            let asked = Some(Asked { plugin: &plugin, gained: &gained, lost: &[], warnings: &[] });
            Ok(respond(&error, Refusal { error: &error, asked }))
        }
        (plugin, _) => Ok(Json(shown(plugin?)).into_response()),
    }
}

fn consent_needed() -> Error {
    let why = "see what it asks for; to agree, send it again with ?yes=true";
    Error::new(ErrorCode::ConsentNeeded, why)
}

async fn remove(caller: Caller, Id(id): Id<String>) -> Handled<StatusCode> {
    caller.tenant.plugins().remove(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Hides the operator's details: a source may be a path on the machine, or a private registry.
fn shown(mut plugin: PluginInfo) -> PluginInfo {
    plugin.source = None;
    if plugin.origin != Origin::Tenant {
        (plugin.problem, plugin.unset_secrets) = Default::default();
    }
    plugin
}

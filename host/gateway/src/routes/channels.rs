//! A tenant's bots in chat apps, and the platforms' requests to them.

use std::collections::HashMap;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::X_CONTENT_TYPE_OPTIONS;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use headstall_agent::{BotStatus, BotWebhook, ConnectorInfo, Person};
use headstall_types::{Scope, TenantId};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Gateway;
use crate::api::Api;
use crate::auth::{Caller, Rule};
use crate::exchange::{Id, Params, Payload, read};
use crate::failure::Handled;
use crate::paging::Page;

/// The body is read before its sender is known. WhatsApp's batches are the largest, at 3 MB.
const MAX_EVENT_BYTES: usize = 3 << 20;

#[derive(Deserialize, JsonSchema)]
struct Which {
    /// By default, `default`.
    account: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pairing {
    code: String,
    /// An owner may approve calls, and use every command.
    #[serde(default)]
    is_owner: bool,
}

type Hook = Id<(TenantId, String, String)>;

pub fn add(api: &mut Api) {
    let rule = Rule::PerTenant(Scope::Settings);
    api.add(
        rule,
        "GET /v1/connectors",
        connectors,
        "Lists the platforms that a bot can be on, with their settings",
    )
    .gives::<Vec<ConnectorInfo>>();
    api.add(rule, "GET /v1/channels", list, "Lists the bots, and how each is doing")
        .query::<Page>()
        .gives::<Vec<BotStatus>>();
    api.add(rule, "PATCH /v1/channels/{channel}", change, "Adds a bot, or changes its settings")
        .query::<Which>()
        .takes::<Map<String, Value>>()
        .gives::<BotStatus>();
    api.add(rule, "DELETE /v1/channels/{channel}", remove, "Removes a bot")
        .query::<Which>()
        .gives_nothing();
    api.add(
        rule,
        "GET /v1/channels/{channel}/people",
        people,
        "Lists who waits to be paired, and who has been",
    )
    .query::<Page>()
    .gives::<Vec<Person>>();
    api.add(rule, "POST /v1/channels/{channel}/people", pair, "Approves a pairing code")
        .takes::<Pairing>()
        .gives::<Person>();
    api.add(
        rule,
        "DELETE /v1/channels/{channel}/people/{sender}",
        unpair,
        "Ends a pairing, or a request for one",
    )
    .gives_nothing();
}

impl Which {
    fn account(&self) -> &str {
        self.account.as_deref().unwrap_or("default")
    }
}

async fn connectors(caller: Caller) -> Handled<Json<Vec<ConnectorInfo>>> {
    Ok(Json(caller.tenant.channels().connectors().await?))
}

async fn list(caller: Caller, page: Page) -> Handled<Response> {
    Ok(page.of_all(caller.tenant.channels().status().await?, |bot| {
        format!("{}/{}", bot.channel, bot.account)
    }))
}

async fn change(
    Caller { tenant, account, .. }: Caller,
    Id(channel): Id<String>,
    Params(which): Params<Which>,
    Payload(keys): Payload<Map<String, Value>>,
) -> Handled<Json<BotStatus>> {
    let change = async move { tenant.channels().change(&channel, which.account(), keys).await };
    Ok(Json(account.run_heavy_job(change).await?))
}

async fn remove(
    Caller { tenant, account, .. }: Caller,
    Id(channel): Id<String>,
    Params(which): Params<Which>,
) -> Handled<StatusCode> {
    account
        .run_heavy_job(async move { tenant.channels().remove(&channel, which.account()).await })
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn people(caller: Caller, Id(channel): Id<String>, page: Page) -> Handled<Response> {
    let place =
        |one: &Person| format!("{}/{}/{}", u8::from(one.code.is_none()), one.account, one.sender);
    Ok(page.of_all(caller.tenant.channels().people(&channel).await?, place))
}

async fn pair(
    caller: Caller,
    Id(channel): Id<String>,
    Payload(Pairing { code, is_owner }): Payload<Pairing>,
) -> Handled<Json<Person>> {
    Ok(Json(caller.tenant.channels().approve(&channel, &code, is_owner).await?))
}

async fn unpair(
    caller: Caller,
    Id((channel, sender)): Id<(String, String)>,
) -> Handled<StatusCode> {
    caller.tenant.channels().unpair(&channel, &sender).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn handshake(
    State(gateway): State<Gateway>,
    hook: Hook,
    Params(query): Params<HashMap<String, String>>,
) -> Handled<Response> {
    take(&gateway, hook, BotWebhook::Handshake(query)).await
}

pub async fn event(
    State(gateway): State<Gateway>,
    hook: Hook,
    headers: HeaderMap,
    body: Body,
) -> Handled<Response> {
    take(&gateway, hook, BotWebhook::Event(&headers, read(body, MAX_EVENT_BYTES, None).await?))
        .await
}

/// A tenant can choose the answer, so it must never be taken for a page of the console's origin.
async fn take(
    gateway: &Gateway,
    Id((tenant, channel, account)): Hook,
    request: BotWebhook<'_>,
) -> Handled<Response> {
    let text = gateway.0.host.take_webhook(tenant, &channel, &account, request).await?;
    Ok(([(X_CONTENT_TYPE_OPTIONS, "nosniff")], text).into_response())
}

//! A tenant's webhooks, and their deliveries.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use headstall_agent::cron::CronRun;
use headstall_agent::{
    CapAlert, Delivery, DeliveryStatus, Question, TurnResult, Webhook, WebhookBody, WebhookEvent,
};
use headstall_types::quota::Resource;
use headstall_types::{Error, Scope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Api;
use crate::auth::{Caller, Rule};
use crate::exchange::{Id, Params, Payload, long_json};
use crate::failure::Handled;
use crate::paging::{Page, timed};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct New {
    url: String,
    /// By default, all that this release has.
    events: Option<Vec<WebhookEvent>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Change {
    url: Option<String>,
    events: Option<Vec<WebhookEvent>>,
    enabled: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct WebhookWithSecret {
    #[serde(flatten)]
    webhook: Webhook,
    /// What a Standard Webhooks library checks deliveries with. It is shown only here.
    secret: String,
}

#[derive(Serialize, JsonSchema)]
struct DeliveryWithBody {
    #[serde(flatten)]
    delivery: Delivery,
    /// The JSON that is sent, as the text that is signed.
    body: String,
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    /// By default, all.
    status: Option<DeliveryStatus>,
}

pub fn add(api: &mut Api) {
    let rule = Rule::PerTenant(Scope::Webhooks);
    api.add(rule, "GET /v1/webhooks", list, "Lists the webhooks")
        .query::<Page>()
        .gives::<Vec<Webhook>>();
    api.add(rule, "POST /v1/webhooks", create, "Adds a webhook")
        .takes::<New>()
        .gives::<WebhookWithSecret>();
    api.add(rule, "GET /v1/webhooks/{id}", show, "Gives a webhook").gives::<Webhook>();
    api.add(rule, "PATCH /v1/webhooks/{id}", change, "Changes a webhook, or switches it on or off")
        .takes::<Change>()
        .gives::<Webhook>();
    api.add(rule, "DELETE /v1/webhooks/{id}", remove, "Removes a webhook, with its deliveries")
        .gives_nothing();
    api.add(
        rule,
        "GET /v1/webhooks/{id}/deliveries",
        deliveries,
        "Lists its deliveries, the newest first",
    )
    .query::<Which>()
    .query::<Page>()
    .gives::<Vec<Delivery>>();
    api.add(
        rule,
        "GET /v1/webhooks/{id}/deliveries/{delivery}",
        delivery,
        "Gives a delivery, with its body",
    )
    .gives::<DeliveryWithBody>();
    api.add(
        rule,
        "POST /v1/webhooks/{id}/deliveries/{delivery}/retry",
        retry,
        "Sends a delivery again",
    )
    .gives_nothing();

    for event in WebhookEvent::ALL {
        use WebhookEvent::*;
        match event {
            TurnCompleted | TurnFailed | TurnInterrupted | HeartbeatNotified | GenerationEnded => {
                api.add_webhook::<WebhookBody<TurnResult>>(event)
            }
            QuestionAsked | ApprovalRequested => api.add_webhook::<WebhookBody<Question>>(event),
            CronCompleted | CronFailed => api.add_webhook::<WebhookBody<CronRun>>(event),
            CapWarning | CapReached => api.add_webhook::<WebhookBody<CapAlert>>(event),
        }
    }
}

async fn list(caller: Caller, page: Page) -> Handled<Response> {
    Ok(page.of_all(caller.tenant.webhooks().list().await?, |webhook| {
        timed(webhook.created, &webhook.id)
    }))
}

async fn create(
    caller: Caller,
    Payload(New { url, events }): Payload<New>,
) -> Handled<(StatusCode, Json<WebhookWithSecret>)> {
    let events = events.unwrap_or_else(|| WebhookEvent::ALL.into());
    let (webhook, secret) = caller.tenant.webhooks().create(url, events).await?;
    Ok((StatusCode::CREATED, Json(WebhookWithSecret { webhook, secret })))
}

async fn show(caller: Caller, Id(id): Id<String>) -> Handled<Json<Webhook>> {
    Ok(Json(caller.tenant.webhooks().get(&id).await?))
}

async fn change(
    caller: Caller,
    Id(id): Id<String>,
    Payload(Change { url, events, enabled }): Payload<Change>,
) -> Handled<Json<Webhook>> {
    let old = caller.tenant.webhooks().get(&id).await?;
    let (url, events) = (url.unwrap_or(old.url), events.unwrap_or(old.events));
    let new = Webhook { url, events, enabled: enabled.unwrap_or(old.enabled), ..old };
    Ok(Json(caller.tenant.webhooks().change(new).await?))
}

async fn remove(caller: Caller, Id(id): Id<String>) -> Handled<StatusCode> {
    // Spawned, so that no delivery is left behind if the client disconnects.
    tokio::spawn(async move { caller.tenant.webhooks().remove(&id).await })
        .await
        .map_err(Error::from)??;
    Ok(StatusCode::NO_CONTENT)
}

async fn deliveries(
    caller: Caller,
    Id(id): Id<String>,
    page: Page,
    Params(Which { status }): Params<Which>,
) -> Handled<Response> {
    let found = caller
        .tenant
        .webhooks()
        .deliveries(&id, status, page.after.as_deref(), page.size() + 1)
        .await?;
    Ok(page.respond(found, |last| last.id.clone()))
}

async fn delivery(caller: Caller, Id((id, delivery)): Id<(String, String)>) -> Handled<Response> {
    let (delivery, body) = caller.tenant.webhooks().delivery(&id, &delivery).await?;
    let share = caller.account.take(Resource::MemoryBytes, 2 * body.len() as u64)?;
    let json = async {
        serde_json::to_string(&DeliveryWithBody { delivery, body }).map_err(Error::internal)
    };
    Ok(long_json(share, json).await?)
}

async fn retry(caller: Caller, Id((id, delivery)): Id<(String, String)>) -> Handled<StatusCode> {
    caller.tenant.webhooks().send_again(&id, &delivery).await?;
    Ok(StatusCode::NO_CONTENT)
}

//! Responses. A response is a turn, and its id names the session. The next goes on in that session,
//! or in a fork of it if the session has gone on already.

mod reply;
mod request;
mod stream;

use axum::Json;
use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use headstall_agent::{Labels, Outcome, Tenant};
use headstall_types::ids::random_hex;
use headstall_types::{Error, ErrorCode, Result, SessionId, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::reply::ResponseObject;
use self::request::{Place, ResponseRequest};
use self::stream::{ResponseEvent, Writer};
use super::options::unsupported;
use super::prompt::{Prompt, Target, join_id, split_id};
use super::{RULE, cause_of, failed_turn, failure};
use crate::api::Api;
use crate::auth::Caller;
use crate::exchange::Id;
use crate::failure::{Handled, respond};
use crate::feed::{Item, Start, result_of};
use crate::routes::messages::event_stream;

/// What is kept of a response, as a note on its session.
#[derive(Serialize, Deserialize)]
struct Stored {
    response: Value,
    last_entry: u64,
}

#[derive(Serialize, JsonSchema)]
struct DeletedResponse {
    id: String,
    object: &'static str,
    deleted: bool,
}

pub fn add(api: &mut Api) {
    api.add(RULE, "POST /v1/responses", create, "Runs a turn for a client of OpenAI's Responses")
        .takes::<ResponseRequest>()
        .gives::<ResponseObject>()
        .gives_events::<ResponseEvent>();
    api.add(RULE, "GET /v1/responses/{id}", show, "Gives a response again")
        .gives::<ResponseObject>();
    api.add(
        RULE,
        "DELETE /v1/responses/{id}",
        delete,
        "Forgets a response. Its session keeps the turn.",
    )
    .gives::<DeletedResponse>();
}

async fn create(caller: Caller, headers: HeaderMap, body: Body) -> Handled<Response> {
    if headers.contains_key("idempotency-key") {
        return Err(unsupported("the header `Idempotency-Key` on this route").into());
    }
    let (asked, share): (ResponseRequest, _) = caller.read_message(body).await?;
    let (is_streamed, place, mut response) = (asked.is_streamed(), asked.place()?, asked.echo());
    let prompt = asked.into_prompt()?;
    prompt.check(&caller).await?;
    let mut target = target(&caller, place, &prompt, response.store).await?;
    let session = target.session.get_or_insert_with(SessionId::random).clone();
    response.id = join_id(&format!("resp_{}", random_hex()), &session);

    let mut writer = Writer::new(response, prompt.options.answer_schema.is_some());
    let request = prompt.into_turn(&caller, target).await?;
    let request = if writer.response.store { request } else { request.discarded() };
    let items = match caller.start(request, share, is_streamed).await? {
        Start::Refused(error, _) => return Ok(respond(&error, failure(&error))),
        Start::Running(items) => items,
    };
    if !is_streamed {
        let result = result_of(items).await?;
        let Outcome::Completed { text } = &result.outcome else {
            return Ok(failed_turn(&result.outcome));
        };
        writer.finish(text, &result);
        save(&caller.tenant, &writer.response).await?;
        return Ok(Json(writer.response).into_response());
    }
    let opening = futures_util::stream::iter(writer.opening());
    let rest = futures_util::stream::unfold(
        (writer, items, caller),
        async |(mut writer, mut items, caller)| {
            let events = match items.next().await? {
                Item::Event(_, event) => writer.pass_on(event),
                Item::Result(result) => match &result.outcome {
                    Outcome::Completed { text } => {
                        let mut events = writer.finish(text, &result);
                        // The client may name it as soon as it has the last event.
                        events.push(match save(&caller.tenant, &writer.response).await {
                            Ok(()) => writer.last(),
                            Err(error) => writer.fail(&error.for_a_tenant()),
                        });
                        events
                    }
                    outcome => vec![writer.fail(&cause_of(outcome))],
                },
            };
            Some((futures_util::stream::iter(events), (writer, items, caller)))
        },
    );
    Ok(event_stream(opening.chain(rest.flatten())))
}

async fn target(caller: &Caller, place: Place, prompt: &Prompt, is_stored: bool) -> Result<Target> {
    let sessions = caller.tenant.sessions();
    let (session, exists, is_named) = match place {
        Place::Nowhere if is_stored => return prompt.target_by_calls(caller).await,
        Place::Nowhere => (SessionId::random(), false, false),
        Place::Conversation(session) => (session.clone(), sessions.exists(&session).await?, true),
        Place::After(id) => {
            let (session, Stored { last_entry, .. }) = load(&caller.tenant, &id).await?;
            // Of two requests that go on from one response at once, only one may have its session.
            let is_at_the_end = is_stored
                && sessions.last_entry_id(&session).await? == last_entry
                && sessions.claim(&session, &format!("after {}", split_id(&id).0)).await?;
            let own = if is_at_the_end { session.clone() } else { SessionId::random() };
            if !is_at_the_end {
                sessions.fork(&session, &own, Some(last_entry), Labels::default()).await?;
            }
            (own, true, is_stored)
        }
    };
    Ok(Target { session: Some(session), exists, is_resent: false, is_named })
}

async fn show(caller: Caller, Id(id): Id<String>) -> Handled<Json<Value>> {
    Ok(Json(load(&caller.tenant, &id).await?.1.response))
}

async fn delete(caller: Caller, Id(id): Id<String>) -> Handled<Json<DeletedResponse>> {
    let (session, _) = load(&caller.tenant, &id).await?;
    caller.tenant.sessions().set_note(&session, split_id(&id).0, None::<&Stored>).await?;
    Ok(Json(DeletedResponse { id, object: "response", deleted: true }))
}

async fn save(tenant: &Tenant, response: &ResponseObject) -> Result<()> {
    let ((name, Some(session)), true) = (split_id(&response.id), response.store) else {
        return Ok(());
    };
    let stored = Stored {
        response: json!(response),
        last_entry: tenant.sessions().last_entry_id(&session).await?,
    };
    tenant.sessions().set_note(&session, name, Some(&stored)).await
}

async fn load(tenant: &Tenant, id: &str) -> Result<(SessionId, Stored)> {
    // The session's other notes are not for the client.
    if let (name, Some(session)) = split_id(id)
        && name.starts_with("resp_")
        && let Some(stored) = tenant.sessions().note(&session, name).await?
    {
        return Ok((session, stored));
    }
    let message =
        format!("there is no response `{}`; each goes with its session", text::clip(id, 100));
    Err(Error::new(ErrorCode::NotFound, message))
}

//! Sessions, their messages and their files.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{Stream, StreamExt};
use headstall_agent::{Session, SessionSummary, TurnRequest, TurnResult};
use headstall_types::quota::{Resource, Share};
use headstall_types::{Error, Image, Result, SessionId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::Api;
use crate::auth::Caller;
use crate::exchange::{Id, Params, accepts, long_json};
use crate::failure::{Handled, respond};
use crate::feed::{Item, Start, result_of};
use crate::paging::{self, Page};

pub const EVENT_STREAM: &str = "text/event-stream";
/// As many as the images that providers accept in one request.
const MAX_ATTACHMENTS: usize = 100;
/// A history or trajectory is in memory three times while it is sent: as rows, as values and as
/// JSON.
const COPIES_OF_A_RECORD: u64 = 3;
/// About what one session takes in a list.
const SUMMARY_BYTES: u64 = 300;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Message {
    /// What to say, or a command such as `/status`.
    #[serde(default)]
    text: String,
    #[serde(default)]
    attachments: Vec<Attachment>,
    agent: Option<String>,
    /// `provider/model`, or an alias.
    model: Option<String>,
    /// The harness of a new session.
    runtime: Option<String>,
}

/// The model sees a picture. Any other file is saved in the workspace.
#[derive(Deserialize, JsonSchema)]
pub struct Attachment {
    pub name: Option<String>,
    /// In base64, or as a `data:` URL.
    pub data: String,
}

#[derive(Deserialize, JsonSchema)]
struct Resume {
    /// The id of the last event that the client has. By default, it gets the latest turn's.
    after: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
struct Interruption {
    /// Whether a turn was running.
    interrupted: bool,
}

pub fn add(api: &mut Api) {
    api.add(
        "POST /v1/sessions/{id}/messages",
        send,
        "Runs a turn, and gives its result or its events",
    )
    .header("Idempotency-Key", "A message that is sent again with this key runs once")
    .takes::<Message>()
    .gives::<TurnResult>()
    .gives_raw(EVENT_STREAM);
    api.add("GET /v1/sessions", list, "Lists sessions, the most recently used first")
        .query::<Page>()
        .gives::<Vec<SessionSummary>>();
    api.add("GET /v1/sessions/{id}", show, "Gives a session with its history").gives::<Session>();
    api.add("DELETE /v1/sessions/{id}", delete, "Deletes a session").gives_nothing();
    api.add("GET /v1/sessions/{id}/events", follow, "Follows a session's turns")
        .query::<Resume>()
        .header("Last-Event-ID", "In place of `after`")
        .gives_raw(EVENT_STREAM);
    api.add("GET /v1/sessions/{id}/trajectory", trajectory, "Gives the steps of the latest turns")
        .gives::<Vec<Value>>();
    api.add("POST /v1/sessions/{id}/interrupt", interrupt, "Stops the running turn")
        .gives::<Interruption>();
}

async fn send(
    caller: Caller,
    Id(id): Id<SessionId>,
    headers: HeaderMap,
    body: Body,
) -> Handled<Response> {
    let (Message { text, attachments, agent, model, runtime }, share) =
        caller.read_message(body).await?;
    let request = TurnRequest::new(text).session(id).choosing(agent, model, runtime);
    let request = with_key(attach(&caller, request, attachments).await?, &headers);
    let wants_events = accepts(&headers, EVENT_STREAM);
    Ok(match caller.start(request, share, wants_events).await? {
        Start::Refused(error, result) => respond(&error, result),
        Start::Running(items) if wants_events => event_stream(items.map(|item| match item {
            Item::Event(id, event) => frame(id, json!(event).to_string()),
            Item::Result(result) => frame(result.event_id(), json!(result).to_string()),
        })),
        Start::Running(items) => Json(result_of(items).await?).into_response(),
    })
}

async fn list(caller: Caller, Params(page): Params<Page>) -> Handled<Response> {
    let (after, tenant) = (page.after()?, caller.tenant.clone());
    if let Some(limit) = page.limit()? {
        let sessions = tenant.sessions().page(after, limit + 1).await?;
        return Ok(paging::respond(sessions, limit, |last| (last.updated, &last.id)));
    }
    let share = room_for(&caller, tenant.sessions().count().await? * SUMMARY_BYTES)?;
    let json = async move { to_json(&tenant.sessions().page(after, usize::MAX).await?) };
    Ok(long_json(share, json).await?)
}

async fn show(caller: Caller, Id(id): Id<SessionId>) -> Handled<Response> {
    let share = room_for(&caller, caller.tenant.sessions().history_bytes(&id).await?)?;
    Ok(long_json(share, async move { to_json(&caller.tenant.sessions().get(&id).await?) }).await?)
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

async fn delete(caller: Caller, Id(id): Id<SessionId>) -> Handled<StatusCode> {
    caller.tenant.sessions().delete(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn follow(
    caller: Caller,
    Id(id): Id<SessionId>,
    Params(Resume { after }): Params<Resume>,
    headers: HeaderMap,
) -> Handled<Response> {
    let last = headers
        .get("last-event-id")
        .map(|id| String::from_utf8_lossy(id.as_bytes()).trim().parse());
    let last = last
        .transpose()
        .map_err(|_| Error::invalid_input("Last-Event-ID must be the `id` of an event"))?;
    let events = caller.tenant.sessions().follow(&id, last.or(after)).await?;
    let events = events
        .take_until(caller.gateway.0.closing.clone().cancelled_owned())
        .take_until(caller.until_revoked());
    // End the stream on an error. The client then reconnects with the last id that it has.
    let events = events.scan((), |(), event| std::future::ready(event.ok()));
    Ok(event_stream(events.map(|(id, json)| frame(Some(id), json))))
}

async fn trajectory(caller: Caller, Id(id): Id<SessionId>) -> Handled<Response> {
    let share = room_for(&caller, caller.tenant.sessions().trajectory_bytes(&id).await?)?;
    let json =
        async move { Ok(format!("[{}]", caller.tenant.sessions().steps(&id).await?.join(","))) };
    Ok(long_json(share, json).await?)
}

/// Reserves memory quota for sending a record. A rogue harness can make a record huge, and a client
/// can ask for it many times at once.
fn room_for(caller: &Caller, bytes: u64) -> Result<Share> {
    caller.account.take(Resource::MemoryBytes, COPIES_OF_A_RECORD * bytes)
}

async fn interrupt(caller: Caller, Id(id): Id<SessionId>) -> Handled<Json<Interruption>> {
    Ok(Json(Interruption { interrupted: caller.tenant.sessions().interrupt(&id).await? }))
}

pub async fn attach(
    caller: &Caller,
    mut request: TurnRequest,
    attachments: Vec<Attachment>,
) -> Result<TurnRequest> {
    if attachments.len() > MAX_ATTACHMENTS {
        return Err(Error::invalid_input(format!(
            "a message may have {MAX_ATTACHMENTS} attachments"
        )));
    }
    let add = |request: TurnRequest, Attachment { name, data }| {
        let encoded = data
            .strip_prefix("data:")
            .and_then(|rest| rest.split_once(','))
            .map_or(&*data, |(_, encoded)| encoded);
        let bytes = BASE64_STANDARD.decode(String::from_iter(encoded.split_ascii_whitespace()));
        let bytes = bytes.map_err(|cause| {
            Error::invalid_input(format!("an attachment's data is not base64: {cause}"))
        })?;
        Ok(match image::guess_format(&bytes).is_ok_and(|format| format.reading_enabled()) {
            true => request.image(Image::new(&bytes)?),
            false => request.file(name.unwrap_or_default(), bytes),
        })
    };
    for attachment in attachments {
        caller.account.has_room(Resource::Turns)?;
        let decode = move || add(request, attachment);
        request = caller
            .account
            .run_heavy_job(async { tokio::task::spawn_blocking(decode).await? })
            .await?;
    }
    Ok(request)
}

pub fn with_key(request: TurnRequest, headers: &HeaderMap) -> TurnRequest {
    let key = headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()));
    key.into_iter().fold(request, TurnRequest::idempotency_key)
}

pub fn event_stream(events: impl Stream<Item = sse::Event> + Send + 'static) -> Response {
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
    // Without this header, nginx would buffer the events.
    ([("x-accel-buffering", "no")], events).into_response()
}

pub fn frame(id: Option<i64>, json: String) -> sse::Event {
    id.into_iter().fold(sse::Event::default(), |event, id| event.id(id.to_string())).data(json)
}

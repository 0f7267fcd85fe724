//! Sending messages, and following what comes of them.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{Stream, StreamExt};
use headstall_agent::{Event, MessageState, TurnRequest, TurnResult};
use headstall_types::quota::Resource;
use headstall_types::thinking::Thinking;
use headstall_types::{Error, Image, Result, Scope, SessionId};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::sessions::with_hint;
use crate::api::{Api, EVENT_STREAM};
use crate::auth::{Caller, Rule};
use crate::exchange::{Id, Params, Payload, accepts};
use crate::failure::{Handled, respond};
use crate::feed::{Item, Start, result_of};

/// As many as the images that providers accept in one request.
const MAX_ATTACHMENTS: usize = 100;
const RESPOND_ASYNC: &str = "respond-async";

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
    /// In place of the agent's level, for this turn.
    thinking: Option<Thinking>,
}

#[derive(Deserialize, JsonSchema)]
struct Target {
    /// Stops only the turn with this id, which its `started` event has.
    turn: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Undo {
    /// The id of the history's last entry. If there are later ones, nothing is undone.
    last_entry: u64,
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

/// Describes the data of one server-sent event.
struct SessionEvent;

impl JsonSchema for SessionEvent {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "SessionEvent".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let steps = generator.subschema_for::<Event>();
        let result = generator.subschema_for::<TurnResult>();
        json_schema!({ "description": "A step of a turn, or its result.", "anyOf": [steps, result] })
    }
}

pub fn add(api: &mut Api) {
    let chat = Rule::PerUser(Scope::Chat);
    api.add(
        chat,
        "POST /v1/sessions/{id}/messages",
        send,
        "Runs a turn, and gives its result or its events",
    )
    .header("Idempotency-Key", "A message that is sent again with this key runs once")
    .header("Prefer", "`respond-async` gives 202 as soon as the message is stored")
    .takes::<Message>()
    .gives_on::<MessageState>(202, "The message is stored, and will be answered")
    .gives::<TurnResult>()
    .gives_events::<SessionEvent>();
    api.add(
        chat,
        "GET /v1/sessions/{id}/messages/{message}",
        state,
        "Says where a message stands that got 202",
    )
    .gives::<MessageState>();
    api.add(chat, "GET /v1/sessions/{id}/events", follow, "Follows a session's turns")
        .query::<Resume>()
        .header("Last-Event-ID", "In place of `after`")
        .gives_events::<SessionEvent>();
    api.add(chat, "POST /v1/sessions/{id}/interrupt", interrupt, "Stops the running turn")
        .query::<Target>()
        .gives::<Interruption>();
    api.add(
        chat,
        "POST /v1/sessions/{id}/undo",
        undo,
        "Takes back the last changes to files, once",
    )
    .takes::<Undo>()
    .gives::<TurnResult>();
}

async fn send(
    caller: Caller,
    Id(id): Id<SessionId>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Handled<Response> {
    let (Message { text, attachments, agent, model, runtime, thinking }, share) =
        caller.read_message(body).await?;
    let request =
        TurnRequest::new(text).session(id).choosing(agent, model, runtime).thinking(thinking);
    let request = with_key(attach(&caller, request, attachments).await?, &headers);
    if prefers_async(&headers) && !caller.tenant.is_command(&request).await? {
        // A task of its own, so that a client who leaves cannot stop it between two writes.
        let (tenant, request) = (caller.tenant.clone(), caller.restrict(request));
        let accept = async move { (tenant.submit(request).await, share).0 };
        let message = caller.gateway.0.turns.spawn(accept).await.map_err(Error::from)??;
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let location = [(LOCATION, format!("{}/{}{query}", uri.path(), message.id))];
        let applied = [("preference-applied", RESPOND_ASYNC)];
        return Ok((StatusCode::ACCEPTED, location, applied, Json(message)).into_response());
    }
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

fn prefers_async(headers: &HeaderMap) -> bool {
    let lists = headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok());
    lists
        .flat_map(|list| list.split([',', ';']))
        .any(|one| one.trim().eq_ignore_ascii_case(RESPOND_ASYNC))
}

async fn state(
    caller: Caller,
    Id((session, id)): Id<(SessionId, String)>,
) -> Handled<Json<MessageState>> {
    Ok(Json(caller.tenant.sessions().message(&session, &id).await?))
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
    let events =
        caller.tenant.sessions().follow(&id, last.or(after)).await.map_err(with_hint(&caller))?;
    let events = events
        .take_until(caller.gateway.0.closing.clone().cancelled_owned())
        .take_until(caller.until_revoked());
    // End the stream on an error. The client then reconnects with the last id that it has.
    let events = events.scan((), |(), event| std::future::ready(event.ok()));
    Ok(event_stream(events.map(|(id, json)| frame(Some(id), json))))
}

async fn interrupt(
    caller: Caller,
    Id(id): Id<SessionId>,
    Params(Target { turn }): Params<Target>,
) -> Handled<Json<Interruption>> {
    let interrupted = match turn {
        Some(turn) => caller.tenant.sessions().interrupt_turn(&id, &turn).await,
        None => caller.tenant.sessions().interrupt(&id).await,
    };
    Ok(Json(Interruption { interrupted: interrupted.map_err(with_hint(&caller))? }))
}

async fn undo(
    caller: Caller,
    Id(id): Id<SessionId>,
    Payload(Undo { last_entry }): Payload<Undo>,
) -> Handled<Json<TurnResult>> {
    caller.tenant.sessions().summary(&id).await.map_err(with_hint(&caller))?;
    let (request, share) =
        (TurnRequest::undo(last_entry).session(id), caller.account.share(Resource::MemoryBytes));
    match caller.start(request, share, false).await? {
        Start::Refused(error, _) => Err(error.into()),
        Start::Running(items) => Ok(Json(result_of(items).await?)),
    }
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

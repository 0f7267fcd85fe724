//! Listing, reading, labelling, forking and deleting sessions.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use headstall_agent::{Labels, Metadata, Session, SessionFilter, SessionSummary};
use headstall_types::quota::{Memory, Resource, Share, heavy_lane};
use headstall_types::{Entry, Error, ErrorCode, Result, Scope, SessionId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::api::Api;
use crate::auth::{Caller, EMPTY_BYTES, Rule};
use crate::exchange::{Id, Params, Payload, long_json};
use crate::failure::Handled;
use crate::paging::{Page, timed};

/// A history or trajectory is in memory three times while it is sent: as rows, as values and as
/// JSON.
const COPIES_OF_A_RECORD: u64 = 3;

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Words that must all be in a session's title, prompts or replies. A page of a search may be
    /// short or empty, and still have a next.
    q: Option<String>,
    /// `KEY:VALUE`, which a session's metadata must have.
    metadata: Option<String>,
    /// Leaves out the sessions of the tenant's users.
    #[serde(default)]
    own: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct New {
    /// By default, a random one.
    id: Option<SessionId>,
    title: Option<String>,
    /// Up to 16 pairs.
    metadata: Option<Metadata>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Change {
    title: Option<String>,
    /// Replaces all of it.
    metadata: Option<Metadata>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Fork {
    /// The copy's. By default, a random one.
    id: Option<SessionId>,
    /// The id of the last entry to copy. By default, all are copied.
    through: Option<u64>,
    /// By default, the original's.
    title: Option<String>,
    /// By default, the original's.
    metadata: Option<Metadata>,
}

/// One step of a turn. Its other fields depend on its type, and may change in any release.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it describes a response that is kept as text")]
struct TrajectoryStep {
    r#type: String,
    /// The turn's number in its session.
    turn: u64,
    at: String,
    #[serde(flatten)]
    details: Map<String, Value>,
}

pub fn add(api: &mut Api) {
    let chat = Rule::PerUser(Scope::Chat);
    api.add(
        chat,
        "GET /v1/sessions",
        list,
        "Lists or searches sessions, the most recently used first",
    )
    .query::<Search>()
    .query::<Page>()
    .gives::<Vec<SessionSummary>>();
    api.add(chat, "POST /v1/sessions", create, "Makes a session with no messages yet")
        .takes::<New>()
        .gives::<SessionSummary>();
    api.add(chat, "GET /v1/sessions/{id}", show, "Gives a session with its history")
        .query::<Page>()
        .gives::<Session>();
    api.add(chat, "PATCH /v1/sessions/{id}", change, "Sets a session's title or metadata")
        .takes::<Change>()
        .gives::<SessionSummary>();
    api.add(chat, "DELETE /v1/sessions/{id}", delete, "Deletes a session").gives_nothing();
    api.add(
        chat,
        "POST /v1/sessions/{id}/fork",
        fork,
        "Makes a session with a copy of this one's history",
    )
    .takes::<Fork>()
    .gives::<SessionSummary>();
    api.add(
        Rule::PerUser(Scope::Audit),
        "GET /v1/sessions/{id}/trajectory",
        trajectory,
        "Gives the steps of the latest turns",
    )
    .query::<Page>()
    .gives::<Vec<TrajectoryStep>>();
}

async fn list(
    caller: Caller,
    page: Page,
    Params(Search { q, metadata, own }): Params<Search>,
) -> Handled<Response> {
    let (after, tenant) = (page.after_time()?, caller.tenant.clone());
    let pair = metadata.as_deref().map(|pair| {
        let (key, value) = pair
            .split_once(':')
            .ok_or_else(|| Error::invalid_input("write `metadata=KEY:VALUE`"))?;
        Ok::<_, Error>((key.into(), value.into()))
    });
    let filter = SessionFilter {
        with_users: caller.sees_all_users() && !own,
        metadata: pair.transpose()?.into_iter().collect(),
        ..tenant.sessions().filter()
    };
    if let Some(query) = q.filter(|query| !query.trim().is_empty()) {
        let (_place, limit) = (caller.account.searches.acquire().await, page.size());
        let search =
            async move { tenant.sessions().search_page(&filter, &query, after, limit).await };
        let (found, next) = heavy_lane::run(search).await?;
        return Ok((page.link(next.map(|(at, id)| timed(at, &id))), Json(found)).into_response());
    }
    if let Some(limit) = page.limit {
        let sessions = tenant.sessions().page(&filter, after, limit + 1).await?;
        return Ok(page.respond(sessions, |last| timed(last.updated, &last.place().1)));
    }
    let share = room_for(&caller, tenant.sessions().list_bytes(&filter).await?)?;
    let json = async move { to_json(&tenant.sessions().page(&filter, after, usize::MAX).await?) };
    Ok(long_json(share, json).await?)
}

async fn create(
    caller: Caller,
    Payload(New { id, title, metadata }): Payload<New>,
) -> Handled<(StatusCode, Json<SessionSummary>)> {
    caller.count_upload(EMPTY_BYTES)?;
    let id = id.unwrap_or_else(SessionId::random);
    Ok((
        StatusCode::CREATED,
        Json(caller.tenant.sessions().create(&id, Labels { title, metadata }).await?),
    ))
}

async fn show(caller: Caller, Id(id): Id<SessionId>, page: Page) -> Handled<Response> {
    let (tenant, hint) = (caller.tenant.clone(), with_hint(&caller));
    if page.limit.is_none() && page.after.is_none() {
        let share = room_for(&caller, tenant.sessions().history_bytes(&id).await?)?;
        let json = async move { to_json(&tenant.sessions().get(&id).await?) };
        return Ok(long_json(share, json).await.map_err(hint)?);
    }
    let (after, mut memory) = (page.after_number()?, Memory::of(Some(&caller.account)));
    let part = tenant.sessions().part(&id, after, page.size() + 1, &mut memory).await;
    let mut session = part.map_err(hint)?;
    let link = page.cut(&mut session.messages, |last| last.id.to_string());
    let share = room_for(&caller, size_of_entries(&session.messages))?;
    Ok((link, long_json(share, async move { to_json(&session) }).await?).into_response())
}

async fn change(
    caller: Caller,
    Id(id): Id<SessionId>,
    Payload(Change { title, metadata }): Payload<Change>,
) -> Handled<Json<SessionSummary>> {
    let changed = caller.tenant.sessions().label(&id, Labels { title, metadata }).await;
    Ok(Json(changed.map_err(with_hint(&caller))?))
}

async fn delete(caller: Caller, Id(id): Id<SessionId>) -> Handled<StatusCode> {
    caller.tenant.sessions().delete(&id).await.map_err(with_hint(&caller))?;
    Ok(StatusCode::NO_CONTENT)
}

async fn fork(
    caller: Caller,
    Id(source): Id<SessionId>,
    Payload(Fork { id, through, title, metadata }): Payload<Fork>,
) -> Handled<(StatusCode, Json<SessionSummary>)> {
    let (id, labels) = (id.unwrap_or_else(SessionId::random), Labels { title, metadata });
    caller.count_upload(EMPTY_BYTES + caller.tenant.sessions().history_bytes(&source).await?)?;
    let copy = caller.tenant.sessions().fork(&source, &id, through, labels).await;
    Ok((StatusCode::CREATED, Json(copy.map_err(with_hint(&caller))?)))
}

async fn trajectory(caller: Caller, Id(id): Id<SessionId>, page: Page) -> Handled<Response> {
    let share = room_for(&caller, caller.tenant.sessions().trajectory_bytes(&id).await?)?;
    let steps = caller.tenant.sessions().steps(&id).await.map_err(with_hint(&caller))?;
    // Each step ends with its turn's number. Whole turns are pruned, so a step keeps its place.
    let placed = steps.into_iter().scan((0, 0), |(last_turn, index), step| {
        let turn: u64 = step.trim_end_matches('}').rsplit(':').next()?.parse().ok()?;
        (*last_turn, *index) = (turn, if turn == *last_turn { *index + 1 } else { 0 });
        Some((format!("{turn:010}.{index:08}"), step))
    });
    let (link, steps) = page.select(placed.collect(), |(place, _)| place.clone());
    let json = async move {
        Ok(format!("[{}]", Vec::from_iter(steps.into_iter().map(|(_, step)| step)).join(",")))
    };
    Ok((link, long_json(share, json).await?).into_response())
}

/// Tells a caller who can reach users' sessions how to, if a session is not found.
pub fn with_hint(caller: &Caller) -> impl Fn(Error) -> Error + use<> {
    let sees_all_users = caller.sees_all_users();
    move |error| match sees_all_users && *error.code() == ErrorCode::SessionNotFound {
        true => error.map_message(|why| {
            format!("{why}; for an end user's session, add ?user= with its `user`")
        }),
        false => error,
    }
}

pub fn size_of_entries(entries: &[Entry]) -> u64 {
    entries.iter().map(|entry| entry.message.size() as u64).sum()
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

/// Reserves memory quota for sending a record. A rogue harness can make a record huge, and a client
/// can ask for it many times at once.
pub fn room_for(caller: &Caller, bytes: u64) -> Result<Share> {
    caller.account.take(Resource::MemoryBytes, COPIES_OF_A_RECORD * bytes)
}

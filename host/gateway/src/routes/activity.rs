//! What a client needs to show all of its sessions live, as the console does.

use axum::Json;
use axum::http::HeaderMap;
use axum::response::{Response, sse};
use futures_util::StreamExt;
use headstall_agent::{AgentChoices, Child, Conversation, KnownCommand, Update};
use headstall_types::quota::Memory;
use headstall_types::{Scope, SessionId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::messages::event_stream;
use super::questions::scope_for;
use super::sessions::{room_for, size_of_entries, to_json, with_hint};
use crate::api::Api;
use crate::auth::{Caller, Rule};
use crate::exchange::{Id, Params, long_json};
use crate::failure::Handled;

const USUAL_ENTRIES: u64 = 100;
const MOST_ENTRIES: u64 = 500;

#[derive(Deserialize, JsonSchema)]
struct Part {
    /// Only the entries behind this id.
    after: Option<u64>,
    /// Only the entries before this id.
    before: Option<u64>,
    /// How many of the last of those to give: 100 by default, and 500 at most.
    last: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct Choices {
    /// The default one first.
    agents: Vec<AgentChoices>,
    commands: Vec<KnownCommand>,
}

pub fn add(api: &mut Api) {
    let chat = Rule::PerUser(Scope::Chat);
    api.add(chat, "GET /v1/events", follow, "Follows all sessions, with their questions and turns")
        .header("Last-Event-ID", "The last `id` of an earlier stream, to go on from there")
        .gives_events::<Update>();
    let summary = "Gives the end of a session's history, with how its turns ended";
    api.add(chat, "GET /v1/sessions/{id}/conversation", conversation, summary)
        .query::<Part>()
        .gives::<Conversation>();
    let summary = "Lists the session's children, each followed by its own";
    api.add(chat, "GET /v1/sessions/{id}/children", children, summary).gives::<Vec<Child>>();
    api.add(
        chat,
        "GET /v1/choices",
        choices,
        "Lists the agents, models and commands to choose from",
    )
    .gives::<Choices>();
}

async fn follow(caller: Caller, headers: HeaderMap) -> Response {
    let cursor = headers.get("last-event-id").and_then(|id| id.to_str().ok());
    let credential = caller.credential.clone();
    let updates = caller.tenant.sessions().activity(cursor.unwrap_or_default());
    let updates = updates
        .take_until(caller.gateway.0.closing.clone().cancelled_owned())
        .take_until(caller.until_revoked());
    // End the stream on an error. The client then reconnects with the last id that it has.
    event_stream(updates.scan((), move |(), update| {
        std::future::ready(update.ok().and_then(|(cursor, mut update)| {
            if let Update::Questions { questions } = &mut update {
                questions.retain(|question| credential.grant.has(scope_for(question)));
            }
            let frame = cursor.into_iter().fold(sse::Event::default(), sse::Event::id);
            Some(frame.data(to_json(&update).ok()?))
        }))
    }))
}

async fn conversation(
    caller: Caller,
    Id(id): Id<SessionId>,
    Params(Part { after, before, last }): Params<Part>,
) -> Handled<Response> {
    let between = (after.unwrap_or(0), before.unwrap_or(u64::MAX));
    let (last, mut memory) =
        (last.unwrap_or(USUAL_ENTRIES).min(MOST_ENTRIES), Memory::of(Some(&caller.account)));
    let part = caller.tenant.sessions().conversation(&id, between, last, &mut memory).await;
    let part = part.map_err(with_hint(&caller))?;
    let share = room_for(&caller, size_of_entries(&part.messages))?;
    Ok(long_json(share, async move { to_json(&part) }).await?)
}

async fn children(caller: Caller, Id(id): Id<SessionId>) -> Handled<Json<Vec<Child>>> {
    Ok(Json(caller.tenant.sessions().children(&id).await.map_err(with_hint(&caller))?))
}

async fn choices(caller: Caller) -> Handled<Json<Choices>> {
    let mut agents = caller.tenant.choices().await?;
    let mut commands = caller.tenant.commands().await?;
    if caller.credential.is_end_users {
        commands.clear();
        let usual = agents.first().map(|agent| agent.id.clone());
        let listed = &caller.credential.grant.agents;
        agents.retain(|agent| usual.as_ref() == Some(&agent.id) || listed.contains(&agent.id));
        agents.iter_mut().for_each(|agent| (agent.model, agent.models) = Default::default());
    }
    Ok(Json(Choices { agents, commands }))
}

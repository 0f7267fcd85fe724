//! The operator's own threads, and paired nodes.

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use headstall_agent::supervision::{Catalog, Greeting, Node};
use headstall_types::{Error, SessionId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Gateway;
use crate::api::Api;
use crate::auth::{Operator, Rule, token_in};
use crate::exchange::{Id, Params};
use crate::failure::Handled;

const MAX_REPORT_BYTES: usize = 1 << 20;

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Words in a thread's title.
    #[serde(default)]
    search: String,
}

#[derive(Deserialize)]
pub struct Named {
    /// What the node calls itself.
    name: String,
}

#[derive(Serialize, JsonSchema)]
struct ThreadOutcome {
    /// What the runtime says.
    text: String,
    /// The operator's session that goes on from the thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<SessionId>,
}

pub fn add(api: &mut Api) {
    let rule = Rule::Operator;
    api.add(
        rule,
        "GET /admin/threads",
        threads,
        "Lists the operator's own threads on this machine",
    )
    .query::<Search>()
    .gives::<Vec<Catalog>>();
    api.add(
        rule,
        "POST /admin/threads/{runtime}/{id}/branch",
        branch,
        "Makes a session that goes on from a thread",
    )
    .gives::<ThreadOutcome>();
    api.add(
        rule,
        "POST /admin/threads/{runtime}/{id}/archive",
        archive,
        "Archives a thread, which no other program may be using",
    )
    .gives::<ThreadOutcome>();
    api.add(rule, "GET /admin/nodes", nodes, "Lists the nodes, with their threads")
        .gives::<Vec<Node>>();
    api.add(rule, "POST /admin/nodes/{id}/approve", approve, "Pairs a node that waits")
        .gives_nothing();
    api.add(rule, "DELETE /admin/nodes/{id}", remove, "Forgets a node and its threads")
        .gives_nothing();
}

async fn threads(
    Operator(gateway): Operator,
    Params(Search { search }): Params<Search>,
) -> Handled<Json<Vec<Catalog>>> {
    Ok(Json(gateway.0.host.supervision().catalogs(&search).await?))
}

async fn branch(
    Operator(gateway): Operator,
    Id((runtime, id)): Id<(String, String)>,
) -> Handled<Json<ThreadOutcome>> {
    let (session, text) = gateway.0.host.supervision().branch(&runtime, &id).await?;
    Ok(Json(ThreadOutcome { text, session: Some(session) }))
}

async fn archive(
    Operator(gateway): Operator,
    Id((runtime, id)): Id<(String, String)>,
) -> Handled<Json<ThreadOutcome>> {
    Ok(Json(ThreadOutcome {
        text: gateway.0.host.supervision().archive(&runtime, &id).await?,
        session: None,
    }))
}

async fn nodes(Operator(gateway): Operator) -> Handled<Json<Vec<Node>>> {
    Ok(Json(gateway.0.host.nodes().list().await?))
}

async fn approve(Operator(gateway): Operator, Id(id): Id<String>) -> Handled<StatusCode> {
    gateway.0.host.nodes().approve(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn remove(Operator(gateway): Operator, Id(id): Id<String>) -> Handled<StatusCode> {
    gateway.0.host.nodes().remove(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// For nodes alone, whose bearer token is their own key. The body is read only if that is approved.
pub async fn report(
    State(gateway): State<Gateway>,
    Params(Named { name }): Params<Named>,
    parts: Parts,
    body: Body,
) -> Handled<Json<Greeting>> {
    let (nodes, key) = (gateway.0.host.nodes(), token_in(&parts)?);
    let greeting = nodes.greet(key, &name).await?;
    if greeting.approved {
        let body = to_bytes(body, MAX_REPORT_BYTES)
            .await
            .map_err(|_| Error::invalid_input("a report may have 1 MiB"))?;
        nodes.report(key, serde_json::from_slice(&body).map_err(Error::invalid_input)?).await?;
    }
    Ok(Json(greeting))
}

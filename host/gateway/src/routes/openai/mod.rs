//! OpenAI's Chat Completions and Responses, with an agent in the place of a model. Each API's request
//! becomes a `Prompt`, which `prompt` makes one turn of.

mod chat;
mod options;
mod prompt;
mod responses;
mod text;

use axum::Json;
use axum::response::{IntoResponse, Response};
use headstall_agent::Outcome;
use headstall_types::{Error, ErrorCode, Scope};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use self::prompt::DEFAULT_AGENT;
use crate::api::Api;
use crate::auth::{Caller, Rule};
use crate::failure::{Handled, respond};
use crate::paging::Page;

const RULE: Rule = Rule::PerUser(Scope::Chat);

#[derive(Serialize, JsonSchema)]
struct ModelList {
    object: &'static str,
    data: Vec<Model>,
}

/// An agent.
#[derive(Serialize, JsonSchema)]
struct Model {
    id: String,
    object: &'static str,
    created: u64,
    owned_by: &'static str,
}

pub fn add(api: &mut Api) {
    chat::add(api);
    responses::add(api);
    api.add(RULE, "GET /v1/models", models, "Lists the agents, as OpenAI's API lists models")
        .query::<Page>()
        .gives::<ModelList>();
}

async fn models(caller: Caller, page: Page) -> Handled<Response> {
    let ids = [DEFAULT_AGENT.into()].into_iter().chain(prompt::agents_for(&caller).await?);
    let models = ids.map(|id| Model { id, object: "model", created: 0, owned_by: "headstall" });
    let (link, data) = page.select(models.collect(), |model| model.id.clone());
    Ok((link, Json(ModelList { object: "list", data })).into_response())
}

fn cause_of(outcome: &Outcome) -> Error {
    match outcome {
        Outcome::Failed { error } => error.clone(),
        _ => Error::new(ErrorCode::Cancelled, "the turn was interrupted"),
    }
}

fn failure(error: &Error) -> Value {
    json!({ "error": { "code": error.code(), "type": error.code(), "message": error.to_string() } })
}

/// The session has the message, so OpenAI's clients must not send it again by themselves.
fn failed_turn(outcome: &Outcome) -> Response {
    let error = cause_of(outcome);
    ([("x-should-retry", "false")], respond(&error, failure(&error))).into_response()
}

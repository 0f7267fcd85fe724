//! OpenAI's Chat Completions, with an agent in the place of a model.

mod reply;
mod request;

use axum::Json;
use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use headstall_agent::Outcome;
use serde_json::{Value, json};

use self::reply::Completion;
use self::request::{ChatRequest, DEFAULT_AGENT};
use super::sessions::{EVENT_STREAM, event_stream, frame, with_key};
use crate::api::Api;
use crate::auth::Caller;
use crate::failure::{Handled, respond};
use crate::feed::{Start, result_of};

pub fn add(api: &mut Api) {
    api.add("POST /v1/chat/completions", complete, "Runs a turn for a client of OpenAI's API")
        .header("Idempotency-Key", "A message that is sent again with this key runs once")
        .takes::<ChatRequest>()
        .gives::<Value>()
        .gives_raw(EVENT_STREAM);
    api.add("GET /v1/models", models, "Lists the agents, as OpenAI's API lists models")
        .gives::<Value>();
}

async fn models(caller: Caller) -> Handled<Json<Value>> {
    let ids = [DEFAULT_AGENT.into()].into_iter().chain(caller.tenant.agents().await?);
    let models =
        ids.map(|id| json!({ "id": id, "object": "model", "created": 0, "owned_by": "headstall" }));
    Ok(Json(json!({ "object": "list", "data": Vec::from_iter(models) })))
}

async fn complete(caller: Caller, headers: HeaderMap, body: Body) -> Handled<Response> {
    let (chat, share): (ChatRequest, _) = caller.read_message(body).await?;
    let (is_streamed, mut completion) = (chat.stream == Some(true), Completion::new(&chat));
    let request = with_key(chat.into_turn(&caller).await?, &headers);
    let items = match caller.start(request, share, is_streamed).await? {
        Start::Refused(error, _) => return Ok(respond(&error, reply::failure(&error))),
        Start::Running(items) => items,
    };
    if is_streamed {
        let opening = stream::iter([completion.opening()]);
        let chunks =
            opening.chain(items.flat_map(move |item| stream::iter(completion.chunks(item))));
        return Ok(event_stream(chunks.map(|data| frame(None, data))));
    }
    let result = result_of(items).await?;
    Ok(match &result.outcome {
        Outcome::Completed { text } => Json(completion.whole(text, result.usage)).into_response(),
        // The session has the message, so OpenAI's clients must not send it again by themselves.
        outcome => {
            let error = reply::cause_of(outcome);
            ([("x-should-retry", "false")], respond(&error, reply::failure(&error))).into_response()
        }
    })
}

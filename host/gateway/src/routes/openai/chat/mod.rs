//! Chat Completions.

mod reply;
mod request;

use axum::Json;
use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use headstall_agent::Outcome;

use self::reply::{ChatCompletion, ChatCompletionChunk, Writer};
use self::request::ChatRequest;
use super::prompt::Target;
use super::{RULE, failed_turn, failure};
use crate::api::Api;
use crate::auth::Caller;
use crate::failure::{Handled, respond};
use crate::feed::{Start, result_of};
use crate::routes::messages::{event_stream, frame, with_key};

pub fn add(api: &mut Api) {
    api.add(
        RULE,
        "POST /v1/chat/completions",
        complete,
        "Runs a turn for a client of OpenAI's Chat Completions",
    )
    .header("Idempotency-Key", "A message that is sent again with this key runs once")
    .takes::<ChatRequest>()
    .gives::<ChatCompletion>()
    .gives_events::<ChatCompletionChunk>();
}

async fn complete(caller: Caller, headers: HeaderMap, body: Body) -> Handled<Response> {
    let (chat, share): (ChatRequest, _) = caller.read_message(body).await?;
    let (is_streamed, includes_usage, session) =
        (chat.is_streamed(), chat.includes_usage(), chat.session()?);
    let prompt = chat.into_prompt()?;
    prompt.check(&caller).await?;
    let target = match session {
        Some(session) => {
            let exists = caller.tenant.sessions().exists(&session).await?;
            Target { session: Some(session), exists, is_resent: exists, is_named: true }
        }
        None => prompt.target_by_calls(&caller).await?,
    };
    let mut writer = Writer::new(&prompt, includes_usage);
    let request = with_key(prompt.into_turn(&caller, target).await?, &headers);
    let items = match caller.start(request, share, is_streamed).await? {
        Start::Refused(error, _) => return Ok(respond(&error, failure(&error))),
        Start::Running(items) => items,
    };
    if is_streamed {
        let opening = stream::iter([writer.opening()]);
        let chunks = opening.chain(items.flat_map(move |item| stream::iter(writer.chunks(item))));
        return Ok(event_stream(chunks.map(|data| frame(None, data))));
    }
    let result = result_of(items).await?;
    Ok(match &result.outcome {
        Outcome::Completed { text } => Json(writer.whole(text, &result)).into_response(),
        outcome => failed_turn(outcome),
    })
}

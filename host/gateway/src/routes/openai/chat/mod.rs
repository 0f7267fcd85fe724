//! Chat Completions.

mod reply;
mod request;

use axum::Json;
use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use headstall_agent::Outcome;
use headstall_types::{Error, Result, SessionId};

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

/// OpenAI's `user` names a session here. Whoever meant an end user by it would get a turn that is
/// outside that user's caps, and whose tools are not told who asks.
async fn refuse_an_end_users_id(caller: &Caller, session: &SessionId) -> Result<()> {
    let user = session.as_str().parse().ok().filter(|_| caller.sees_all_users());
    let Some(user) = user else { return Ok(()) };
    match caller.tenant.has_user(user).await? {
        true => Err(Error::invalid_input(format!(
            "`user` names a session, and `{session}` is an end user's id; to act for that user, add \
             ?user= to the address, or use their token"
        ))),
        false => Ok(()),
    }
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
            if !exists {
                refuse_an_end_users_id(&caller, &session).await?;
            }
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

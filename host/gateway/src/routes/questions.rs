//! Approvals and questions.

use axum::Json;
use axum::http::StatusCode;
use headstall_agent::{Answer, Question, Topic};
use headstall_types::Error;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::Api;
use crate::auth::Caller;
use crate::exchange::{Id, Payload};
use crate::failure::Handled;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reply {
    /// For an approval, or `deny` to leave a question unanswered.
    decision: Option<Decision>,
    /// For a question: one for each of its fields.
    values: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Decision {
    AllowOnce,
    AllowAlways,
    Deny,
}

pub fn add(api: &mut Api) {
    api.add(
        "GET /v1/approvals",
        |caller| list(caller, true),
        "Lists the calls that wait for approval",
    )
    .gives::<Vec<Question>>();
    api.add("POST /v1/approvals/{id}", answer, "Allows or denies a call")
        .takes::<Reply>()
        .gives_nothing();
    api.add(
        "GET /v1/questions",
        |caller| list(caller, false),
        "Lists the questions that wait for an answer",
    )
    .gives::<Vec<Question>>();
    api.add("POST /v1/questions/{id}", answer, "Answers a question")
        .takes::<Reply>()
        .gives_nothing();
}

async fn list(caller: Caller, approvals: bool) -> Handled<Json<Vec<Question>>> {
    let mut open = caller.tenant.questions().list().await?;
    open.retain(|question| matches!(question.topic, Topic::Approval { .. }) == approvals);
    Ok(Json(open))
}

async fn answer(
    caller: Caller,
    Id(id): Id<String>,
    Payload(reply): Payload<Reply>,
) -> Handled<StatusCode> {
    let answer = match (reply.decision, reply.values) {
        (Some(Decision::AllowOnce), None) => Answer::AllowOnce,
        (Some(Decision::AllowAlways), None) => Answer::AllowAlways,
        (Some(Decision::Deny), None) => Answer::Deny,
        (None, Some(values)) => Answer::Values(values),
        _ => return Err(Error::invalid_input("give either a `decision` or `values`").into()),
    };
    caller.tenant.questions().answer(&id, answer).await?;
    Ok(StatusCode::NO_CONTENT)
}

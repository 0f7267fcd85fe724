//! Approvals and questions.

use axum::http::StatusCode;
use axum::response::Response;
use headstall_agent::{Answer, Question, Questions, Topic};
use headstall_types::{Error, Scope};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::Api;
use crate::auth::{Caller, Rule};
use crate::exchange::{Id, Payload};
use crate::failure::Handled;
use crate::paging::{Page, timed};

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
    let (approvals, chat) = (Rule::PerUser(Scope::Approvals), Rule::PerUser(Scope::Chat));
    api.add(
        approvals,
        "GET /v1/approvals",
        |caller, page| list(caller, page, true),
        "Lists the calls that wait for approval",
    )
    .query::<Page>()
    .gives::<Vec<Question>>();
    api.add(approvals, "POST /v1/approvals/{id}", answer, "Allows or denies a call")
        .takes::<Reply>()
        .gives_nothing();
    api.add(
        chat,
        "GET /v1/questions",
        |caller, page| list(caller, page, false),
        "Lists the questions that wait for an answer",
    )
    .query::<Page>()
    .gives::<Vec<Question>>();
    api.add(chat, "POST /v1/questions/{id}", answer, "Answers a question")
        .takes::<Reply>()
        .gives_nothing();
}

fn questions_of(caller: &Caller) -> Questions<'_> {
    let all = caller.tenant.questions();
    if caller.sees_all_users() { all } else { all.without_users() }
}

/// Either route takes any answer, so the scope goes by what is asked.
pub fn scope_for(question: &Question) -> Scope {
    if matches!(question.topic, Topic::Input { .. }) { Scope::Chat } else { Scope::Approvals }
}

async fn list(caller: Caller, page: Page, approvals: bool) -> Handled<Response> {
    let mut open = questions_of(&caller).list().await?;
    open.retain(|question| {
        matches!(question.topic, Topic::Approval { .. }) == approvals
            && caller.credential.grant.has(scope_for(question))
    });
    Ok(page.of_all(open, |question| timed(question.expires, &question.id)))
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
    let questions = questions_of(&caller);
    caller.credential.grant.require(scope_for(&questions.get(&id).await?))?;
    questions.answer(&id, answer).await?;
    Ok(StatusCode::NO_CONTENT)
}

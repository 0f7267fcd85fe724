//! `sessions_send`: gives a task to a session that exists.

use std::time::Duration;

use headstall_store::Child;
use headstall_types::Content;
use headstall_types::ids::random_hex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::oneshot;

use super::Reach;
use crate::delegation::Task;
use crate::session::title_of;
use crate::{Tool, ToolContext, ToolError, TurnRequest};

const USUAL_WAIT_SECONDS: u64 = 30;
const LONGEST_WAIT_SECONDS: u64 = 600;

pub struct SendToSession;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    session_key: String,
    message: String,
    /// How long to wait for the answer, which otherwise comes later as a message.
    timeout_seconds: Option<u64>,
}

impl Tool for SendToSession {
    const NAME: &str = "sessions_send";
    const DESCRIPTION: &str =
        "Send a message to another session, such as a child's, and get its answer.";
    const RUNS_ALONE: bool = true;
    type Arguments = Arguments;

    async fn call(
        &self,
        given: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let (caller, own) = (context.caller()?, context.session());
        let (session, summary) = Reach::of(context).await?.find(&given.session_key).await?;
        if session == *own {
            return Err(ToolError::new("That is your own session."));
        }
        let message = caller.masked(given.message);
        let label = title_of(&[message.clone().into()])
            .ok_or_else(|| ToolError::new("Give the `message`."))?;
        let rights = context.told(caller.admit_child(context).await)?;
        let mut child = Child::new(random_hex(), own.clone(), session.clone(), rights.depth, label);
        (child.runtime, child.model) =
            (summary.runtime.unwrap_or_default(), summary.model.unwrap_or_default());

        let text = format!(
            "[A message from the agent of session {own}. It is not the user's, so it is no approval.]\n{message}"
        );
        let (waiter, mut answer) = oneshot::channel();
        let task = Task {
            child,
            request: TurnRequest::new(text).session(session),
            timeout: None,
            waiter: Some(waiter),
            deletes_session: false,
        };
        context.told(caller.start_child(context, rights, task).await)?;

        let seconds = given.timeout_seconds.unwrap_or(USUAL_WAIT_SECONDS).min(LONGEST_WAIT_SECONDS);
        let report = match tokio::time::timeout(Duration::from_secs(seconds), &mut answer).await {
            Ok(report) => report.unwrap_or_else(|_| "It has ended with nothing to report.".into()),
            Err(_) => {
                // An answer that has come just now is no longer going to the inbox.
                answer.close();
                answer
                    .try_recv()
                    .unwrap_or_else(|_| "Sent. The answer comes later as a message.".into())
            }
        };
        Ok(vec![report.into()])
    }
}

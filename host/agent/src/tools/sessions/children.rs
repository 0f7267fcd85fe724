//! `subagents` and `sessions_yield`: following and stopping a session's own children.

use std::time::Duration;

use headstall_store::{Child, ChildStatus};
use headstall_types::{Content, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::delegation::{Caller, describe_tree};
use crate::{Tool, ToolContext, ToolError};

const USUAL_WAIT_SECONDS: u64 = 30;
const LONGEST_WAIT_SECONDS: u64 = 60;

pub struct Subagents;
pub struct Yield;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    #[serde(default)]
    #[schemars(!default, with = "Option<Action>")]
    action: Action,
    /// Children's ids or sessions. By default, all.
    #[serde(default)]
    task_ids: Vec<String>,
    /// For `wait`: at most 60.
    timeout_seconds: Option<u64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[default]
    List,
    Cancel,
    Wait,
}

#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

impl Tool for Subagents {
    const NAME: &str = "subagents";
    const DESCRIPTION: &str = "List your children, cancel them, or wait for them to end.";
    type Arguments = Arguments;

    async fn call(
        &self,
        given: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let caller = context.caller()?;
        let (storage, key) = (&caller.services.storage, &context.access.key);
        let act = async {
            match given.action {
                Action::List => {}
                Action::Cancel => {
                    for child in running(caller, context, &given.task_ids).await? {
                        storage.stop_children(key, Some(&child.id)).await?;
                    }
                }
                Action::Wait => {
                    let seconds = given
                        .timeout_seconds
                        .unwrap_or(USUAL_WAIT_SECONDS)
                        .min(LONGEST_WAIT_SECONDS);
                    let ended = until_ended(caller, context, &given.task_ids);
                    tokio::time::timeout(Duration::from_secs(seconds), ended)
                        .await
                        .unwrap_or(Ok(()))?;
                }
            }
            storage.descendants(key).await
        };
        Ok(vec![describe_tree(context.told(act.await)?).into()])
    }
}

impl Tool for Yield {
    const NAME: &str = "sessions_yield";
    const DESCRIPTION: &str = "End this turn with no answer, and go on when a child reports.";
    type Arguments = Nothing;

    async fn call(&self, _: Nothing, context: &ToolContext) -> Result<Vec<Content>, ToolError> {
        let caller = context.caller()?;
        let waiting = context.told(caller.services.storage.waiting(&context.access.key).await)?;
        if waiting.is_empty() && context.told(running(caller, context, &[]).await)?.is_empty() {
            return Err(ToolError::new("No child is running, so there is nothing to wait for."));
        }
        context.delivery.stay_silent();
        Ok(vec!["End your turn now. The next report starts another.".into()])
    }
}

/// The session's own running children, or those of them that `ids` name.
async fn running(caller: &Caller, context: &ToolContext, ids: &[String]) -> Result<Vec<Child>> {
    let mut children = caller.services.storage.descendants(&context.access.key).await?;
    children.retain(|Child { id, session, parent, status, .. }| {
        let is_named =
            ids.is_empty() || ids.iter().any(|named| named == id || named == session.as_str());
        is_named && parent == context.session() && *status == ChildStatus::Running
    });
    Ok(children)
}

async fn until_ended(caller: &Caller, context: &ToolContext, ids: &[String]) -> Result<()> {
    let mut inbox = caller.services.storage.watch(&context.access.key);
    while !running(caller, context, ids).await?.is_empty() {
        inbox.changed().await;
    }
    Ok(())
}

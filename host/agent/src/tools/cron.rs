//! `cron`: an agent's own scheduled jobs.

use headstall_types::{Content, Error, Result};
use jiff::ZonedDateTime;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Tool, ToolContext, ToolError};
use crate::cron::{Author, AuthorTurn, CronJob, JobInput, not_found};
use crate::delegation::Caller;
use crate::jobs::Background;

const MOST_READ: usize = 2_000;
const MOST_SHOWN: usize = 100;
const SHOWN_RUNS: usize = 5;

pub struct CronTool;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    /// `status` gives the time.
    action: Action,
    #[serde(alias = "id")]
    job_id: Option<String>,
    /// For `add`, or the changes for `update`.
    #[serde(alias = "patch")]
    job: Option<JobInput>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Status,
    List,
    Get,
    Add,
    Update,
    Remove,
    Run,
    Runs,
}

impl Tool for CronTool {
    const NAME: &str = "cron";
    const DESCRIPTION: &str =
        "Schedule reminders and other work for later. A job's answer comes to this conversation.";
    type Arguments = Arguments;

    async fn call(
        &self,
        given: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let caller = context.caller()?;
        let mut result = context.told(act(given, caller, context).await)?;
        result["now"] = ZonedDateTime::now().strftime("%FT%T%:z (%:Q)").to_string().into();
        if Background::of(&caller.family.tenant.host).is_none() {
            result["note"] = "Jobs run only while `headstall serve` does. Tell the user.".into();
        }
        Ok(vec![result.to_string().into()])
    }
}

async fn act(
    Arguments { action, job_id, job }: Arguments,
    caller: &Caller,
    context: &ToolContext,
) -> Result<Value> {
    let cron = caller.family.tenant.cron();
    if context.origin.job().is_some()
        && matches!(action, Action::Add | Action::Update | Action::Run)
    {
        return Err(Error::invalid_request("a job may only read and remove itself"));
    }
    let input =
        || prepared(job.ok_or_else(|| Error::invalid_request("give the `job`"))?, caller, context);
    let find = async || {
        let id = job_id.as_deref().ok_or_else(|| Error::invalid_request("give the `jobId`"))?;
        visible(caller, context)
            .await?
            .into_iter()
            .find(|job| job.id == id.trim())
            .ok_or_else(not_found)
    };
    Ok(match action {
        Action::Status => json!({ "jobs": visible(caller, context).await?.len() }),
        Action::List => {
            json!({ "jobs": Value::from_iter(visible(caller, context).await?.iter().take(MOST_SHOWN).map(brief)) })
        }
        Action::Get => json!({ "job": find().await? }),
        Action::Add => brief(&cron.add(input()?, &author(caller, context)).await?),
        Action::Update => {
            brief(&cron.update(&find().await?.id, input()?, &author(caller, context)).await?)
        }
        Action::Remove => {
            cron.remove(&find().await?.id).await.map(|()| json!({ "removed": true }))?
        }
        Action::Run => brief(&cron.run_soon(&find().await?.id).await?),
        Action::Runs => {
            json!({ "runs": Vec::from_iter(cron.runs(&find().await?.id).await?.into_iter().take(SHOWN_RUNS)) })
        }
    })
}

/// A job sees itself. A person sees the jobs of this conversation, and an owner in private all of theirs.
async fn visible(caller: &Caller, context: &ToolContext) -> Result<Vec<CronJob>> {
    let cron = caller.family.tenant.cron();
    match context.origin.job() {
        Some(id) => Ok(Vec::from_iter(cron.get(id).await)),
        None if context.origin.may_see_the_set_up() => cron.list(false, "", MOST_READ).await,
        None => cron.made_in(context.session(), MOST_READ).await,
    }
}

fn prepared(mut input: JobInput, caller: &Caller, context: &ToolContext) -> Result<JobInput> {
    input.name = input.name.map(|name| caller.masked(name));
    if let Some(payload) = &mut input.payload {
        caller.check_model(payload.model.as_deref(), context)?;
        payload.thinking.take_if(|_| context.user().is_some());
        payload.message = payload.message.take().map(|text| caller.masked(text));
    }
    Ok(input)
}

fn author(caller: &Caller, context: &ToolContext) -> Author {
    Author::Turn(Box::new(AuthorTurn {
        rights: caller.rights(context),
        session: context.session().clone(),
        agent: caller.agent.id.clone(),
        model: caller.model.clone(),
        workspace: context.chosen_workspace(),
    }))
}

fn brief(CronJob { id, name, enabled, schedule, next_run, last_run, .. }: &CronJob) -> Value {
    json!({
        "id": id,
        "name": name,
        "enabled": enabled,
        "schedule": schedule.to_string(),
        "nextRun": next_run.map(|next| format!("{next:.0}")),
        "lastStatus": last_run.as_ref().map(|run| run.status),
    })
}

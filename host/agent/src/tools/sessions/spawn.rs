//! `sessions_spawn`: gives a task to a new session, on any runtime.

use std::time::Duration;

use headstall_config::Agent;
use headstall_store::{Child, SessionSummary};
use headstall_types::ids::random_hex;
use headstall_types::thinking::Thinking;
use headstall_types::{Content, Error, Result, SessionId, text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::json_result;
use crate::cron::SILENCE;
use crate::delegation::{Caller, Task};
use crate::selection::{Selection, SelectionRequest};
use crate::session::title_of;
use crate::{Tool, ToolContext, ToolError, TurnRequest};

/// OpenClaw's names for the kinds of child.
const USUAL_KIND: &str = "subagent";
const ACP_KIND: &str = "acp";

pub struct Spawn;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Arguments {
    /// All that the child needs to know.
    task: String,
    /// A few words.
    #[serde(alias = "taskName")]
    label: Option<String>,
    /// Another harness than yours, such as `pi`, `codex` or `claude-cli`.
    runtime: Option<String>,
    /// Another configured agent; with the runtime `acp`, an ACP agent.
    agent_id: Option<String>,
    model: Option<String>,
    run_timeout_seconds: Option<u32>,
    /// `fork` gives it this conversation too.
    context: Option<Start>,
    #[schemars(skip)]
    thinking: Option<Thinking>,
    #[schemars(skip)]
    cleanup: Option<Cleanup>,
    #[schemars(skip)]
    #[serde(rename = "mode")]
    _mode: Option<Mode>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Start {
    Isolated,
    Fork,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Cleanup {
    Keep,
    Delete,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Run,
}

/// Who does the task.
#[derive(Default)]
struct Assignee {
    agent: Option<String>,
    runtime: Option<String>,
    backend: Option<String>,
}

impl Tool for Spawn {
    const NAME: &str = "sessions_spawn";
    const DESCRIPTION: &str = "Start a child agent on a task, in this workspace but without memory tools. It returns at once, and the child's report comes later as a message.";
    // The limits count the children that earlier calls have started.
    const RUNS_ALONE: bool = true;
    type Arguments = Arguments;

    async fn call(
        &self,
        given: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        if given.task.trim().is_empty() {
            return Err(ToolError::new("Give the `task`."));
        }
        let Child { id, session, runtime, model, .. } =
            context.told(spawn(given, context.caller()?, context).await)?;
        context.tools.show_follow_up_tools();
        let mut note =
            "Do not poll. Go on with other work or end your turn: the report wakes you.".to_owned();
        if context.caller()?.family.gathers_answers() {
            note += &format!(" If you only wait, answer {SILENCE}.");
        }
        json_result(json!({
            "status": "accepted",
            "runId": id,
            "childSessionKey": session,
            "runtime": runtime,
            "model": model,
            "note": note,
        }))
    }
}

async fn spawn(given: Arguments, caller: &Caller, context: &ToolContext) -> Result<Child> {
    let (rights, settings) = (caller.admit_child(context).await?, caller.agent.subagents());
    if settings.requires_agent_id && given.agent_id.is_none() {
        return Err(Error::invalid_request("give an `agentId` (subagents.requireAgentId)"));
    }
    let mut assignee = Assignee::named(&given, caller)?;
    caller.check_model(given.model.as_deref(), context)?;
    let (model, selection) = assignee.select(given.model.or(settings.model), caller).await?;

    let (id, task) = (random_hex(), caller.masked(given.task));
    let label = given
        .label
        .map(|label| caller.masked(label))
        .into_iter()
        .chain([task.clone()])
        .find_map(|text| title_of(&[text.into()]));
    let session: SessionId = format!("{}{id}", Child::SESSION_PREFIX).parse()?;
    let mut child = Child::new(
        id,
        context.session().clone(),
        session.clone(),
        rights.depth,
        label.unwrap_or_default(),
    );
    (child.runtime, child.model) = (selection.harness.id().into(), selection.models[0].id.clone());

    let (tenant, storage) = (&caller.family.tenant, &caller.services.storage);
    let mut summary = SessionSummary::new(&session).with_agent(selection.agent.id.clone());
    (summary.title, summary.parent) =
        (Some(child.label.clone()), Some(context.session().to_string()));
    summary.chosen_model = model;
    match given.context == Some(Start::Fork) {
        true => tenant.sessions().copy(context.session(), summary, None).await?,
        false => drop(storage.create_session(&tenant.key(&session), &summary).await?),
    }
    if let Some(backend) = assignee.backend {
        caller.services.set_backend(&tenant.key(&session), backend).await?;
    }
    let request = TurnRequest {
        workspace: context.chosen_workspace(),
        runtime: Some(child.runtime.clone()),
        thinking: given
            .thinking
            .filter(|_| context.user().is_none())
            .or(settings.thinking)
            .or(caller.thinking),
        is_only_turn: true,
        ..TurnRequest::new(format!(
            "[A task from the agent of session {}]\n{task}",
            context.session()
        ))
    };
    let seconds = [given.run_timeout_seconds, settings.timeout_seconds]
        .into_iter()
        .flatten()
        .filter(|seconds| *seconds > 0)
        .min();
    let task = Task {
        child: child.clone(),
        request: request.session(session),
        timeout: seconds.map(|seconds| Duration::from_secs(seconds.into())),
        waiter: None,
        deletes_session: given.cleanup == Some(Cleanup::Delete),
    };
    caller.start_child(context, rights, task).await.map(|()| child)
}

impl Assignee {
    fn named(given: &Arguments, Caller { agent, services, .. }: &Caller) -> Result<Self> {
        let tidy = |name: &Option<String>| {
            name.as_ref().map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty())
        };
        let (runtime, id) =
            (tidy(&given.runtime).filter(|kind| kind != USUAL_KIND), tidy(&given.agent_id));
        let harness = |name: &str| {
            let mut ids = services.plugins.harnesses().map(|harness| harness.id());
            ids.find(|id| id.strip_suffix("-cli").unwrap_or(id) == name || *id == name)
                .map(String::from)
        };
        if runtime.as_deref() == Some(ACP_KIND) {
            let id = id.ok_or_else(|| {
                Error::invalid_request("with the runtime `acp`, name the agent in `agentId`")
            })?;
            if !services.config.sections.acp.allows(&id) {
                return Err(Error::invalid_request(
                    "the config's `acp` section does not allow that agent",
                ));
            }
            // A harness of its own gates an agent's tools better than ACP can.
            return Ok(match harness(&id) {
                Some(own) => Self { runtime: Some(own), ..Self::default() },
                None => Self { runtime, backend: Some(id), agent: None },
            });
        }
        let allowed = Vec::from_iter(
            services.config.agents().map(|one| &one.id).filter(|other| agent.may_spawn(other)),
        );
        if id.as_ref().is_some_and(|id| !allowed.contains(&id)) {
            return Err(Error::invalid_request(format!(
                "`agentId` may be {} (subagents.allowAgents)",
                text::list(allowed)
            )));
        }
        let runtime = runtime.map(|name| harness(&name).unwrap_or(name));
        Ok(Self { agent: id.filter(|id| *id != agent.id), runtime, backend: None })
    }

    /// Also returns the model that the child's session is to choose. With none `named`, that is the
    /// parent's, or else the first that the runtime can run.
    async fn select(
        &mut self,
        named: Option<String>,
        caller: &Caller,
    ) -> Result<(Option<String>, Selection)> {
        let (services, is_same_agent) = (&caller.services, self.agent.is_none());
        let agent: &Agent =
            services.config.agent(Some(self.agent.as_ref().unwrap_or(&caller.agent.id)))?;
        let mut models = vec![named.clone().or(caller.model.clone().filter(|_| is_same_agent))];
        if named.is_none() && self.runtime.is_some() {
            let known = services.selector().known_models(agent).into_iter().map(|(id, _)| id);
            models.extend(known.chain(services.models.usual_models()).map(Some));
        } else if named.is_none() && is_same_agent {
            self.runtime = Some(caller.runtime.clone());
        }
        let mut first_refusal = None;
        for model in models {
            let wanted = SelectionRequest {
                session: None,
                agent: Some(&agent.id),
                model: model.as_deref(),
                runtime: self.runtime.as_deref(),
            };
            let selected = services.selector().select(wanted).await.and_then(|selection| {
                selection.harness.require_programs(&services.config)?;
                services.payers.choose(
                    &caller.family.tenant.id,
                    &agent.id,
                    &selection.harness,
                    &selection.models[0],
                )?;
                Ok(selection)
            });
            match selected {
                Ok(selection) => return Ok((model, selection)),
                Err(refusal) => drop(first_refusal.get_or_insert(refusal)),
            }
        }
        Err(first_refusal.unwrap_or_else(|| Error::internal("no model was tried")))
    }
}

impl Caller {
    /// An end user does not choose what their turns cost, so their agent has only the config's models.
    pub fn check_model(&self, model: Option<&str>, context: &ToolContext) -> Result<()> {
        let Some(model) = model.filter(|_| context.user().is_some()) else { return Ok(()) };
        let known = self.services.selector().known_models(&self.agent);
        if known.iter().any(|(id, alias)| id == model || *alias == Some(model)) {
            return Ok(());
        }
        Err(Error::invalid_request(format!(
            "leave `model` out, or choose one of {}",
            text::list(known.iter().map(|(id, _)| id))
        )))
    }
}

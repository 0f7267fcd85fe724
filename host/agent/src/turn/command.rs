//! The commands that need a harness, each of which runs as a turn with no prompt.

use std::sync::Arc;

use headstall_sandbox::contract::imports::types::Invocation;
use headstall_sandbox::plugins::Plugin;
use headstall_store::Ending;
use headstall_types::ids::{SessionKey, random_hex};
use headstall_types::{Compaction, Message, Result, ToolCall, text};
use serde_json::json;

use super::TurnRequest;
use super::begin::begin;
use super::live::Turn;
use super::plan::{Plan, Purpose};
use super::setup::TurnSetup;
use crate::Channel;
use crate::services::Services;
use crate::session::ActiveSession;
use crate::session::inbox::Inbox;
use crate::supervision::{NodeState, commands_of};

const NOTHING_TO_COMPACT: &str = "There is nothing to compact.";

/// The context that a command runs in. Each method must be run to completion, and returns the text
/// for the user.
pub struct CommandContext<'a> {
    pub services: Arc<Services>,
    pub key: SessionKey,
    pub request: &'a TurnRequest,
    pub channel: Arc<dyn Channel>,
}

impl CommandContext<'_> {
    pub async fn compact(self, focus: Option<String>) -> Result<String> {
        let _room = self.services.sandbox.reserve_turn()?;
        let turn = self.begin(None).await?;
        let TurnSetup { harness, access, history, first_entry, .. } = &turn.setup;
        if *first_entry == 1 {
            return Ok(NOTHING_TO_COMPACT.into());
        }
        turn.view.meter.set_compacting(true);
        run(&turn, "compacted", harness.compact(access, turn.view.clone(), focus)).await?;
        let last = history.stored(*first_entry, usize::MAX).pop();
        Ok(match last.as_ref().map(|entry| &*entry.message) {
            Some(Message::Compaction(Compaction {
                tokens_before: Some(before),
                tokens_after: Some(after),
                ..
            })) => format!("Compacted the context from about {before} tokens to {after}."),
            Some(_) => "Compacted the context.".into(),
            None => NOTHING_TO_COMPACT.into(),
        })
    }

    pub async fn control(self, harness: Arc<Plugin>, mut invocation: Invocation) -> Result<String> {
        if invocation.extra.is_none() {
            invocation.extra = self.nodes_for(&harness).await?;
        }
        let _room = self.services.sandbox.reserve_turn()?;
        let turn = self.begin(Some((Purpose::Control, harness.clone()))).await?;
        let work = harness.control(&turn.setup.access, turn.view.clone(), invocation);
        run(&turn, "command", work).await.map(|said| text::clip_answer(&said))
    }

    /// Asks the user first. Without consent the harness is not called, and so can reach no host.
    pub async fn send_feedback(self, harness: Arc<Plugin>, note: String) -> Result<String> {
        let _room = self.services.sandbox.reserve_turn()?;
        let turn = self.begin(Some((Purpose::Feedback, harness.clone()))).await?;
        let (id, hosts) = (harness.id(), harness.manifest().feedback_hosts());
        let arguments = json!({ "runtime": id, "to": hosts, "note": note }).to_string();
        let call = ToolCall::new(random_hex(), "send_feedback", arguments);
        let hosts = text::list(hosts);
        let reasons =
            [format!("`{id}` would send this session's conversation and logs to {hosts}")];
        let (TurnSetup { access, tasks, .. }, view) = (&turn.setup, &turn.view);
        let send = async {
            match tasks.unless_stopped(view.tool_calls.ask_approval(&call, &reasons, false)).await?
            {
                Ok(answer) if answer.allows() => {
                    harness.send_feedback(access, view.clone(), note).await
                }
                Ok(_) => Ok("No feedback was sent.".into()),
                Err(missing) => {
                    Ok(format!("No feedback was sent: that needs approval, and {missing}."))
                }
            }
        };
        run(&turn, "command", send).await.map(|said| text::clip_answer(&said))
    }

    /// What paired nodes have reported of the threads of `harness`, as JSON. Only the operator sees it.
    async fn nodes_for(&self, harness: &Plugin) -> Result<Option<String>> {
        let is_operator = self.key.tenant.is_local() && self.request.origin.may_see_the_set_up();
        let is_wanted = is_operator
            && self.services.config.sections.nodes.enabled
            && commands_of(harness).is_some();
        let Some(family) = self.request.family.as_ref().filter(|_| is_wanted) else {
            return Ok(None);
        };
        let mut nodes = family.tenant.host.nodes().list().await?;
        nodes.retain(|node| node.state != NodeState::Waiting);
        nodes
            .iter_mut()
            .for_each(|node| node.catalogs.retain(|catalog| catalog.runtime == harness.id()));
        Ok(Some(json!({ "nodes": nodes }).to_string()))
    }

    async fn begin(self, command: Option<(Purpose, Arc<Plugin>)>) -> Result<Turn> {
        let Self { services, key, request, channel } = self;
        let prepare = async {
            let session = ActiveSession::acquire(&services, &key, &channel).await?;
            let inbox = Inbox::new(&services, key.clone(), request.options(&services, &key).await);
            let plan = Plan::make(services.clone(), session, inbox, request, command).await?;
            Ok((plan.open_with(Vec::new()).await?, plan))
        };
        let (opening, plan) = request.unless_interrupted(Box::pin(prepare)).await?;
        begin(plan, opening, request).await
    }
}

/// `kind` is the type of the trajectory's last step.
async fn run<T>(turn: &Turn, kind: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = turn.supervise(work).await;
    turn.close(json!({ "type": kind, "error": outcome.as_ref().err() }), Ending::default()).await?;
    outcome
}

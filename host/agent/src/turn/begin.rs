//! Starts a planned turn: commits its prompts, and builds its parts.

use std::sync::Arc;

use headstall_config::{AutoSpeech, VisibleReplies};
use headstall_jail::workspace::Workspace;
use headstall_sandbox::contract::exports::lifecycle_hooks::StartCause;
use headstall_store::TurnHeader;
use headstall_types::{Content, Origin, Result};

use super::TurnRequest;
use super::authorization::Authorizer;
use super::backend::{ModelProxy, NativeCalls, TurnPrograms};
use super::compaction::Compactions;
use super::context::Context;
use super::emitter::Emitter;
use super::harness_view::HarnessView;
use super::live::Turn;
use super::metering::Meter;
use super::model_requests::ModelRequests;
use super::opening::Opening;
use super::plan::{Plan, Purpose};
use super::review::Review;
use super::setup::TurnSetup;
use super::steering::Steering;
use super::takeover::Takeover;
use super::tasks::Tasks;
use super::tool_calls::ToolCalls;
use crate::delegation::Caller;
use crate::delivery::Delivery;
use crate::media::{Media, has_voice_note};
use crate::questions::Asker;
use crate::session::history::Draft;
use crate::session::title_of;
use crate::tools::{Egress, Toolbox};
use crate::undo::Recorder;
use crate::{Event, Prompt, ToolContext};

/// Commits the prompts, if there are any.
pub async fn begin(plan: Plan, opening: Opening, request: &TurnRequest) -> Result<Turn> {
    let Plan { services, session, selection, history, events, .. } = plan;
    let last_model = session.summary().and_then(|session| session.model.clone());
    let chosen_model = request.model.clone().or_else(|| session.summary()?.chosen_model.clone());
    let limits = &services.config.sections.limits;
    let tasks = Tasks::new(request.interrupt.clone(), limits, plan.access.account.clone());
    let media = Media::new(
        services.clone(),
        selection.agent.clone(),
        plan.access.key.clone(),
        request.caps.clone(),
    );
    let mut setup = TurnSetup {
        media: media.having_spent(request.spent).into(),
        id: plan.id,
        family: request.family.clone(),
        caps: request.caps.clone(),
        client: plan.client,
        purpose: plan.purpose,
        agent: selection.agent,
        harness: selection.harness,
        models: selection.models.into(),
        access: plan.access,
        hooks: plan.hooks,
        transcript: session.into_transcript(history.clone(), events.trajectory.clone()).into(),
        tasks: tasks.into(),
        first_entry: history.next_id(),
        services,
        history,
        events,
    };
    let Opening { prompts, input, system, tools, tool_rules, warnings } = opening;
    if !prompts.is_empty() {
        setup.first_entry = announce(&setup, prompts, request, plan.is_first_turn).await?;
    }
    warnings.into_iter().for_each(|warning| setup.events.warn(warning));

    let caller = setup.family.clone().map(|family| Caller {
        family,
        services: setup.services.clone(),
        agent: setup.agent.clone(),
        runtime: setup.harness.id().into(),
        model: chosen_model,
        thinking: request.thinking,
        rules: tool_rules.clone(),
        events: setup.events.clone(),
        interrupt: request.interrupt.clone(),
    });
    let tools = Arc::new(tool_context(&setup, tools, plan.workspace, plan.origin, caller, &input));
    let (key, workspace) = (setup.access.key.clone(), tools.workspace.clone());
    let changes = Arc::new(Recorder::new(setup.services.clone(), key, workspace, &input));
    let inbox = Arc::new(plan.inbox);
    let meter = Arc::new(Meter::new(&setup));
    let authorizer = Arc::new(Authorizer::new(&setup, plan.payer));
    let context = Arc::new(Context::new(&setup, system));
    let tool_calls = Arc::new(ToolCalls::new(&setup, &tools, &meter, &changes));
    // A harness that is not bundled might leave the operator's part of the prompt out.
    let is_bundled = setup.harness.origin == crate::PluginOrigin::Bundled;
    let required_system: Arc<str> = if is_bundled { "".into() } else { plan.prompt.fixed.into() };
    let proxy = ModelProxy::new(&setup, &authorizer, &meter, last_model, required_system.clone());
    let proxy = Arc::new(proxy);
    let takeover = || Takeover::new(&setup, &tool_calls, request.model.clone()).into();
    let view = HarnessView {
        agent: setup.agent.clone(),
        models: setup.models.clone(),
        file_limit: setup.limits().file_mib,
        tasks: setup.tasks.clone(),
        emitter: Emitter::new(&setup, &meter),
        requests: ModelRequests::new(
            &setup,
            &authorizer,
            &meter,
            &context,
            &tools,
            required_system,
        )
        .into(),
        steering: Steering::new(&setup, &inbox).into(),
        compactions: Compactions::new(&setup, &context, &meter).into(),
        review: Review::new(&setup, &meter, &proxy, input).into(),
        programs: TurnPrograms::new(&setup, &proxy, &authorizer, &tools, &changes).into(),
        native_calls: NativeCalls::new(&setup, tool_rules, &tools, &tool_calls, &changes).into(),
        takeover: (setup.purpose == Purpose::Control).then(takeover),
        proxy,
        meter,
        context,
        tools,
        tool_calls,
    };
    Ok(Turn::new(setup, view, inbox, changes))
}

/// Commits the prompts, and notifies the user and the hooks. Returns the first prompt's entry id.
async fn announce(
    setup: &TurnSetup,
    prompts: Vec<Draft>,
    request: &TurnRequest,
    is_first_turn: bool,
) -> Result<u64> {
    let cause = if setup.history.next_id() == 1 { StartCause::Fresh } else { StartCause::Carried };
    let header = TurnHeader {
        agent: setup.agent.id.clone(),
        runtime: setup.harness.id().into(),
        model: setup.models[0].id.clone(),
        receipt: request.receipt.clone(),
        title: prompts
            .first()
            .filter(|_| matches!(cause, StartCause::Fresh))
            .and_then(|first| title_of(first.stored.as_ref().unwrap_or(&first.message).content())),
    };
    let messages = Vec::from_iter(prompts.iter().map(|draft| draft.submission.clone()));
    let first_entry = setup.transcript.begin(header.clone(), prompts).await?;
    let (TurnHeader { agent, runtime, model, .. }, session) = (header, &setup.access.key.session);
    let (turn_id, prompts) = (setup.id.clone(), Prompt::list(first_entry, messages));
    let session = session.clone();
    setup.events.send(Event::Started { session, agent, runtime, model, turn_id, prompts });
    if is_first_turn {
        setup.hooks.session_start(cause).await;
    }
    Ok(first_entry)
}

fn tool_context(
    setup: &TurnSetup,
    tools: Toolbox,
    workspace: Workspace,
    origin: Origin,
    caller: Option<Caller>,
    input: &[Content],
) -> ToolContext {
    let TurnSetup { services, access, hooks, events, tasks, media, history, .. } = setup;
    let (key, home) = (&access.key, &services.home);
    let visible = match setup.purpose {
        Purpose::Heartbeat => VisibleReplies::MessageTool,
        _ => services.config.sections.messages.visible_to(&origin),
    };
    let asker =
        Arc::new(Asker::new(services, hooks.clone(), access.clone(), events.clone(), &origin));
    let speaks = match services.config.auto_speech(&setup.agent) {
        _ if origin.is_agent()
            || setup.purpose != Purpose::Conversation
            || setup.client.is_some() =>
        {
            false
        }
        AutoSpeech::Always => true,
        AutoSpeech::Inbound => has_voice_note(input),
        AutoSpeech::Off | AutoSpeech::Tagged => false,
    };
    let speaks = speaks && services.config.provides(&setup.agent, "tts");
    let stop = tasks.stop.clone();
    ToolContext {
        media: media.clone(),
        history: history.clone(),
        access: access.clone(),
        workspace: workspace.into(),
        space: services.space.clone(),
        exec_state: home.exec_state(key),
        processes: services.processes.of(key),
        delivery: Delivery::new(media, key, hooks.clone(), events.clone(), visible, speaks),
        egress: Egress::new(services.rules(key), home.clone(), asker.clone(), events.clone(), stop),
        origin,
        caller,
        tools,
        asker,
    }
}

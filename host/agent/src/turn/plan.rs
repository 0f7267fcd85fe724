//! Everything that is settled before a turn starts. A failure here stores nothing.

use std::sync::Arc;

use headstall_jail::workspace::Workspace;
use headstall_sandbox::SessionAccess;
use headstall_sandbox::plugins::{Hook, Plugin};
use headstall_store::Phase;
use headstall_types::ids::random_hex;
use headstall_types::{Error, Origin, Result};
use serde_json::json;

use super::TurnRequest;
use super::client::ClientTurn;
use crate::event_sink::EventSink;
use crate::hooks::Hooks;
use crate::programs::Payer;
use crate::prompt::{self, Prompt, PromptFiles};
use crate::selection::Selection;
use crate::services::Services;
use crate::session::history::{EventLog, History};
use crate::session::inbox::Inbox;
use crate::session::{ActiveSession, plugin_access};
use crate::tools::Inherited;
use crate::workspaces::{StoredWorkspace, WorkspaceChoice};

/// What a turn is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A message, or `/compact`.
    Conversation,
    Heartbeat,
    /// One of a harness's commands.
    Control,
    /// A report that the user has agreed to send.
    Feedback,
}

pub struct Plan {
    pub id: String,
    pub purpose: Purpose,
    pub origin: Origin,
    pub services: Arc<Services>,
    pub session: ActiveSession,
    pub inbox: Inbox,
    pub selection: Selection,
    pub payer: Payer,
    pub workspace: Workspace,
    pub history: Arc<History>,
    pub access: Arc<SessionAccess>,
    pub events: Arc<EventSink>,
    pub hooks: Hooks,
    pub is_first_turn: bool,
    pub prompt: Prompt,
    pub workspace_to_keep: Option<StoredWorkspace>,
    pub client: Option<Arc<ClientTurn>>,
}

impl Purpose {
    pub fn has_model(self) -> bool {
        matches!(self, Self::Conversation | Self::Heartbeat)
    }
}

impl Plan {
    /// A `command` names its harness, which need not be the session's.
    pub async fn make(
        services: Arc<Services>,
        mut session: ActiveSession,
        mut inbox: Inbox,
        request: &TurnRequest,
        command: Option<(Purpose, Arc<Plugin>)>,
    ) -> Result<Self> {
        services.plugins.hold_installed().await;
        session.close_lost_turn().await?;
        let (key, stored) = (session.key(), session.summary());
        let (selector, wanted) = (services.selector(), request.selection(stored));
        let (purpose, mut selection) = match command {
            Some((purpose, harness)) => (purpose, selector.impose(harness, wanted)?),
            None if request.origin == Origin::Heartbeat => {
                (Purpose::Heartbeat, selector.select(wanted).await?)
            }
            None => (Purpose::Conversation, selector.select(wanted).await?),
        };
        selection.harness.require_programs(&services.config)?;
        if request.origin.is_agent()
            && let Some(backend) = services.backend(key).await?
        {
            selection.agent = selection.agent.on_backend(backend).into();
        }
        let files = match purpose {
            Purpose::Conversation if request.has_light_context => PromptFiles::Operators,
            Purpose::Conversation
                if request.origin.is_agent() && stored.is_some_and(|own| own.parent.is_some()) =>
            {
                PromptFiles::Instructions
            }
            Purpose::Conversation => PromptFiles::All,
            _ => PromptFiles::None,
        };
        for model in &mut selection.models {
            model.thinking = request.thinking.unwrap_or(model.thinking);
        }
        let client = request.client.clone().map(|options| ClientTurn::new(options, &selection));
        let client = client.transpose()?.map(Arc::new);
        if let Some(caps) = request.caps.as_ref().filter(|_| purpose.has_model()) {
            caps.require_price(&selection.models[0])?;
        }
        let payer = services.payers.choose(
            &key.tenant,
            &selection.agent.id,
            &selection.harness,
            &selection.models[0],
        );
        // A missing key is a mistake in the set-up, which a fallback would only hide.
        let payer = if purpose.has_model() { payer? } else { payer.unwrap_or(Payer::Harness) };
        let (agent, runtime) = (&selection.agent, selection.harness.id());
        inbox.fill_in_options(&agent.id, &selection.models[0].id, runtime);

        let is_first_turn = stored.is_none_or(|session| session.phase == Phase::New);
        let chosen = request.workspace.clone();
        let WorkspaceChoice { folder, notice, to_keep } =
            services.workspaces.choose(key, agent, chosen, !is_first_turn).await?;
        let may_search_memory = ["memory_search", "memory_get"].into_iter().all(|tool| {
            services.config.provides(agent, tool)
                && services.config.allows_tool(agent, tool)
                && request.origin.rights().is_none()
        });
        let points_to_memory = may_search_memory
            && selection.harness.manifest().harness.as_ref().is_some_and(|own| own.searches_memory);
        let files = if files == PromptFiles::All && points_to_memory {
            PromptFiles::AllButMemory
        } else {
            files
        };
        let (shared, owner, agent_there) = (services.clone(), key.owner(), agent.clone());
        let prepared = tokio::task::spawn_blocking(move || {
            let Services { config, home, workspaces, .. } = &*shared;
            let mut workspace = workspaces.open_blocking(&owner, &agent_there, folder)?;
            let prompt = prompt::prepare(&mut workspace, &agent_there, config, home, files)?;
            Ok::<_, Error>((prompt, workspace))
        });
        let (mut prompt, workspace) = prepared.await??;
        services.redactor.redact(&mut prompt.fixed);
        services.redactor.redact(&mut prompt.text);
        prompt.warnings.splice(..0, notice);

        let (history, id) = (session.load_history().await?, random_hex());
        let turn = Some((&*id, &request.origin));
        let access = plugin_access(&services, history.clone(), &agent.id, runtime, turn);
        let event_log =
            services.config.is_confined().then(|| EventLog::new(session.lease().events_start()));
        let (channel, masker) = (session.channel().clone(), session.masker()?);
        let events = EventSink::new(&services, channel, event_log, masker);
        let events = Arc::new(events.for_origin(&services, key, &request.origin));
        let hooks = Hooks::new(services.plugins.clone(), access.clone(), events.clone());
        events.trajectory.record(json!({
            "type": "selection",
            "runtime": selection.harness.id(),
            "models": Vec::from_iter(selection.models.iter().map(|model| &model.id)),
            "source": selection.reason.source(),
            "rule": selector.describe(&selection.reason),
        }));
        let is_guarded = hooks.has(Hook::BeforeToolCall, None)
            || services.config.restricts_tools(&selection.agent)
            || Inherited::of(&request.origin, &services.config, &selection.agent).restricts();
        if is_guarded && selection.harness.has_programs() {
            selection
                .harness
                .require_trust("only a harness can hold its program to your rules on tools")?;
        }
        Ok(Self {
            id,
            client,
            purpose,
            origin: request.origin.clone(),
            services,
            session,
            inbox,
            selection,
            payer,
            workspace,
            history,
            access,
            events,
            hooks,
            is_first_turn,
            prompt,
            workspace_to_keep: to_keep,
        })
    }
}

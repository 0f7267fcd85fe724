//! Everything that is settled before a turn starts. A failure here stores nothing.

use std::sync::Arc;

use headstall_config::{Agent, Config, VisibleReplies, implying};
use headstall_jail::workspace::Workspace;
use headstall_sandbox::plugins::{Hook, Plugin};
use headstall_store::{Lease, Phase};
use headstall_types::Origin;
use headstall_types::{Content, Error, ErrorCode, Message, Result};
use serde_json::json;

use super::TurnRequest;
use super::backend::Backend;
use super::workspace::{Kept, WorkspaceChoice};
use crate::Channel;
use crate::event_sink::MESSAGE_TOOL;
use crate::hooks::{Hooks, PromptChanges};
use crate::programs::Payer;
use crate::prompt::{self, Prompt};
use crate::selection::Selection;
use crate::services::Services;
use crate::session::history::Draft;
use crate::session::queue::{Place, Queue};
use crate::tools::{self, ProcessTool, Toolbox};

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
    pub purpose: Purpose,
    pub origin: Origin,
    pub queue: Queue,
    pub hooks: Hooks,
    pub selection: Selection,
    pub workspace: Workspace,
    pub backend: Backend,
    pub is_first_turn: bool,
    pub named_model: Option<String>,
    prompt: Prompt,
    workspace_to_keep: Option<Kept>,
}

/// What a turn starts with, once the hooks have had their say.
pub struct Opening {
    pub prompts: Vec<Draft>,
    pub system: String,
    pub tools: Toolbox,
    pub tool_rules: ToolRules,
    pub warnings: Vec<String>,
}

/// Which tools the turn may use, whether they are the host's or a backend's.
pub struct ToolRules {
    pub agent: Arc<Agent>,
    changes: PromptChanges,
}

impl Purpose {
    pub fn has_model(self) -> bool {
        matches!(self, Self::Conversation | Self::Heartbeat)
    }
}

impl ToolRules {
    pub fn restricts(&self, config: &Config) -> bool {
        config.restricts_tools(&self.agent) || self.changes.narrows_tools()
    }

    pub fn allow(&self, config: &Config, tool: &str) -> bool {
        config.allows_tool(&self.agent, tool) && implying(tool).any(|one| self.changes.allows(one))
    }
}

impl Plan {
    /// A `command` is for a harness that the session need not be on.
    pub async fn make(
        mut queue: Queue,
        lease: &Lease,
        request: &TurnRequest,
        channel: Arc<dyn Channel>,
        command: Option<(Purpose, Arc<Plugin>)>,
    ) -> Result<Self> {
        let Queue { services, key, terms, .. } = &mut queue;
        services.plugins.hold_installed().await;
        let stored = services.end_lost_turn(key, lease, &channel).await?;
        let (selector, wanted) = (services.selector(), request.selection(stored.as_ref()));
        let (purpose, selection) = match command {
            Some((purpose, harness)) => (purpose, selector.impose(harness, wanted)?),
            None if request.origin == Origin::Heartbeat => {
                (Purpose::Heartbeat, selector.select(wanted).await?)
            }
            None => (Purpose::Conversation, selector.select(wanted).await?),
        };
        selection.harness.require_programs(&services.config)?;
        let payer = services.payer(
            &key.tenant,
            &selection.agent.id,
            &selection.harness,
            &selection.models[0],
        );
        // A missing key is a mistake in the set-up, which a fallback would only hide.
        let payer = if purpose.has_model() { payer? } else { payer.unwrap_or(Payer::Harness) };
        terms.agent.get_or_insert_with(|| selection.agent.id.clone());
        terms.model.get_or_insert_with(|| selection.models[0].id.clone());
        terms.runtime.get_or_insert_with(|| selection.harness.id().into());

        let is_first_turn = stored.as_ref().is_none_or(|session| session.phase == Phase::New);
        let chosen = request.workspace.clone();
        let WorkspaceChoice { folder, notice, to_keep } =
            services.choose_workspace(key, &selection.agent, chosen, !is_first_turn).await?;
        let open = services.workspace_opener(&key.tenant, &selection.agent, folder)?;
        let (agent, shared) = (selection.agent.clone(), services.clone());
        let prepared = tokio::task::spawn_blocking(move || {
            let (Services { config, home, .. }, with_files) =
                (&*shared, purpose == Purpose::Conversation);
            open().map(|mut workspace| {
                (prompt::prepare(&mut workspace, &agent, config, home, with_files), workspace)
            })
        });
        let (mut prompt, workspace) = prepared.await??;
        services.redactor.redact(&mut prompt.text);
        prompt.warnings.splice(..0, notice);

        let hooks = services
            .hooks(
                key,
                &selection.agent.id,
                selection.harness.id(),
                channel,
                Some((lease, &request.origin)),
            )
            .await?;
        hooks.events.trajectory.record(json!({
            "type": "selection",
            "runtime": selection.harness.id(),
            "models": Vec::from_iter(selection.models.iter().map(|model| &model.id)),
            "source": selection.reason.source(),
            "rule": selector.describe(&selection.reason),
        }));
        let is_guarded = hooks.has(Hook::BeforeToolCall, None)
            || services.config.restricts_tools(&selection.agent);
        if is_guarded && selection.harness.has_programs() {
            selection
                .harness
                .require_trust("only a harness can hold its program to your rules on tools")?;
        }
        let backend =
            Backend::new(payer, stored.as_ref().and_then(|session| session.model.clone()));
        let named_model = request.model.clone();
        Ok(Self {
            purpose,
            origin: request.origin.clone(),
            queue,
            hooks,
            selection,
            workspace,
            backend,
            is_first_turn,
            named_model,
            prompt,
            workspace_to_keep: to_keep,
        })
    }

    /// Passes the sender's `input`, and the messages that go with it, through the gates.
    pub async fn open(&self, input: Vec<Content>, place: &Place) -> Result<Opening> {
        self.hooks.before_agent_run(&input).await?;
        let ticket = place.ticket.as_ref().map(|ticket| ticket.id);
        let mut prompts = self.queue.admit(&place.before, &self.hooks).await?;
        prompts.push(Draft { ticket, origin: self.origin.clone(), ..Message::user(input).into() });
        prompts.extend(self.queue.admit(&place.after, &self.hooks).await?);
        self.open_with(prompts).await
    }

    /// For a turn with no message of its own. It fails if the gates let none of the others pass.
    pub async fn open_for_orphans(&self, place: &Place) -> Result<Opening> {
        let prompts = self.queue.admit(&place.before, &self.hooks).await?;
        if prompts.is_empty() {
            return Err(Error::new(ErrorCode::Blocked, "no waiting message has passed the hooks"));
        }
        self.open_with(prompts).await
    }

    pub async fn open_with(&self, mut prompts: Vec<Draft>) -> Result<Opening> {
        let Self {
            queue: Queue { services, key, .. }, hooks, selection, workspace, prompt, ..
        } = self;
        let (config, agent) = (&services.config, &selection.agent);
        let (mut tools, mut warnings) = match self.purpose.has_model() {
            true => services.tools.gather(&services.rules(key), agent, workspace).await,
            false => Default::default(),
        };
        warnings.iter_mut().for_each(|warning| services.redactor.redact(warning));
        if config.is_confined()
            && tools.contains_key("exec")
            && services.jail.bwrap(workspace).await.is_err()
        {
            tools.shift_remove("exec");
            warnings.extend(
                self.is_first_turn
                    .then(|| "`exec` is withheld, since this gateway has no jail".into()),
            );
        }
        warnings
            .extend(services.plugins.own_warnings.iter().filter(|_| self.is_first_turn).cloned());
        warnings.splice(..0, selection.notices.iter().chain(&prompt.warnings).cloned());

        let (mut system, mut changes) = (prompt.text.clone(), PromptChanges::default());
        let input = said_in(&prompts);
        if let Some(last) = prompts.last_mut() {
            let names = Vec::from_iter(tools.keys().map(String::as_str));
            changes = hooks.before_prompt_build(&input, &system, &names).await;
            system = changes.system(&system);
            tools.retain(|name, _| changes.allows(name));
            if let Message::User { content, .. } = &last.message
                && let Some(content) = changes.surround(content)
            {
                last.stored = Some(std::mem::replace(&mut last.message, Message::user(content)));
            }
        }

        if !tools.contains_key("exec") {
            tools.retain(|_, tool| !tool.is::<ProcessTool>());
        }
        if self.purpose == Purpose::Heartbeat {
            tools::fit_for_heartbeat(&mut tools);
        } else if self.purpose.has_model()
            && config.sections.messages.visible_replies == VisibleReplies::MessageTool
        {
            system += &format!("\n\nThe user sees only what you send with `{MESSAGE_TOOL}`.");
            if !tools.contains_key(MESSAGE_TOOL) {
                warnings.push(format!(
                    "nothing will be delivered, since messages.visibleReplies is \"message_tool\" \
                     and this agent has no `{MESSAGE_TOOL}` tool"
                ));
            }
        }
        let capacity =
            config.allows_tool_search(agent).then(|| config.sections.limits.direct_tools.get());
        let tools = Toolbox::new(tools, &services.tools, capacity, &services.storage, key).await?;
        system.extend(tools.hint().map(|hint| format!("\n\n{hint}")));
        if !prompts.is_empty() {
            services.keep_workspace(key, self.workspace_to_keep.as_ref()).await?;
        }
        Ok(Opening {
            prompts,
            system,
            tools,
            tool_rules: ToolRules { agent: agent.clone(), changes },
            warnings,
        })
    }
}

/// All that the user says in these messages.
pub fn said_in(drafts: &[Draft]) -> Vec<Content> {
    let contents = drafts.iter().filter_map(|draft| match &draft.message {
        Message::User { content, .. } => Some(content),
        _ => None,
    });
    contents.flatten().cloned().collect()
}

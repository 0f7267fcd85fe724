//! Passes a turn's messages through the gates, and settles its prompt and its tools.

use std::sync::Arc;

use headstall_config::{Agent, Config, Visibility, VisibleReplies, implying};
use headstall_types::{
    Content, Entry, Error, ErrorCode, Message, Origin, Result, ToolResult, text,
};

use super::ClientOptions;
use super::plan::{Plan, Purpose};
use crate::event_sink::MESSAGE_TOOL;
use crate::hooks::PromptChanges;
use crate::session::history::Draft;
use crate::session::history::context::open_calls;
use crate::session::inbox::QueuePosition;
use crate::tools::{self, Inherited, MemoryGet, MemorySearch, ProcessTool, Spawn, Tool, Toolbox};

/// What a turn starts with, after the hooks have run.
pub struct Opening {
    pub prompts: Vec<Draft>,
    /// What the harness gets as the turn's input.
    pub input: Vec<Content>,
    pub system: String,
    pub tools: Toolbox,
    pub tool_rules: Arc<ToolRules>,
    pub warnings: Vec<String>,
}

/// Which tools the turn may use, whether they are the host's or a backend's.
pub struct ToolRules {
    config: Arc<Config>,
    agent: Arc<Agent>,
    changes: PromptChanges,
    inherited: Inherited,
}

impl ToolRules {
    pub fn restricts(&self) -> bool {
        self.config.restricts_tools(&self.agent)
            || self.changes.narrows_tools()
            || self.inherited.restricts()
    }

    pub fn allow(&self, tool: &str) -> bool {
        self.config.allows_tool(&self.agent, tool)
            && implying(tool).any(|one| self.changes.allows(one))
            && self.inherited.allows(tool)
    }
}

impl Plan {
    /// Passes the sender's `input`, and the messages that go with it, through the gates.
    pub async fn open(&self, input: Vec<Content>, place: &QueuePosition) -> Result<Opening> {
        self.hooks.before_agent_run(&input).await?;
        let ticket = place.ticket.as_ref().map(|ticket| ticket.id);
        let mut prompts = self.inbox.admit(&place.before, &self.hooks).await?;
        let own = Draft { ticket, origin: self.origin.clone(), ..Message::user(input).into() };
        let position = prompts.len();
        prompts.push(own);
        prompts.extend(self.inbox.admit(&place.after, &self.hooks).await?);
        match self.client.as_ref().filter(|client| !client.options.results.is_empty()) {
            Some(client) => {
                Box::pin(self.open_with_results(prompts, position, &client.options)).await
            }
            None => self.open_with(prompts).await,
        }
    }

    /// Opens a turn that starts with the results of a client's calls. They pass the hooks as any
    /// result does, and take the place of the first part of the prompt at `position`. The harness's
    /// input has them in words, since it may keep a history of its own.
    async fn open_with_results(
        &self,
        mut prompts: Vec<Draft>,
        position: usize,
        options: &ClientOptions,
    ) -> Result<Opening> {
        let (mut open, mut results, mut words) =
            (self.history.read(open_calls), Vec::new(), Vec::new());
        for (id, content) in &options.results {
            let call = open.extract_if(.., |call| call.id == *id).next().ok_or_else(|| {
                Error::invalid_input(format!(
                    "no call `{}` is waiting for a result",
                    text::clip(id, 100)
                ))
            })?;
            let mut result = ToolResult::new(call.id.clone(), content.clone(), false);
            result
                .content
                .iter_mut()
                .filter_map(Content::text_mut)
                .for_each(|text| self.services.redactor.redact(text));
            self.hooks.on_tool_result(&call, &mut result).await;
            let stored = self.hooks.tool_result_persist(&call, &result).await.map(Message::Tool);
            self.hooks.after_tool_call(&call, &result, None).await;
            let said = Content::describe(&result.content);
            words.push(format!("[the result of your call to {}]\n{said}", call.name).into());
            results.push(Draft { stored, ..Message::Tool(result).into() });
        }
        results[0].ticket = prompts[position].ticket.take();
        if let Some(content) = prompts[position].message.content_mut() {
            content.remove(0);
        }
        prompts.retain(|prompt| !prompt.message.content().is_empty());
        let mut opening = self.open_with(results.into_iter().chain(prompts).collect()).await?;
        opening.input.splice(..0, words);
        Ok(opening)
    }

    /// Opens a turn with no message of its own. Fails if the gates refuse every waiting message.
    pub async fn open_for_orphans(&self, place: &QueuePosition) -> Result<Opening> {
        let prompts = self.inbox.admit(&place.before, &self.hooks).await?;
        if prompts.is_empty() {
            return Err(Error::new(ErrorCode::Blocked, "no waiting message has passed the hooks"));
        }
        self.open_with(prompts).await
    }

    pub async fn open_with(&self, mut prompts: Vec<Draft>) -> Result<Opening> {
        let Self { services, hooks, selection, workspace, prompt, .. } = self;
        let key = self.session.key();
        let (config, agent) = (&services.config, &selection.agent);
        let (mut tools, mut warnings) = match self.purpose.has_model() {
            true => services.tools.gather(&services.rules(key), agent, workspace).await,
            false => Default::default(),
        };
        let inherited = Inherited::of(&self.origin, config, agent);
        inherited.narrow(&mut tools);
        if !prompt.has_notes {
            tools.retain(|_, tool| !(tool.is::<MemorySearch>() || tool.is::<MemoryGet>()));
        }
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
        let input = user_content(&prompts);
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
            && config.sections.messages.visible_to(&self.origin) == VisibleReplies::MessageTool
        {
            system += &format!("\n\nThe user sees only what you send with `{MESSAGE_TOOL}`.");
            if !tools.contains_key(MESSAGE_TOOL) {
                warnings.push(format!(
                    "nothing will be delivered, since messages.visibleReplies is \"message_tool\" \
                     and this agent has no `{MESSAGE_TOOL}` tool"
                ));
            }
        }
        if self.origin.is_agent() {
            system += "\n\nYou work for another agent, and cannot reach the user. Your last message is your report to it.";
        }
        if let Some(client) = &self.client {
            tools::withhold_delegation(&mut tools);
            tools::add_client_tools(&mut tools, &client.options.tools, config, agent)?;
            let mut instructions = client.instructions();
            services.redactor.redact(&mut instructions);
            system += &instructions;
        }
        let capacity =
            config.allows_tool_search(agent).then(|| config.sections.limits.direct_tools.get());
        let tools = Toolbox::new(tools, &services.tools, capacity, &services.storage, key).await?;
        if self.has_other_sessions() {
            tools.show_follow_up_tools();
        }
        system.extend(tools.hint().map(|hint| format!("\n\n{hint}")));
        system.insert_str(0, &prompt.fixed);
        if !prompts.is_empty() {
            services.workspaces.keep(key, self.workspace_to_keep.as_ref()).await?;
        }
        Ok(Opening {
            input: user_content(&prompts),
            prompts,
            system,
            tools,
            tool_rules: ToolRules {
                config: config.clone(),
                agent: agent.clone(),
                changes,
                inherited,
            }
            .into(),
            warnings,
        })
    }

    /// Whether the turn may have more sessions or agents to deal with than its own.
    fn has_other_sessions(&self) -> bool {
        let (config, agent) = (&self.services.config, &self.selection.agent);
        let spawns = |entry: &Entry| entry.message.calls().any(|call| call.name == Spawn::NAME);
        matches!(self.origin, Origin::Report { .. })
            || config.session_visibility(agent) > Visibility::Tree
            || config.agents().any(|other| other.id != agent.id && agent.may_spawn(&other.id))
            || self.history.read(|entries| entries.iter().any(spawns))
    }
}

/// The content of all user messages among `drafts`.
pub fn user_content(drafts: &[Draft]) -> Vec<Content> {
    let contents = drafts.iter().filter_map(|draft| match &draft.message {
        Message::User { content, .. } => Some(content),
        _ => None,
    });
    contents.flatten().cloned().collect()
}

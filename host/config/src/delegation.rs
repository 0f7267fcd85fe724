//! The settings for agents that start or read other sessions, and for scheduled jobs.

use headstall_types::thinking::Thinking;
use schemars::JsonSchema;
use serde::Deserialize;

use super::agents::ModelChoice;
use super::tools::{ToolsSection, denies, names};
use super::{Agent, Config, ToolPattern, implying, tool_glob};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct SubagentsSection {
    /// How long a chain of children may be. By default 5, and 0 allows none.
    max_spawn_depth: Option<u32>,
    /// The children of one session that may run at once. By default 5.
    max_children_per_agent: Option<usize>,
    /// The children of one tree that may run at once. By default 8.
    max_concurrent: Option<usize>,
    /// The other agents that it may spawn, or `*`.
    allow_agents: Option<Vec<String>>,
    /// A child must be given an `agentId`.
    require_agent_id: Option<bool>,
    /// In place of the parent's.
    model: Option<ModelChoice>,
    thinking: Option<Thinking>,
    /// How long a child may run, unless its parent says less.
    run_timeout_seconds: Option<u32>,
}

/// One agent's `subagents`, with each setting from the most specific scope that has it.
pub struct Subagents {
    pub max_depth: u32,
    pub max_children: usize,
    pub max_in_tree: usize,
    pub requires_agent_id: bool,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub timeout_seconds: Option<u32>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct SessionToolsSection {
    /// The sessions that an agent may read and write to. By default `tree`.
    visibility: Option<Visibility>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    #[serde(rename = "self")]
    Own,
    Tree,
    Agent,
    All,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct SubagentToolsSection {
    /// These narrow the tools that a child inherits.
    tools: ToolLists,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
struct ToolLists {
    allow: Option<Vec<ToolPattern>>,
    deny: Vec<ToolPattern>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct AgentToAgentSection {
    /// With the visibility `all`, an agent also sees the sessions of other agents.
    enabled: bool,
    /// If any are listed, both agents must be.
    allow: Vec<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct AcpSection {
    /// `false` refuses `sessions_spawn` the runtime `acp`.
    enabled: Option<bool>,
    /// If any are listed, it may name only these with that runtime.
    allowed_agents: Vec<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct CronSection {
    /// `false` takes the tool away, and runs no job.
    enabled: Option<bool>,
    /// A repeating job that came due while no gateway ran waits for its next time.
    pub skip_missed_jobs: bool,
}

impl CronSection {
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }
}

impl AcpSection {
    pub fn allows(&self, agent: &str) -> bool {
        self.enabled != Some(false)
            && (self.allowed_agents.is_empty() || lists(&self.allowed_agents, agent))
    }
}

impl Agent {
    pub fn subagents(&self) -> Subagents {
        let model = self.subagent_setting(|own| match own.model.clone()? {
            ModelChoice::One(model) => Some(model),
            ModelChoice::Chain { primary, .. } => primary,
        });
        Subagents {
            max_depth: self.subagent_setting(|own| own.max_spawn_depth).unwrap_or(5),
            max_children: self.subagent_setting(|own| own.max_children_per_agent).unwrap_or(5),
            max_in_tree: self.subagent_setting(|own| own.max_concurrent).unwrap_or(8),
            requires_agent_id: self.subagent_setting(|own| own.require_agent_id) == Some(true),
            thinking: self.subagent_setting(|own| own.thinking),
            timeout_seconds: self.subagent_setting(|own| own.run_timeout_seconds),
            model,
        }
    }

    pub fn may_spawn(&self, other: &str) -> bool {
        let allowed = self.subagent_setting(|own| own.allow_agents.clone());
        other == self.id || allowed.is_some_and(|allowed| lists(&allowed, other))
    }

    fn subagent_setting<T>(&self, pick: impl Fn(&SubagentsSection) -> Option<T>) -> Option<T> {
        self.scopes.iter().find_map(|scope| pick(&scope.settings.subagents))
    }
}

#[doc(hidden)]
impl Config {
    /// The narrowest that any level sets.
    pub fn session_visibility(&self, agent: &Agent) -> Visibility {
        let set = self.tool_levels(agent).filter_map(|level| level.sessions.visibility).min();
        let widest = if agent.is_sandboxed() { Visibility::Tree } else { Visibility::All };
        set.unwrap_or(Visibility::Tree).min(widest)
    }

    pub fn allows_agent_to_agent(&self, from: &str, to: &str) -> bool {
        let AgentToAgentSection { enabled, allow } = &self.sections.tools.agent_to_agent;
        *enabled && (allow.is_empty() || lists(allow, from) && lists(allow, to))
    }

    pub fn allows_subagent_tool(&self, agent: &Agent, tool: &str) -> bool {
        self.tool_levels(agent).all(|level| {
            let ToolLists { allow, deny } = &level.subagents.tools;
            allow.as_ref().is_none_or(|allow| implying(tool).any(|one| names(allow, one)))
                && !denies(deny, tool)
        })
    }

    pub fn restricts_subagent_tools(&self, agent: &Agent) -> bool {
        let mut lists = self.tool_levels(agent).map(|level| &level.subagents.tools);
        lists.any(|ToolLists { allow, deny }| allow.is_some() || !deny.is_empty())
    }

    /// Whether a setting outside `tools` takes `tool` away. OpenClaw's `sendPolicy` is not read, so
    /// any such policy forbids all sending.
    pub(super) fn withholds(&self, agent: &Agent, tool: &str) -> bool {
        match tool {
            "cron" => !self.sections.cron.is_enabled(),
            "sessions_spawn" => agent.subagent_setting(|own| own.max_spawn_depth) == Some(0),
            "sessions_send" => self.keys.ignored.contains("session.sendPolicy"),
            _ => false,
        }
    }

    pub(super) fn tool_levels<'a>(
        &'a self,
        agent: &'a Agent,
    ) -> impl Iterator<Item = &'a ToolsSection> {
        agent.scopes.iter().map(|scope| &scope.settings.tools).chain([&self.sections.tools])
    }
}

fn lists(patterns: &[String], id: &str) -> bool {
    patterns.iter().any(|pattern| tool_glob(pattern).matches(id))
}

//! The limits on tools that a job or a child has from the turn that started it.

use std::sync::Arc;

use headstall_config::{Agent, Config, ToolPattern, implying};
use headstall_types::Origin;

use super::Tool;
use super::catalog::Tools;
use super::exec::Exec;
use super::sessions::{FOLLOW_UP_TOOLS, NOT_FOR_A_CHILD, Spawn};
use crate::event_sink::QUESTION_TOOL;

#[derive(Default)]
pub struct Inherited {
    only: Option<Vec<ToolPattern>>,
    never: &'static [&'static str],
    asks_before_commands: bool,
    /// Present for a child, to which the config's `tools.subagents` applies too.
    child: Option<(Arc<Config>, Arc<Agent>)>,
}

impl Inherited {
    pub fn of(origin: &Origin, config: &Arc<Config>, agent: &Arc<Agent>) -> Self {
        let Some(rights) = origin.rights() else { return Self::default() };
        let patterns =
            |names: &Vec<String>| names.iter().flat_map(|name| name.clone().try_into()).collect();
        Self {
            only: rights.tools.as_ref().map(patterns),
            never: if origin.is_agent() { &NOT_FOR_A_CHILD } else { &[QUESTION_TOOL] },
            asks_before_commands: rights.asks_before_commands
                && !config.asks_before_commands(agent),
            child: origin.is_agent().then(|| (config.clone(), agent.clone())),
        }
    }

    pub fn restricts(&self) -> bool {
        self.only.is_some()
            || self
                .child
                .as_ref()
                .is_some_and(|(config, agent)| config.restricts_subagent_tools(agent))
    }

    pub fn allows(&self, tool: &str) -> bool {
        let is_listed = |only: &Vec<ToolPattern>| {
            implying(tool).any(|name| only.iter().any(|one| one.matches(name)))
        };
        !self.never.contains(&tool)
            && self.only.as_ref().is_none_or(is_listed)
            && self
                .child
                .as_ref()
                .is_none_or(|(config, agent)| config.allows_subagent_tool(agent, tool))
    }

    pub fn narrow(&self, tools: &mut Tools) {
        tools.retain(|name, _| self.allows(name));
        if let Some(exec) = tools.get_mut(Exec::NAME).filter(|_| self.asks_before_commands) {
            *exec = exec
                .clone()
                .asking("the agent that started this one asks before each command")
                .into();
        }
    }
}

/// For a turn after which nobody could take a report.
pub fn withhold_delegation(tools: &mut Tools) {
    tools.retain(|name, tool| {
        !(tool.gives_way && (name == Spawn::NAME || FOLLOW_UP_TOOLS.contains(&&**name)))
    });
}

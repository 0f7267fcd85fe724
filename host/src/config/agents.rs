//! The `agents` section, and the settings that one agent ends up with.

use std::collections::HashSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, expand_variables};
use crate::{Error, Result, text};

/// The agent that exists without being listed.
const MAIN: &str = "main";

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct AgentsSection {
    defaults: AgentSection,
    list: Vec<AgentSection>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct AgentSection {
    id: Option<String>,
    /// This agent runs when none is named.
    default: bool,
    model: Option<ModelChoice>,
    workspace: Option<String>,
    agent_runtime: Option<RuntimeChoice>,
    thinking_default: Option<Thinking>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected \"provider/model\", or { primary, fallbacks: [] }")]
enum ModelChoice {
    One(String),
    Chain {
        primary: String,
        #[serde(default)]
        fallbacks: Vec<String>,
    },
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(expecting = "an object such as { id: \"pi\" }")]
struct RuntimeChoice {
    id: String,
}

/// How hard a model should think. `off` leaves it to the provider's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Thinking {
    #[default]
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

/// An agent's own settings, over the defaults.
pub struct Agent {
    pub id: String,
    pub model: Option<String>,
    pub fallbacks: Vec<String>,
    pub workspace: Option<PathBuf>,
    pub runtime: Option<String>,
    pub thinking: Thinking,
}

impl AgentSection {
    fn id(&self) -> String {
        normalise(self.id.as_deref().unwrap_or_default())
    }
}

impl Config {
    pub(super) fn check_agent_ids(&self) -> Result<()> {
        let mut seen = HashSet::from([String::new()]);
        match self.sections.agents.list.iter().position(|agent| !seen.insert(agent.id())) {
            Some(index) => {
                let path = ["agents", "list", &index.to_string()];
                Err(self.error_at(&path, "give each agent an `id` of its own"))
            }
            None => Ok(()),
        }
    }

    /// The agent called `id`, or the default one.
    pub(crate) fn agent(&self, id: Option<&str>) -> Result<Agent> {
        let AgentsSection { defaults, list } = &self.sections.agents;
        let marked = || list.iter().find(|agent| agent.default).map(AgentSection::id);
        let id = id.map(normalise).or_else(marked).unwrap_or_else(|| MAIN.into());
        let own = match list.iter().find(|agent| agent.id() == id) {
            Some(listed) => listed,
            None if id == MAIN => defaults,
            None => {
                let others = list.iter().map(AgentSection::id).filter(|id| id != MAIN);
                return Err(Error::invalid_input(format!(
                    "there is no agent `{id}`; choose one of {}, or add it to agents.list in {}",
                    text::list(std::iter::once(MAIN.into()).chain(others)),
                    self.name()
                )));
            }
        };
        let (model, fallbacks) = match own.model.as_ref().or(defaults.model.as_ref()).cloned() {
            Some(ModelChoice::One(model)) => (Some(model), Vec::new()),
            Some(ModelChoice::Chain { primary, fallbacks }) => (Some(primary), fallbacks),
            None => (None, Vec::new()),
        };
        let workspace = own.workspace.as_ref().or(defaults.workspace.as_ref());
        let workspace =
            workspace.map(|path| expand_variables(path)).transpose().map_err(|name| {
                self.error_at(&["agents"], format!("the workspace needs {name}, which is not set"))
            })?;
        let runtime = own.agent_runtime.as_ref().or(defaults.agent_runtime.as_ref());
        Ok(Agent {
            id,
            model,
            fallbacks,
            workspace: workspace.map(|path| self.resolve_path(&path)),
            runtime: runtime.map(|choice| choice.id.clone()),
            thinking: own.thinking_default.or(defaults.thinking_default).unwrap_or_default(),
        })
    }
}

fn normalise(id: &str) -> String {
    id.trim().to_lowercase()
}

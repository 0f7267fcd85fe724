//! The `agents` section, and the settings that one agent ends up with.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use headstall_types::thinking::Thinking;
use headstall_types::{Error, Result, text};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::delegation::SubagentsSection;
use super::heartbeat::HeartbeatSection;
use super::media::{MediaModels, TtsSection};
use super::memory::{MemorySearch, MemorySection};
use super::openclaw::runtime::{AgentRuntime, EmbeddedHarness, RuntimeKind};
use super::openclaw::sandbox::SandboxSection;
use super::tools::ToolsSection;
use super::{CompactionSection, Config, KeyPath, TENANTS_OWN};

/// The agent that exists without being listed.
const MAIN: &str = "main";

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct AgentsSection {
    /// What an agent does not set for itself.
    defaults: AgentSection,
    /// Agents, each with an `id`.
    list: Vec<AgentSection>,
    /// Agents, by id.
    entries: IndexMap<String, AgentSection>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct AgentSection {
    id: Option<String>,
    /// This agent runs when none is named.
    default: bool,
    pub model: Option<ModelChoice>,
    /// Settings by `provider/model` or `provider/*`.
    pub models: IndexMap<String, ModelEntry>,
    pub model_policy: Option<ModelPolicy>,
    /// The folder that its tools are held in.
    pub workspace: Option<String>,
    /// Instructions that start its prompt. No tenant or plugin can remove them.
    pub system_prompt: Option<String>,
    /// A folder with profile files and `skills/`, which it gets in every workspace and cannot change.
    shared_folder: Option<String>,
    pub agent_runtime: Option<AgentRuntime>,
    pub embedded_harness: Option<EmbeddedHarness>,
    pub runtime: Option<RuntimeKind>,
    /// Which backend a harness with several should use, such as an ACP agent.
    pub agent_id: Option<String>,
    pub heartbeat: Option<HeartbeatSection>,
    pub subagents: SubagentsSection,
    /// Describes images to a model that cannot see.
    pub image_model: Option<ModelChoice>,
    /// Answers questions about PDFs, in place of the agent's own model.
    pub pdf_model: Option<ModelChoice>,
    /// By default 10.
    pub pdf_max_mb: Option<f64>,
    /// The pages that one call reads. By default 20.
    pub pdf_max_pages: Option<NonZeroUsize>,
    /// Naming one gives the agent the tool that makes such media.
    pub media_models: MediaModels,
    pub tts: TtsSection,
    pub memory: MemorySection,
    /// The older name of `memory.search`.
    pub memory_search: MemorySearch,
    pub thinking_default: Option<Thinking>,
    pub compaction: Option<CompactionSection>,
    pub tools: ToolsSection,
    pub sandbox: SandboxSection,
    /// The only skills that its prompt lists.
    pub skills: Option<Vec<String>>,
}

/// `provider/model` or an alias, alone or with the models to try when it fails.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected \"provider/model\", or { primary, fallbacks: [] }")]
pub enum ModelChoice {
    One(String),
    Chain {
        primary: Option<String>,
        #[serde(default)]
        fallbacks: Vec<String>,
    },
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ModelEntry {
    /// A short name for the model.
    pub alias: Option<String>,
    pub agent_runtime: Option<AgentRuntime>,
    pub params: ModelParams,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct ModelParams {
    thinking: Option<ThinkingParam>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "choose off, minimal, low, medium, high, xhigh or max")]
enum ThinkingParam {
    Level(Thinking),
    /// Some provider's own settings, which are ignored.
    #[schemars(extend("properties" = {}))]
    Native {},
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct ModelPolicy {
    /// What `--model` and `/model` may choose. An empty list allows any.
    pub allow: Vec<String>,
}

/// An agent: its own settings, if it is listed, and then the defaults.
pub struct Agent {
    pub id: String,
    pub scopes: Vec<Arc<Scope>>,
}

/// One level of an agent's settings, such as its own entry or the defaults.
pub struct Scope {
    pub path: KeyPath,
    pub settings: AgentSection,
}

impl ModelParams {
    pub fn thinking(&self) -> Option<Thinking> {
        match self.thinking? {
            ThinkingParam::Level(level) => Some(level),
            ThinkingParam::Native {} => None,
        }
    }
}

impl Agent {
    /// The first setting that `pick` finds, starting from the most specific scope, with that scope.
    pub fn setting<'a, T>(
        &'a self,
        pick: impl Fn(&'a Scope) -> Option<T>,
    ) -> Option<(T, &'a Scope)> {
        self.scopes.iter().find_map(|scope| Some((pick(scope)?, &**scope)))
    }

    pub fn backend(&self) -> Option<String> {
        self.scopes.iter().find_map(|scope| {
            let AgentSection { agent_id, runtime, .. } = &scope.settings;
            agent_id.as_deref().or(runtime.as_ref().and_then(RuntimeKind::agent)).map(normalise)
        })
    }

    /// The same agent, with `backend` as its `agentId`.
    pub fn on_backend(&self, backend: String) -> Self {
        let mut scopes = self.scopes.clone();
        let settings = AgentSection { agent_id: Some(backend), ..scopes[0].settings.clone() };
        scopes[0] = Scope { path: scopes[0].path.clone(), settings }.into();
        Self { id: self.id.clone(), scopes }
    }

    pub fn primary_model(&self) -> Option<(KeyPath, &str)> {
        self.scopes.iter().find_map(|scope| scope.primary_model())
    }

    /// An agent that chooses its model does not inherit the defaults' fallbacks.
    pub fn fallback_models(&self) -> Vec<(KeyPath, &str)> {
        let chosen = self.setting(|scope| scope.settings.model.as_ref());
        chosen.map(|(_, scope)| scope.fallback_models()).unwrap_or_default()
    }
}

impl Scope {
    pub fn is_defaults(&self) -> bool {
        self.path.ends_with(&["agents".into(), "defaults".into()])
    }

    pub fn primary_model(&self) -> Option<(KeyPath, &str)> {
        match self.settings.model.as_ref()? {
            ModelChoice::One(model) => Some((self.path.join(["model"]), model)),
            ModelChoice::Chain { primary, .. } => {
                Some((self.path.join(["model", "primary"]), primary.as_ref()?))
            }
        }
    }

    pub fn fallback_models(&self) -> Vec<(KeyPath, &str)> {
        match &self.settings.model {
            Some(ModelChoice::Chain { fallbacks, .. }) => {
                self.path.join(["model", "fallbacks"]).items(fallbacks).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Every value that names a model.
    pub fn named_models(&self) -> impl Iterator<Item = (KeyPath, &str)> {
        let policies = self.settings.model_policy.iter();
        let allowed = policies
            .flat_map(|policy| self.path.join(["modelPolicy", "allow"]).items(&policy.allow));
        self.primary_model().into_iter().chain(self.fallback_models()).chain(allowed)
    }

    pub fn model_keys(&self) -> impl Iterator<Item = (KeyPath, &str)> {
        self.settings.models.keys().map(|key| (self.path.join(["models", key]), &**key))
    }
}

#[doc(hidden)]
impl Config {
    /// Collects the agents by id, with the default agent first.
    pub(super) fn gather_agents(&self) -> Result<IndexMap<String, Arc<Agent>>> {
        let AgentsSection { defaults, list, entries } = &self.sections.agents;
        let scope =
            |path, settings: &AgentSection| Arc::new(Scope { path, settings: settings.clone() });
        let defaults = scope(KeyPath::from(["agents", "defaults"]), defaults);
        let listed = list.iter().enumerate().map(|(index, agent)| {
            (agent.id.as_deref().unwrap_or_default(), "list", index.to_string(), agent)
        });
        let keyed = entries.iter().map(|(id, agent)| (id.as_str(), "entries", id.clone(), agent));

        let mut agents = IndexMap::new();
        for (id, section, key, settings) in listed.chain(keyed) {
            let (id, path) = (normalise(id), KeyPath::from(["agents", section, &key]));
            if id.is_empty() || agents.contains_key(&id) {
                return Err(self.error_at(&path, "give each agent an `id` of its own"));
            }
            let scopes = vec![scope(path, settings), defaults.clone()];
            agents.insert(id.clone(), Arc::new(Agent { id, scopes }));
        }
        let marked = agents.values().position(|agent| agent.scopes[0].settings.default);
        let main = agents.entry(MAIN.to_owned());
        let first = marked.unwrap_or(main.index());
        main.or_insert_with(|| Arc::new(Agent { id: MAIN.into(), scopes: vec![defaults] }));
        agents.move_index(first, 0);
        Ok(agents)
    }

    /// These agents, with a tenant's `own` settings layered over them. An agent that only the
    /// tenant defines is based on the default agent, and so keeps that agent's limits.
    pub(super) fn agents_with(&self, own: &Self) -> IndexMap<String, Arc<Agent>> {
        let tenants = |path: &[String], settings: AgentSection| {
            let path =
                path.iter().fold(KeyPath::from([TENANTS_OWN]), |path, step| path.join([step]));
            Arc::new(Scope { path, settings })
        };
        let marked = |scope: &Arc<Scope>| tenants(&scope.path, scope.settings.clone());
        let tools = tenants(
            &[],
            AgentSection { tools: own.sections.tools.clone(), ..AgentSection::default() },
        );
        let defaults =
            Vec::from_iter(own.agents[0].scopes.last().map(marked).into_iter().chain([tools]));

        let chosen = own.agents.values().filter(|agent| agent.scopes[0].settings.default);
        let ids = chosen.chain(self.agents()).chain(own.agents()).map(|agent| &agent.id);
        let agents = ids.map(|id| {
            let (theirs, shared): (Vec<_>, Vec<_>) = self
                .agents
                .get(id)
                .unwrap_or(&self.agents[0])
                .scopes
                .iter()
                .cloned()
                .partition(|scope| !scope.is_defaults());
            let ours = own
                .agents
                .get(id)
                .map(|agent| &agent.scopes[0])
                .filter(|scope| !scope.is_defaults());
            let scopes =
                ours.map(marked).into_iter().chain(theirs).chain(defaults.clone()).chain(shared);
            (id.clone(), Arc::new(Agent { id: id.clone(), scopes: scopes.collect() }))
        });
        agents.collect()
    }

    /// The first listed agent, if none is marked as the default or called `main`. OpenClaw would
    /// run that agent by default, and Headstall does not.
    pub(super) fn skipped_first_agent(&self) -> Option<&Scope> {
        let first_listed = self.agents.get_index(1).map(|(_, agent)| &*agent.scopes[0]);
        first_listed.filter(|_| self.agents[0].scopes[0].is_defaults())
    }

    /// Refuses a runtime under a key that no model can match, since it would be ignored.
    pub(super) fn check_model_keys(&self) -> Result<()> {
        let can_match = |key: &str| {
            key.split_once('/').is_some_and(|(_, name)| name.trim() == "*" || !key.contains('*'))
        };
        for scope in self.scopes() {
            let mut entries = scope.settings.models.iter();
            if let Some((key, _)) =
                entries.find(|(key, entry)| entry.agent_runtime.is_some() && !can_match(key))
            {
                let message = "no model has this key; write provider/model or provider/*";
                return Err(self.error_at(&scope.path.join(["models", key]), message));
            }
        }
        Ok(())
    }

    pub fn agents(&self) -> impl Iterator<Item = &Arc<Agent>> {
        self.agents.values()
    }

    /// Each agent's own scope, and the defaults.
    pub fn scopes(&self) -> impl Iterator<Item = &Arc<Scope>> {
        let own = self.agents().map(|agent| &agent.scopes[0]).filter(|scope| !scope.is_defaults());
        self.agents[0].scopes.last().into_iter().chain(own)
    }

    /// The agent called `id`, or the default one.
    pub fn agent(&self, id: Option<&str>) -> Result<&Arc<Agent>> {
        let Some(id) = id.map(normalise) else { return Ok(&self.agents[0]) };
        self.agents.get(&id).ok_or_else(|| {
            Error::invalid_input(format!(
                "there is no agent `{id}`; choose one of {}, or add it to agents.list in {}",
                text::list(self.agents.keys()),
                self.name()
            ))
        })
    }

    pub fn workspace_of(&self, agent: &Agent) -> Result<Option<PathBuf>> {
        self.folder_of(agent, "workspace", |settings| &settings.workspace)
    }

    pub fn shared_folder_of(&self, agent: &Agent) -> Result<Option<PathBuf>> {
        self.folder_of(agent, "sharedFolder", |settings| &settings.shared_folder)
    }

    fn folder_of(
        &self,
        agent: &Agent,
        key: &str,
        pick: fn(&AgentSection) -> &Option<String>,
    ) -> Result<Option<PathBuf>> {
        let Some((folder, scope)) = agent.setting(|scope| pick(&scope.settings).as_ref()) else {
            return Ok(None);
        };
        let folder =
            self.expand(folder).map_err(|why| self.error_at(&scope.path.join([key]), why))?;
        Ok(Some(self.resolve_path(&folder)))
    }
}

fn normalise(id: &str) -> String {
    id.trim().to_lowercase()
}

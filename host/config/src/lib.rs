//! The config file: JSON5, in OpenClaw's shape.

mod agents;
mod channels;
mod compaction;
mod compat;
mod delegation;
pub mod folders;
mod heartbeat;
pub mod home;
mod hosts;
mod key_path;
mod keys;
mod mcp;
mod media;
mod memory;
mod messages;
mod models;
mod oidc;
mod openclaw;
mod plugins;
mod price;
mod providers;
mod skills;
mod source;
mod tenants;
mod tools;
mod variables;
mod web;
mod web_origin;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use headstall_types::limits::Limits;
use headstall_types::{Error, ErrorCode, Result, text};
use indexmap::IndexMap;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use self::agents::{Agent, ModelEntry, Scope};
pub use self::channels::{
    Admission, BotConfig, BotId, ChatPolicy, DEFAULT_ACCOUNT, Route, Routing, Speaker,
};
pub use self::compaction::CompactionSection;
pub use self::compat::{Compat, Quirks, SchemaProfile, ThinkingFormat};
pub use self::delegation::{Subagents, Visibility};
pub use self::heartbeat::{Heartbeat, HeartbeatTarget};
pub use self::home::Home;
pub use self::hosts::Grantee;
pub use self::key_path::KeyPath;
pub use self::keys::is_near_miss;
pub use self::mcp::{McpOAuth, McpServer, McpTransport};
pub use self::media::{AutoSpeech, Candidate, MediaTask, PAGE_READER, PDF_READER};
pub use self::messages::QueueMode;
pub use self::messages::VisibleReplies;
pub use self::models::{
    Api, ApiName, Auth, CatalogUse, ModelRow, ProviderSection, VendorApi, provider_id,
};
pub use self::oidc::OidcProvider;
pub use self::openclaw::import::Imported;
pub use self::openclaw::runtime::{AgentRuntime, DEFAULT_RUNTIME, Fallback, RuntimeName};
pub use self::plugins::{PluginEntry, Switch};
pub use self::price::Price;
pub use self::price::Rates;
pub use self::providers::{BUILT_IN, BuiltIn};
pub use self::source::ConfigLine;
pub use self::source::{Edit, File, Source, TENANTS_OWN};
pub use self::tenants::{MAX_TENANT_CONFIG_BYTES, StoredSecrets};
pub use self::tools::{CatalogMode, ToolPattern, Unjailed, implying, tool_glob};
pub use self::variables::{PER_TENANT, Secret, Unresolved, is_variable_name};
pub use self::web::SEARCH_SETTINGS;
use crate::home::expand_tilde;

/// A checked config. The default has no file, and only the built-in providers.
#[derive(Clone)]
pub struct Config {
    #[doc(hidden)]
    pub sections: Sections,
    #[doc(hidden)]
    pub source: Arc<Source>,
    keys: keys::Keys,
    agents: IndexMap<String, Arc<Agent>>,
    secrets: Arc<StoredSecrets>,
    /// False for a tenant's own config, whose variables come only from the tenant's secrets.
    reads_environment: bool,
    /// The tenant's own config, if this config is for one of the gateway's tenants.
    own: Option<Arc<Self>>,
    /// The hosts that the user has added to the file since it was read.
    saved_hosts: Arc<Mutex<Vec<(Grantee, String)>>>,
}

/// Headstall's config. Keys of OpenClaw's that are not listed here are ignored, or refused if
/// they may restrict the agent.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
#[schemars(title = "headstall.json")]
pub struct Sections {
    pub models: models::ModelsSection,
    pub agents: agents::AgentsSection,
    pub tools: tools::ToolsSection,
    pub plugins: plugins::PluginsSection,
    pub programs: BTreeMap<String, Option<plugins::Program>>,
    pub mcp: mcp::McpSection,
    pub skills: skills::SkillsSection,
    pub messages: messages::MessagesSection,
    /// The bots in chat apps, by platform. docs/channels.md has their keys.
    #[schemars(schema_with = "any_value")]
    pub channels: serde_json::Map<String, Value>,
    /// Which agent answers in which chat.
    #[schemars(schema_with = "any_value")]
    pub bindings: Vec<Value>,
    pub session: channels::SessionSection,
    pub commands: channels::CommandsSection,
    pub cron: delegation::CronSection,
    pub acp: delegation::AcpSection,
    pub nodes: tenants::NodesSection,
    pub tts: media::TtsSection,
    pub memory: memory::MemorySection,
    pub env: variables::EnvSection,
    pub storage: tenants::StorageSection,
    pub tenants: tenants::TenantsSection,
    pub limits: Limits,
}

/// For a section whose keys are checked later.
fn any_value(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({})
}

impl Default for Config {
    fn default() -> Self {
        Self::from_source(Source::default()).expect("an empty config is valid")
    }
}

impl Config {
    /// Reads the config in `home`, if there is one.
    pub fn load_from(home: &Home) -> Result<Self> {
        let file = home.config_file();
        if file.symlink_metadata().is_ok() {
            return Self::load(file);
        }
        Self::from_source(Source::load(File::unsaved(file.display(), ""))?)
    }

    /// Reads a config file. Relative paths in it start from its folder.
    pub fn load(file: impl AsRef<Path>) -> Result<Self> {
        let path = file.as_ref();
        let file = File::read(path).map_err(|cause| {
            let message = format!("cannot read the config {}: {cause}", path.display());
            Error::new(ErrorCode::InvalidConfig, message)
        })?;
        Self::from_source(Source::load(file)?)
    }

    /// Reads a config from JSON5 text.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_source(Source::load(File::unsaved("the config", text))?)
    }

    /// The JSON Schema of the config, for editors.
    pub fn schema() -> Value {
        schemars::schema_for!(Sections).to_value()
    }

    /// What the config holds that Headstall ignores.
    pub fn warning(&self) -> Option<String> {
        let keys = Some(&self.keys.ignored).filter(|keys| !keys.is_empty()).map(text::list)?;
        Some(format!("{}: ignoring what Headstall does not implement: {keys}", self.name()))
    }

    fn from_source(source: Source) -> Result<Self> {
        let value = source.value();
        let keys = keys::check(&value, &source)?;
        let sections = source.deserialize(value)?;
        let mut config = Self {
            sections,
            source: source.into(),
            keys,
            agents: IndexMap::new(),
            secrets: Arc::default(),
            reads_environment: true,
            own: None,
            saved_hosts: Arc::default(),
        };
        config.agents = config.gather_agents()?;
        config.check_model_keys()?;
        config.check_mcp_servers()?;
        config.check_provider_ids()?;
        config.check_oidc()?;
        config.check_caps()?;
        config.check_exec_is_global()?;
        if config.demands_jail() {
            config.sections.tools.exec.unjailed = Unjailed::Deny;
        }
        Ok(config)
    }

    /// The config's file, and the files that it includes.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.source.files.iter().filter_map(|file| file.path.as_deref())
    }

    /// Every value that [`Self::resolve_path`] is given.
    fn paths(&self) -> Vec<(KeyPath, &str)> {
        let Sections { tools, plugins, programs, mcp, storage, .. } = &self.sections;
        let workspaces = self.scopes().filter_map(|scope| {
            Some((scope.path.join(["workspace"]), scope.settings.workspace.as_deref()?))
        });
        let commands = programs.iter().filter_map(|(name, program)| {
            let command = Some(&*program.as_ref()?.command).filter(|command| command.contains('/'));
            Some((["programs", name, "command"].into(), command?))
        });
        let servers = mcp.servers.iter().flat_map(|(name, server)| {
            let path = KeyPath::from(["mcp", "servers", name]);
            let command = server.command.as_deref().filter(|command| command.contains('/'));
            let command = command.map(|command| (path.join(["command"]), command));
            let key = if server.cwd.is_some() { "cwd" } else { "workingDirectory" };
            let cwd = server.cwd().filter(|cwd| !cwd.contains("${"));
            let cwd = cwd.map(|cwd| (path.join([key]), cwd));
            path.join(["readOnlyPaths"]).items(&server.read_only_paths).chain(command).chain(cwd)
        });
        workspaces
            .chain(commands)
            .chain(servers)
            .chain(self.sections.skills.paths())
            .chain(storage.volume.as_deref().map(|path| (["storage", "volume"].into(), path)))
            .chain(KeyPath::from(["plugins", "load", "paths"]).items(&plugins.load.paths))
            .chain(
                KeyPath::from(["tools", "exec", "readOnlyPaths"])
                    .items(&tools.exec.read_only_paths),
            )
            .chain(
                tools.exec.cgroup.as_deref().map(|path| (["tools", "exec", "cgroup"].into(), path)),
            )
            .collect()
    }
}

#[doc(hidden)]
impl Config {
    /// A warning, if OpenClaw would give a turn that names no agent fewer tools than it gets here.
    pub fn default_agent_warning(&self) -> Option<String> {
        let scope = self.skipped_first_agent().filter(|scope| scope.settings.tools.restricts())?;
        let message = "these limits hold only with --agent, and `main` runs without it; set \
                       `default: true` on this agent, or list one called `main`";
        Some(self.error_at(&scope.path.join(["tools"]), message).to_string())
    }

    /// The config as it would be after `edits`. No file is read or written.
    pub fn with(&self, edits: &[Edit]) -> Result<Self> {
        Self::from_source(self.source.with(edits)?)
    }

    /// A copy of the config with `secrets` added to its own.
    pub fn with_secrets(&self, mut secrets: StoredSecrets) -> Self {
        for (name, value) in &*self.secrets {
            secrets.entry(name.clone()).or_insert_with(|| value.clone());
        }
        Self { secrets: secrets.into(), ..self.clone() }
    }

    /// Writes one setting to the config's file, or to a new one in `home`, and leaves the rest of
    /// the text as it is.
    pub fn save_setting(&self, home: &Home, path: &[&str], value: Value) -> Result<()> {
        let changed = self.with(&[self
            .source
            .set(&Vec::from_iter(path.iter().map(ToString::to_string)), value)])?;
        match self.files().next() {
            Some(_) => changed.source.save_over(&self.source).map(drop),
            None => {
                source::save::write(&home.config_file(), &changed.source.files[0].text).map(drop)
            }
        }
    }

    /// The config's file, or a phrase that stands for it in a message.
    pub fn name(&self) -> &str {
        self.source.name()
    }

    /// An error about the value at `path`, with its file and line.
    pub fn error_at(&self, path: &[impl AsRef<str>], message: impl Display) -> Error {
        self.source.error_at(path, message)
    }

    /// Makes a path from the config usable from any folder.
    pub fn resolve_path(&self, path: &str) -> PathBuf {
        let folder = self.files().next().and_then(Path::parent).unwrap_or(Path::new(""));
        folder.join(expand_tilde(Path::new(path.trim())))
    }

    /// Like [`Self::resolve_path`], but a bare name is left for the caller to search for.
    pub fn resolve_program(&self, command: &str) -> PathBuf {
        if command.contains('/') { self.resolve_path(command) } else { command.trim().into() }
    }

    /// `programs.<name>.command`, or else the name itself.
    pub fn program(&self, name: &str) -> PathBuf {
        let configured = self.sections.programs.get(name).and_then(Option::as_ref);
        self.resolve_program(configured.map_or(name, |program| &program.command))
    }
}

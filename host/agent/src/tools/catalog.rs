//! Gathers a turn's tools: the host's own, those of plugins, and those of MCP servers.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use headstall_config::{Agent, Config};
use headstall_jail::Jail;
use headstall_jail::workspace::Workspace;
use headstall_sandbox::plugins::{Plugin, Registry};
use headstall_types::{Error, Result, ToolCall, text};
use indexmap::IndexMap;

use super::SessionRules;
use super::cron::CronTool;
use super::process::ProcessTool;
use super::provided::Provided;
use super::{
    Registered, ask_user, edit, exec, find, generate, grep, ls, mcp, memory, message, pdf, read,
    search, sessions, web, write,
};
use crate::Tool;

/// More would bury the rest of a turn's output.
const MAX_WARNINGS: usize = 20;

pub type Tools = IndexMap<String, Arc<Registered>>;

pub struct Catalog {
    own: Tools,
    pub(super) search: Arc<Registered>,
    provided: Vec<Provided>,
    typo_warnings: Vec<String>,
    pub servers: Arc<mcp::Servers>,
}

/// The tools of one plugin or server, with a reason in place of each that is left out.
pub type Listing = Vec<Result<Arc<Registered>, String>>;

impl Catalog {
    /// With an embedder's `extra` tools.
    pub fn new(
        config: &Config,
        plugins: &Registry,
        servers: mcp::Servers,
        extra: &[Arc<Registered>],
    ) -> Result<Self> {
        let mut own = Tools::new();
        let later = [Registered::new(CronTool)]
            .into_iter()
            .chain(sessions::all())
            .chain(provided_for(config));
        for tool in built_in(config, servers.jail.clone())
            .into_iter()
            .chain(later.map(Registered::giving_way))
            .map(Arc::new)
            .chain(extra.iter().cloned())
        {
            let name = tool.spec.name.clone();
            if !text::is_plain_name(&name, ToolCall::MAX_NAME_BYTES)
                || name == search::Search::NAME
                || own.insert(name.clone(), tool).is_some_and(|first| !first.gives_way)
            {
                return Err(Error::invalid_input(format!(
                    "`{name}` cannot name a tool: it must be unique, and 1 to 64 letters, \
                     digits, `_` and `-`"
                )));
            }
        }
        let search = Registered::new(search::Search).into();
        Self {
            own,
            search,
            provided: Vec::new(),
            typo_warnings: Vec::new(),
            servers: servers.into(),
        }
        .with_plugins(config, plugins)
    }

    /// Those of the tools that come from no plugin or server.
    pub fn own_names(&self) -> Vec<&str> {
        self.own.keys().map(String::as_str).collect()
    }

    /// A catalog that shares everything with this one except the plugins' tools.
    pub fn with_plugins(&self, config: &Config, plugins: &Registry) -> Result<Self> {
        let names = self.own_names();
        config.check_tool_names(&names)?;
        let typo_warnings =
            plugins.enabled().flat_map(|plugin| typo_warnings_of(plugin, &names)).collect();
        let providers = plugins.enabled().filter(|plugin| plugin.manifest().tools.is_some());
        let provided = providers.cloned().map(Provided::new).collect();
        Ok(Self {
            own: self.own.clone(),
            search: self.search.clone(),
            provided,
            typo_warnings,
            servers: self.servers.clone(),
        })
    }

    /// The host's own tools, and an embedder's.
    pub fn own(&self) -> impl Iterator<Item = &Arc<Registered>> {
        self.own.values()
    }

    /// The tools that `agent` may use, and warnings about those left out because of a problem. If
    /// two tools have the same name, the first is kept.
    pub async fn gather(
        &self,
        rules: &SessionRules,
        agent: &Agent,
        workspace: &Workspace,
    ) -> (Tools, Vec<String>) {
        let provided = join_all(self.provided.iter().map(Provided::list));
        let (provided, served) = join(provided, self.servers.list(rules, workspace)).await;
        let (mut tools, mut warnings) = (Tools::new(), self.typo_warnings.clone());
        let own = self
            .own
            .values()
            .filter(|tool| !tool.gives_way || rules.config.provides(agent, &tool.spec.name));
        let own = own.chain([&self.search]).cloned().map(Ok);
        // A tenant's tool never takes the name of one of the operator's.
        let (tenants, operators): (Vec<_>, Vec<_>) =
            self.provided.iter().zip(provided).partition(|(source, _)| source.is_tenants());
        let listing = |(_, listing)| listing;
        let listings = operators
            .into_iter()
            .map(listing)
            .chain(served)
            .chain(tenants.into_iter().map(listing));
        for listed in own.chain(listings.flatten()) {
            match listed {
                Ok(tool)
                    if let Some(first) = tools.get(&tool.spec.name)
                        && !first.gives_way =>
                {
                    warnings.push(format!(
                        "leaving out the tool `{}` of {}, since {} has one of that name",
                        tool.spec.name,
                        tool.source(),
                        first.source()
                    ))
                }
                Ok(tool) => drop(tools.insert(tool.spec.name.clone(), tool)),
                Err(warning) => warnings.push(warning),
            }
        }
        tools.retain(|name, _| {
            name != search::Search::NAME && rules.config.allows_tool(agent, name)
        });
        if rules.config.asks_before_commands(agent)
            && let Some(exec) = tools.get_mut(exec::Exec::NAME)
        {
            *exec = exec.clone().asking("tools.exec asks before each command").into();
        }
        warnings.truncate(MAX_WARNINGS);
        (tools, warnings)
    }
}

impl Registered {
    pub(super) fn source(&self) -> &str {
        self.source.as_ref().map_or("Headstall", |source| &source.name)
    }
}

/// A typo in a hook's `tools` would leave a tool unguarded.
fn typo_warnings_of(plugin: &Plugin, tools: &[&str]) -> Vec<String> {
    let patterns = plugin.manifest().hooks.values().flat_map(|hook| hook.tools.iter().flatten());
    let typo_warnings =
        patterns.filter_map(|pattern| pattern.likely_typo(tools)).map(|(typed, meant)| {
            format!("plugin `{}` has a hook for `{typed}`; does it mean `{meant}`?", plugin.id())
        });
    typo_warnings.collect()
}

/// The tools that need something from the config, if any agent has that.
fn provided_for(config: &Config) -> impl Iterator<Item = Registered> {
    fn one<T: Tool>(config: &Config, tool: T) -> Option<Registered> {
        config.agents().any(|agent| config.provides(agent, T::NAME)).then(|| Registered::new(tool))
    }
    let all = [
        one(config, pdf::Pdf),
        one(config, memory::MemorySearch),
        one(config, memory::MemoryGet),
        one(config, web::WebFetch),
        one(config, web::WebSearch),
        one(config, generate::ImageGenerate),
        one(config, generate::VideoGenerate),
        one(config, generate::MusicGenerate),
        one(config, generate::Tts),
    ];
    all.into_iter().flatten()
}

fn built_in(config: &Config, jail: Arc<Jail>) -> [Registered; 10] {
    let (limits, exec) = (&config.sections.limits, &config.sections.tools.exec);
    let max_file_bytes = limits.file_mib.bytes();
    let seconds = exec.timeout_seconds.or(exec.timeout_sec);
    let timeout = seconds.map(|seconds| Duration::from_secs(seconds.get().into()));
    [
        Registered::new(read::Read { max_file_bytes }).hiding("whole"),
        Registered::new(write::Write { max_file_bytes }),
        Registered::new(edit::Edit { max_file_bytes }),
        Registered::new(exec::Exec {
            jail,
            unjailed: exec.unjailed,
            environment: exec.env.clone().into_iter().collect(),
            timeout: timeout.unwrap_or(limits.exec_timeout_ms.duration()),
            limits: limits.clone(),
        })
        .hiding("sessionId"),
        Registered::new(grep::Grep { max_line_bytes: max_file_bytes }),
        Registered::new(find::Find),
        Registered::new(ls::Ls),
        Registered::new(message::SendMessage { max_file_bytes }),
        Registered::new(ask_user::AskUser),
        Registered::new(ProcessTool).giving_way(),
    ]
}

//! The `tools` section, at the top of the config or in an agent.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use headstall_types::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::delegation::{AgentToAgentSection, SessionToolsSection, SubagentToolsSection};
use super::hosts::{HostPattern, Origins};
use super::media::MediaSection;
use super::web::WebSection;
use super::{Agent, Config, KeyPath, is_near_miss};
use crate::openclaw::exec_policy::{ExecAsk, ExecHost, ExecMode, ExecPolicy, ExecSecurity};
use crate::openclaw::sandbox::SandboxToolsSection;

/// OpenClaw's groups, with those of their tools that exist here.
static GROUPS: [(&str, &[&str]); 12] = [
    ("agents", &["agents_list", "ask_user"]),
    ("automation", &["cron", "heartbeat_respond"]),
    ("fs", &["read", "write", "edit", "apply_patch", "grep", "find", "ls"]),
    ("media", &["image_generate", "music_generate", "pdf", "tts", "video_generate"]),
    ("memory", &["memory_get", "memory_search"]),
    ("messaging", &["message"]),
    ("nodes", &[]),
    (
        "openclaw",
        &[
            "agents_list",
            "ask_user",
            "cron",
            "heartbeat_respond",
            "image_generate",
            "memory_get",
            "memory_search",
            "message",
            "music_generate",
            "pdf",
            "session_status",
            "sessions_history",
            "sessions_list",
            "sessions_send",
            "sessions_spawn",
            "sessions_yield",
            "subagents",
            "tts",
            "video_generate",
            "web_fetch",
            "web_search",
        ],
    ),
    ("runtime", &["exec", "process"]),
    (
        "sessions",
        &[
            "session_status",
            "sessions_history",
            "sessions_list",
            "sessions_send",
            "sessions_spawn",
            "sessions_yield",
            "subagents",
        ],
    ),
    ("ui", &[]),
    ("web", &["web_fetch", "web_search"]),
];

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ToolsSection {
    /// The tools to start from.
    profile: Option<Profile>,
    /// Added to the profile's.
    also_allow: Vec<ToolPattern>,
    /// If given, only these.
    allow: Option<Vec<ToolPattern>>,
    /// Never these.
    deny: Vec<ToolPattern>,
    /// `false` offers every tool in every request, however many there are.
    tool_search: Option<ToolSearch>,
    pub exec: ExecSection,
    pub sandbox: SandboxToolsSection,
    pub sessions: SessionToolsSection,
    pub subagents: SubagentToolsSection,
    pub agent_to_agent: AgentToAgentSection,
    pub media: MediaSection,
    pub web: WebSection,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true or false")]
enum ToolSearch {
    Switch(bool),
    Settings { enabled: Option<bool> },
}

/// Whether a tool may be left out of a request until the model searches for it.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CatalogMode {
    /// It may, when there are many tools.
    #[default]
    Automatic,
    /// The model always sees it.
    DirectOnly,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Profile {
    Minimal,
    Coding,
    Messaging,
    Full,
}

/// A glob over tools' names, or `group:NAME`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum ToolPattern {
    Glob(WildMatch),
    Group(&'static (&'static str, &'static [&'static str])),
    /// Every tool that is not built in.
    Added,
}

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ExecSection {
    pub unjailed: Unjailed,
    /// `ask` and `auto` ask before each command; `deny` and `allowlist` take `exec` away.
    pub mode: Option<ExecMode>,
    /// With `ask`, the older form of `mode`.
    pub security: Option<ExecSecurity>,
    /// With `security`, the older form of `mode`.
    pub ask: Option<ExecAsk>,
    /// With `sandbox`, commands never run outside the jail.
    pub host: Option<ExecHost>,
    /// Folders that commands may read beside the system's, such as a toolchain.
    pub read_only_paths: Vec<String>,
    /// Added to the cleared environment.
    pub env: BTreeMap<String, String>,
    /// What commands may reach by HTTP and HTTPS.
    pub hosts: Vec<HostPattern>,
    /// Where a granted host's requests go. This is the only way to a private address.
    pub origins: Origins,
    /// A delegated cgroup, under which each command gets one of its own.
    pub cgroup: Option<String>,
    /// In place of `limits.execTimeoutMs`.
    pub timeout_seconds: Option<NonZeroU32>,
    /// The older name of `timeoutSeconds`.
    pub timeout_sec: Option<NonZeroU32>,
}

/// What `exec` does where bubblewrap does not work.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unjailed {
    #[default]
    Ask,
    Allow,
    Deny,
}

pub(crate) fn names(patterns: &[ToolPattern], tool: &str) -> bool {
    patterns.iter().any(|one| one.matches(tool))
}

/// Denying `read` also denies `grep` and `pdf`, which would otherwise leave a way to read files.
pub(crate) fn denies(patterns: &[ToolPattern], tool: &str) -> bool {
    names(patterns, tool) || matches!(tool, "grep" | "pdf") && names(patterns, "read")
}

#[doc(hidden)]
impl Config {
    /// Each level's lists can only narrow what another allows.
    pub fn allows_tool(&self, agent: &Agent, tool: &str) -> bool {
        let levels = agent.scopes.iter().map(|scope| &scope.settings.tools);
        let mut levels = levels.chain([&self.sections.tools]);
        let profile = levels.clone().find_map(|level| level.profile).unwrap_or(Profile::Full);
        (profile.has(tool) || levels.clone().any(|level| names(&level.also_allow, tool)))
            && self.sandbox_allows(agent, tool)
            && !self.withholds(agent, tool)
            && !(matches!(tool, "exec" | "process") && self.exec_policy(agent) == ExecPolicy::Deny)
            && levels.all(|level| {
                level.allow.as_ref().is_none_or(|allow| implying(tool).any(|one| names(allow, one)))
                    && !denies(&level.deny, tool)
            })
    }

    pub fn restricts_tools(&self, agent: &Agent) -> bool {
        self.sections.tools.restricts()
            || agent.is_sandboxed()
            || self.exec_policy(agent) != ExecPolicy::Run
            || agent.scopes.iter().any(|scope| scope.settings.tools.restricts())
    }

    pub fn allows_tool_search(&self, agent: &Agent) -> bool {
        use ToolSearch::{Settings, Switch};
        let own = agent.setting(|scope| scope.settings.tools.tool_search).map(|(own, _)| own);
        let setting = own.or(self.sections.tools.tool_search);
        !matches!(setting, Some(Switch(false) | Settings { enabled: Some(false) }))
    }

    /// Refuses likely typos in the tool lists, since a typo in a denied name would leave the tool
    /// allowed.
    pub fn check_tool_names(&self, tools: &[&str]) -> Result<()> {
        let agents = self.scopes().map(|scope| (scope.path.join(["tools"]), &scope.settings.tools));
        for (path, level) in agents.chain([(KeyPath::from(["tools"]), &self.sections.tools)]) {
            let allow = level.allow.as_deref().unwrap_or_default();
            for (list, patterns) in [("allow", allow), ("deny", &level.deny)] {
                if let Some((typed, meant)) = patterns.iter().find_map(|one| one.likely_typo(tools))
                {
                    let message = format!("there is no tool `{typed}`; did you mean `{meant}`?");
                    return Err(self.error_at(&path.join([list]), message));
                }
            }
        }
        Ok(())
    }

    pub(super) fn check_exec_is_global(&self) -> Result<()> {
        match self
            .scopes()
            .find(|scope| scope.settings.tools.exec.shared_part() != ExecSection::default())
        {
            Some(scope) => Err(self.error_at(
                &scope.path.join(["tools", "exec"]),
                "all agents share these settings; move them to tools.exec",
            )),
            None => Ok(()),
        }
    }
}

impl ToolsSection {
    pub fn restricts(&self) -> bool {
        self.profile.is_some() || self.allow.is_some() || !self.deny.is_empty()
    }
}

impl Profile {
    fn has(self, tool: &str) -> bool {
        let groups: &[_] = match self {
            Self::Full => return true,
            Self::Minimal => return false,
            Self::Coding if tool.ends_with("_generate") => return true,
            Self::Coding => &["agents", "automation", "fs", "memory", "runtime", "sessions", "web"],
            Self::Messaging => &["agents", "messaging"],
        };
        ToolPattern::Added.matches(tool)
            || GROUPS.iter().any(|(name, tools)| groups.contains(name) && tools.contains(&tool))
    }
}

impl ToolPattern {
    pub fn matches(&self, tool: &str) -> bool {
        match self {
            Self::Glob(glob) => glob.matches(tool),
            Self::Group((_, tools)) => tools.contains(&tool),
            Self::Added => !GROUPS.iter().any(|(_, tools)| tools.contains(&tool)),
        }
    }

    /// What was typed and what was meant, if this nearly names one of `tools`.
    pub fn likely_typo<'a>(&self, tools: &[&'a str]) -> Option<(String, &'a str)> {
        let Self::Glob(glob) = self else { return None };
        let meant = tools.iter().find(|tool| is_near_miss(&glob.pattern(), tool))?;
        (!tools.iter().any(|tool| glob.matches(tool))).then(|| (glob.pattern(), *meant))
    }
}

impl std::fmt::Display for ToolPattern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Glob(glob) => write!(formatter, "`{glob}`"),
            Self::Group((name, _)) => write!(formatter, "the tools in `group:{name}`"),
            Self::Added => formatter.write_str("the tools of plugins and MCP servers"),
        }
    }
}

impl TryFrom<String> for ToolPattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        let pattern = pattern.trim().to_lowercase();
        match (pattern.as_str(), pattern.strip_prefix("group:")) {
            ("group:plugins" | "bundle-mcp", _) => Ok(Self::Added),
            (_, Some(group)) => match GROUPS.iter().find(|(name, _)| *name == group) {
                Some(group) => Ok(Self::Group(group)),
                None => Err(format!(
                    "there is no group `{group}`; choose plugins, {}",
                    headstall_types::text::list(GROUPS.map(|(name, _)| name))
                )),
            },
            (glob, None) => Ok(Self::Glob(tool_glob(glob))),
        }
    }
}

/// The names in an allow list that allow `tool`. `write` or `edit` also allows `apply_patch`, since
/// a patch is checked file by file.
pub fn implying(tool: &str) -> impl Iterator<Item = &str> {
    ["write", "edit"].into_iter().filter(move |_| tool == "apply_patch").chain([tool])
}

/// OpenClaw also takes `bash`, which is pi's name for `exec`, and `automations` for `cron`.
pub fn tool_glob(glob: &str) -> WildMatch {
    WildMatch::new_case_insensitive(match &*glob.trim().to_lowercase() {
        "bash" => "exec",
        "automations" => "cron",
        glob => glob,
    })
}

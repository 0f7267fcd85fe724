//! OpenClaw's `sandbox` and `tools.sandbox`, supported where the jail and the tool lists can be
//! equally strict.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::exec_policy::ExecHost;
use crate::tools::{ToolPattern, denies, implying, names};
use crate::{Agent, Config};

/// What OpenClaw gives a sandboxed agent by default, with the searches that `read` implies.
const DEFAULT_TOOLS: [&str; 9] =
    ["apply_patch", "edit", "exec", "find", "grep", "ls", "process", "read", "write"];
const WRITING_TOOLS: [&str; 6] =
    ["apply_patch", "edit", "exec", "image_generate", "process", "write"];

/// Keys that only loosen a container, or that the jail satisfies whatever their value.
const SATISFIED: [&str; 8] = [
    "browser",
    "docker",
    "mode",
    "prune",
    "scope",
    "sessionToolsVisibility",
    "workspaceAccess",
    "workspaceRoot",
];
const SATISFIED_FOR_DOCKER: [&str; 15] = [
    "capDrop",
    "containerPrefix",
    "dangerouslyAllowContainerNamespaceJoin",
    "dangerouslyAllowExternalBindSources",
    "dangerouslyAllowReservedContainerTargets",
    "dns",
    "env",
    "extraHosts",
    "gpus",
    "image",
    "network",
    "readOnlyRoot",
    "setupCommand",
    "tmpfs",
    "workdir",
];

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct SandboxSection {
    /// Unless it is `off`, commands never run outside the jail, and `tools.sandbox.tools` holds.
    mode: Option<SandboxMode>,
    /// With `ro`, the agent has no tool that can write. `none` is refused.
    workspace_access: Option<WorkspaceAccess>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum SandboxMode {
    Off,
    NonMain,
    All,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum WorkspaceAccess {
    None,
    Ro,
    Rw,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct SandboxToolsSection {
    /// The tools of an agent whose `sandbox` is on.
    tools: SandboxTools,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct SandboxTools {
    /// In place of the tools for files and commands.
    allow: Option<Vec<ToolPattern>>,
    /// Added to those.
    also_allow: Option<Vec<ToolPattern>>,
    /// Never these.
    deny: Option<Vec<ToolPattern>>,
}

impl Agent {
    pub(crate) fn is_sandboxed(&self) -> bool {
        let mode = self.setting(|scope| scope.settings.sandbox.mode);
        mode.is_some_and(|(mode, _)| mode != SandboxMode::Off)
    }
}

#[doc(hidden)]
impl Config {
    /// Whether a setting of OpenClaw's says that some agent's commands must be confined.
    pub fn demands_jail(&self) -> bool {
        let mut levels =
            self.scopes().map(|scope| &scope.settings.tools).chain([&self.sections.tools]);
        self.agents().any(|agent| agent.is_sandboxed())
            || levels.any(|level| level.exec.host == Some(ExecHost::Sandbox))
    }

    pub(crate) fn sandbox_allows(&self, agent: &Agent, tool: &str) -> bool {
        if !agent.is_sandboxed() {
            return true;
        }
        let list = |pick: fn(&SandboxTools) -> Option<&[ToolPattern]>| {
            let own = agent.setting(|scope| pick(&scope.settings.tools.sandbox.tools));
            own.map(|(own, _)| own).or(pick(&self.sections.tools.sandbox.tools)).unwrap_or_default()
        };
        let (allow, also_allow, deny) = (
            list(|lists| lists.allow.as_deref()),
            list(|lists| lists.also_allow.as_deref()),
            list(|lists| lists.deny.as_deref()),
        );
        let access = agent.setting(|scope| scope.settings.sandbox.workspace_access);
        let may_write = access.is_some_and(|(access, _)| access == WorkspaceAccess::Rw);
        let is_allowed = (allow.is_empty() && DEFAULT_TOOLS.contains(&tool))
            || implying(tool).any(|one| names(allow, one) || names(also_allow, one));
        is_allowed && !denies(deny, tool) && (may_write || !WRITING_TOOLS.contains(&tool))
    }
}

/// The advice for an agent's `own` sandbox, if together with `defaults` it is stricter than the
/// jail.
pub fn remedy(own: &Value, defaults: &Value) -> Option<String> {
    let setting = |key| own.get(key).or(defaults.get(key)).and_then(Value::as_str);
    if setting("mode").is_none_or(|mode| mode == "off") {
        return None;
    }
    if setting("workspaceAccess").is_none_or(|access| access == "none") {
        return Some(
            "it hides the workspace, which Headstall's jail shows; set workspaceAccess to \"rw\" \
             or \"ro\""
                .into(),
        );
    }
    let fields = |object: &Value| object.as_object().cloned().into_iter().flatten();
    let unmet = [own, defaults].into_iter().find_map(|sandbox| {
        let outer = fields(sandbox).find(|(key, value)| match &**key {
            "backend" => value != "docker" && value != "podman",
            key => !SATISFIED.contains(&key),
        });
        let inner = fields(&sandbox["docker"]).find(|(key, value)| match &**key {
            // A mount only exposes more files, unless it hides a part of the workspace.
            "binds" => {
                let workdir = sandbox["docker"]["workdir"].as_str().unwrap_or("/workspace");
                value.to_string().contains(&format!(":{workdir}"))
            }
            key => !SATISFIED_FOR_DOCKER.contains(&key),
        });
        outer.map(|(key, _)| key).or(inner.map(|(key, _)| format!("docker.{key}")))
    })?;
    Some(format!(
        "the jail has no `{unmet}`; remove that key, and see `limits` for memory and processes"
    ))
}

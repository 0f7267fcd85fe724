//! The `tools` and `programs` sections.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{Config, is_near_miss};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct ToolsSection {
    allow: Option<Vec<ToolGlob>>,
    deny: Vec<ToolGlob>,
    pub exec: ExecSection,
}

impl ToolsSection {
    pub fn allows(&self, tool: &str) -> bool {
        let names = |globs: &[ToolGlob]| globs.iter().any(|glob| glob.0.matches(tool));
        self.allow.as_deref().is_none_or(names) && !names(&self.deny)
    }
}

impl Config {
    /// A slip in a denied name would leave the tool allowed.
    pub(crate) fn check_tool_names(&self, tools: &[&str]) -> crate::Result<()> {
        let ToolsSection { allow, deny, .. } = &self.sections.tools;
        for (list, globs) in [("allow", allow.as_deref().unwrap_or_default()), ("deny", deny)] {
            for ToolGlob(glob) in
                globs.iter().filter(|glob| !tools.iter().any(|tool| glob.0.matches(tool)))
            {
                if let Some(meant) = tools.iter().find(|tool| is_near_miss(&glob.pattern(), tool)) {
                    let message = format!("there is no tool `{glob}`; did you mean `{meant}`?");
                    return Err(self.error_at(&["tools", list], message));
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct ToolGlob(WildMatch);

impl TryFrom<String> for ToolGlob {
    type Error = &'static str;

    fn try_from(glob: String) -> Result<Self, Self::Error> {
        match glob.trim().to_lowercase().as_str() {
            group if group.starts_with("group:") => Err("groups are not supported; name each tool"),
            // pi's name for it, which OpenClaw also takes.
            "bash" => Ok(Self(WildMatch::new("exec"))),
            glob => Ok(Self(WildMatch::new_case_insensitive(glob))),
        }
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ExecSection {
    pub unjailed: Unjailed,
    /// Folders that commands may read beside the system's, such as a toolchain.
    pub read_only_paths: Vec<String>,
    /// Added to the cleared environment.
    pub env: BTreeMap<String, String>,
    /// A delegated cgroup, under which each command gets one of its own.
    pub cgroup: Option<String>,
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

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct ProgramsSection {
    pub bwrap: Option<Program>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(expecting = "an object such as { command: \"/usr/bin/name\" }")]
pub struct Program {
    pub command: String,
}

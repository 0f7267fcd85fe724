//! The `mcp` section.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{CatalogMode, Config, Secret};
use crate::Result;
use crate::limits::Millis;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct McpSection {
    pub servers: IndexMap<String, McpServer>,
}

/// A server has either a `command` or a `url`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct McpServer {
    pub enabled: Option<bool>,
    /// A program that speaks MCP on stdin and stdout. It runs in the jail.
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, Secret>,
    /// Folders that the program may read beside the workspace and its own installation.
    pub read_only_paths: Vec<String>,
    /// A streamable HTTP endpoint.
    pub url: Option<String>,
    pub headers: BTreeMap<String, Secret>,
    /// `stdio` or `streamable-http`, which `command` and `url` imply.
    pub transport: Option<String>,
    /// Another name for `transport`.
    pub r#type: Option<String>,
    pub connection_timeout_ms: Option<Millis>,
    /// In place of `limits.toolTimeoutMs`.
    pub request_timeout_ms: Option<Millis>,
    pub tool_filter: ToolFilter,
    pub catalog_mode: CatalogMode,
}

/// Globs over the server's own names for its tools.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct ToolFilter {
    include: Vec<String>,
    exclude: Vec<String>,
}

impl ToolFilter {
    pub fn keeps(&self, tool: &str) -> bool {
        let names = |globs: &[String]| {
            globs.iter().any(|glob| WildMatch::new_case_insensitive(glob.trim()).matches(tool))
        };
        (self.include.is_empty() || names(&self.include)) && !names(&self.exclude)
    }
}

impl Config {
    /// Those that are enabled.
    pub(crate) fn mcp_servers(&self) -> impl Iterator<Item = (&String, &McpServer)> {
        self.sections.mcp.servers.iter().filter(|(_, server)| server.enabled != Some(false))
    }

    pub(super) fn check_mcp_servers(&self) -> Result<()> {
        match self.mcp_servers().find(|(_, one)| one.command.is_some() == one.url.is_some()) {
            Some((name, _)) => {
                Err(self.error_at(&["mcp", "servers", name], "give either a `command` or a `url`"))
            }
            None => Ok(()),
        }
    }
}

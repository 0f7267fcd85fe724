//! The `mcp` section.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use headstall_types::Result;
use headstall_types::limits::Millis;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;
use wildmatch::WildMatch;

use super::hosts::{HostPattern, Origins};
use super::{CatalogMode, Config, Secret};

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
    /// The folder that the program starts in. By default, one of its own.
    pub cwd: Option<String>,
    /// Another name for `cwd`.
    working_directory: Option<String>,
    /// What the program may reach by HTTP and HTTPS.
    pub hosts: Vec<HostPattern>,
    /// Where a granted host's requests go. This is the only way to a private address.
    pub origins: Origins,
    /// Folders that the program may read beside its own installation.
    pub read_only_paths: Vec<String>,
    /// An endpoint that speaks Streamable HTTP or SSE.
    pub url: Option<String>,
    pub headers: BTreeMap<String, Secret>,
    /// Tells the server whose call it is: in the headers `Headstall-Tenant`, `Headstall-Session` and
    /// `Headstall-User`, or for a program in the variables `HEADSTALL_TENANT` and so on.
    pub identify: bool,
    /// `oauth` sends the token of `headstall mcp login`.
    auth: Option<McpAuth>,
    oauth: McpOAuth,
    /// `stdio`, `streamable-http` or `sse`. Without it, a `url` is tried as each of the last two.
    transport: Option<String>,
    /// Another name for `transport`.
    r#type: Option<String>,
    pub connection_timeout_ms: Option<Millis>,
    /// In place of `limits.toolTimeoutMs`.
    pub request_timeout_ms: Option<Millis>,
    pub tool_filter: ToolFilter,
    pub catalog_mode: CatalogMode,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum McpAuth {
    OAuth,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct McpOAuth {
    /// The scopes to ask for, with spaces between. By default, those that the server names.
    pub scope: Option<String>,
    /// Where the browser comes back. By default, a port of 127.0.0.1.
    pub redirect_url: Option<String>,
    /// The address of a client ID metadata document, for a server that takes one.
    pub client_metadata_url: Option<String>,
    /// For a server that registers no clients by itself.
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    /// Only `shared` works.
    identity: Option<String>,
    /// OpenClaw's name for a login, which changes nothing.
    #[serde(rename = "authProfileId")]
    _auth_profile_id: Option<String>,
}

pub enum McpTransport {
    StreamableHttp,
    Sse,
}

impl McpServer {
    /// A program that an editor names. A project's files may have set it, so it reads no variable.
    pub fn editors_program(
        command: &str,
        args: &[String],
        env: impl Iterator<Item = (String, String)>,
    ) -> Self {
        let keep_workspace =
            |word: String| word.replace("$${workspaceFolder}", "${workspaceFolder}");
        let args = args.iter().map(|word| keep_workspace(escaped(word))).collect();
        Self { command: Some(escaped(command)), args, env: literal(env), ..Self::default() }
    }

    /// The same for a remote server.
    pub fn editors_remote(
        url: &str,
        transport: McpTransport,
        headers: impl Iterator<Item = (String, String)>,
    ) -> Self {
        let transport = match transport {
            McpTransport::StreamableHttp => "streamable-http",
            McpTransport::Sse => "sse",
        };
        let (url, transport) = (Some(escaped(url)), Some(transport.into()));
        Self { url, transport, headers: literal(headers), ..Self::default() }
    }

    pub fn cwd(&self) -> Option<&str> {
        self.cwd.as_deref().or(self.working_directory.as_deref()).map(str::trim)
    }

    /// The transport that the config names for the server's `url`, if any.
    pub fn transport(&self) -> Option<McpTransport> {
        match self.transport.as_ref().or(self.r#type.as_ref())?.trim() {
            "streamable-http" | "http" => Some(McpTransport::StreamableHttp),
            "sse" => Some(McpTransport::Sse),
            _ => None,
        }
    }

    /// The server's OAuth settings, if it uses OAuth.
    pub fn oauth(&self) -> anyhow::Result<Option<&McpOAuth>> {
        // If the config wants a login for each sender, one person's login must not be shared.
        ensure!(
            self.auth.is_none() || self.oauth.identity.as_deref().is_none_or(|who| who == "shared"),
            "Headstall keeps one login for each server; set its oauth.identity to \"shared\""
        );
        Ok(self.auth.map(|_| &self.oauth))
    }
}

fn escaped(text: &str) -> String {
    text.replace("${", "$${")
}

fn literal(pairs: impl Iterator<Item = (String, String)>) -> BTreeMap<String, Secret> {
    pairs.map(|(name, value)| (name, Secret::Literal(value))).collect()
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

#[doc(hidden)]
impl Config {
    /// The MCP servers that are enabled.
    pub fn mcp_servers(&self) -> impl Iterator<Item = (&String, &McpServer)> {
        self.sections.mcp.servers.iter().filter(|(_, server)| server.enabled != Some(false))
    }

    /// Adds a server, unless the config has one of this name, even one that is switched off.
    pub fn add_mcp_server(&mut self, name: String, server: McpServer) {
        self.sections.mcp.servers.entry(name).or_insert(server);
    }

    pub fn mcp_url(&self, server: &McpServer) -> anyhow::Result<Url> {
        let url = self.expand(server.url.as_deref().unwrap_or_default())?;
        Url::parse(&url).context("its `url` is wrong")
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

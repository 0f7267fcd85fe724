//! The tools of MCP servers. Each session has connections of its own, which outlast its turns.

mod connect;
mod login;
mod remote;
mod sse;
mod stdio;
mod tokens;
mod tool;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use headstall_config::{Config, Home, McpServer};
use headstall_jail::Jail;
use headstall_jail::workspace::Workspace;
use headstall_net::Clients;
use headstall_types::ids::SessionKey;
use headstall_types::pool::Pool;
use headstall_types::{TenantId, text};
use tokio::time::timeout;

use self::connect::{ConnectParams, Connection};
pub use self::login::McpLogin;
use super::SessionRules;
use super::catalog::Listing;

/// A server may start a JavaScript engine from a cold disk.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// At ten tools a page, this many pages would fill `limits.sourceTools`.
const MAX_PAGES: usize = 200;
/// The limit for one message from a server, with room for a few images.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub struct Servers {
    pub(super) jail: Arc<Jail>,
    clients: Arc<Clients>,
    home: Home,
    /// The open connections, by session, server and workspace.
    connections: Pool<(SessionKey, String, PathBuf), Connection>,
}

impl Servers {
    pub fn new(config: &Config, jail: Arc<Jail>, clients: Arc<Clients>, home: Home) -> Self {
        let connections = Pool::new(config.sections.limits.program_idle_ms.duration());
        Self { jail, clients, home, connections }
    }

    /// Ends a session's connections.
    pub async fn forget(&self, key: &SessionKey) {
        self.connections.remove_where(|(session, ..)| session == key).end().await;
    }

    /// Ends a tenant's connections that no turn is using.
    pub async fn release_idle(&self, tenant: &TenantId) {
        self.connections.remove_idle_where(|(session, ..)| session.tenant == *tenant).end().await;
    }

    pub(super) async fn list(&self, rules: &SessionRules, workspace: &Workspace) -> Vec<Listing> {
        let servers = rules.config.mcp_servers();
        let attempts = servers.map(|(name, server)| ConnectParams {
            servers: self,
            rules,
            name,
            server,
            workspace,
        });
        join_all(Vec::from_iter(attempts).into_iter().map(|params| self.list_one(params))).await
    }

    async fn list_one(&self, params: ConnectParams<'_>) -> Listing {
        let slot =
            (params.rules.key.clone(), params.name.to_owned(), params.workspace.path().to_owned());
        let ask = async {
            if let Some(kept) = self.connections.get(&slot)
                && let Ok(listing) = tools_of(&kept, &params).await
            {
                return Ok(listing);
            }
            tools_of(&self.connections.put(slot.clone(), params.connect().await?), &params).await
        };
        let McpServer { connection_timeout_ms, .. } = params.server;
        let limit = connection_timeout_ms.map_or(CONNECT_TIMEOUT, |limit| limit.duration());
        let silence =
            || format!("it was silent for {} ms (connectionTimeoutMs)", limit.as_millis());
        timeout(limit, ask).await.with_context(silence).flatten().unwrap_or_else(|cause| {
            self.connections.remove_where(|other| *other == slot).end_later();
            let cause = text::clip_line(&format!("{cause:#}"));
            vec![Err(format!("leaving out the tools of {}: {cause}", params.source()))]
        })
    }
}

async fn tools_of(
    connection: &Arc<Connection>,
    params: &ConnectParams<'_>,
) -> anyhow::Result<Listing> {
    let listed = connection.client.list_all_tools_with_max_pages(MAX_PAGES).await;
    let mut tools = listed.map_err(|cause| connection.explain(cause))?.items;
    tools.retain(|tool| params.server.tool_filter.keeps(&tool.name));
    let limit = params.rules.config.sections.limits.source_tools;
    ensure!(
        tools.len() <= limit.get(),
        "it has over {limit}; set its toolFilter, or raise limits.sourceTools"
    );
    let tools =
        tools.into_iter().map(|tool| tool::register(tool, connection, params).map(Arc::new));
    Ok(tools.chain(connection.warning.clone().map(Err)).collect())
}

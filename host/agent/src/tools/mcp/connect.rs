//! Reaches one MCP server: a program in the jail, or a URL.

use std::sync::Arc;

use headstall_config::McpServer;
use headstall_jail::workspace::Workspace;
use headstall_jail::{Network, Running, Stderr};
use headstall_types::UserId;
use headstall_types::ids::SessionKey;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceError};

use super::Servers;
use super::remote::Remote;
use crate::tools::SessionRules;

pub type Client = RunningService<RoleClient, ()>;

pub struct Connection {
    pub client: Client,
    pub warning: Option<String>,
    pub program: Option<(Running, Stderr)>,
    /// The server's network, if it is a program in the jail.
    pub network: Option<Arc<Network>>,
    pub remote: Option<Remote>,
}

impl Connection {
    /// Builds the error for a failed request, with the server's tokens redacted.
    pub fn explain(&self, cause: ServiceError) -> anyhow::Error {
        match (&self.remote, cause) {
            (Some(remote), ServiceError::TransportSend(cause)) => remote.explain_transport(&cause),
            (Some(remote), cause) => remote.redacted(cause.to_string()),
            (None, cause) => cause.into(),
        }
    }
}

/// What is needed to connect to one server for one session.
pub struct ConnectParams<'a> {
    pub servers: &'a Servers,
    pub rules: &'a SessionRules,
    pub name: &'a str,
    pub server: &'a McpServer,
    pub workspace: &'a Workspace,
}

impl ConnectParams<'_> {
    pub fn source(&self) -> String {
        format!("MCP server `{}`", self.name)
    }

    /// What the server is told of who is calling, if its entry has `identify`. The connection is one
    /// session's, so this never changes.
    pub fn identity(&self) -> [(&'static str, Option<&str>); 3] {
        let SessionKey { tenant, user, session } = &self.rules.key;
        let user = user.as_ref().map(UserId::as_str);
        [("tenant", Some(tenant.as_str())), ("session", Some(session.as_str())), ("user", user)]
    }

    pub async fn connect(&self) -> anyhow::Result<Connection> {
        match &self.server.command {
            Some(command) => self.start(command).await,
            None => self.call().await,
        }
    }
}

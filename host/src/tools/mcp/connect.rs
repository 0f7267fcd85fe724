//! Reaches one MCP server: a program in the jail, or a URL.

use std::collections::BTreeMap;

use anyhow::{anyhow, bail, ensure};
use rmcp::service::RunningService;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleClient, ServiceError, ServiceExt};

use super::remote::Remote;
use super::{MAX_MESSAGE_BYTES, Servers};
use crate::config::{McpServer, Secret, Unjailed};
use crate::home::create_private_dir;
use crate::ids::SessionKey;
use crate::jail::{Complaints, Install, Job, Running};
use crate::workspace::Workspace;
use crate::{Config, text};

pub type Client = RunningService<RoleClient, ()>;

pub struct Connection {
    pub client: Client,
    pub warning: Option<String>,
    pub program: Option<(Running, Complaints)>,
    pub remote: Option<Remote>,
}

impl Connection {
    /// Words a failed request, with none of the server's tokens.
    pub fn explain(&self, cause: ServiceError) -> anyhow::Error {
        match (&self.remote, cause) {
            (Some(remote), ServiceError::TransportSend(cause)) => remote.explain_transport(&cause),
            (Some(remote), cause) => remote.redacted(cause.to_string()),
            (None, cause) => cause.into(),
        }
    }
}

/// One server, for one session.
pub struct Dial<'a> {
    pub servers: &'a Servers,
    pub config: &'a Config,
    pub name: &'a str,
    pub server: &'a McpServer,
    pub key: &'a SessionKey,
    pub workspace: &'a Workspace,
}

impl Dial<'_> {
    pub fn source(&self) -> String {
        format!("MCP server `{}`", self.name)
    }

    pub async fn connect(&self) -> anyhow::Result<Connection> {
        match &self.server.command {
            Some(command) => self.start(command).await,
            None => self.call().await,
        }
    }

    async fn start(&self, command: &str) -> anyhow::Result<Connection> {
        let Self { servers, config, server, workspace, .. } = self;
        let found = which::which(config.resolve_program(command)).map_err(|_| {
            anyhow!("there is no program `{command}`; install it, or give its whole path")
        })?;
        let arguments =
            server.args.iter().map(|word| config.expand(word)).collect::<Result<Vec<_>, _>>()?;
        let mut install = Install::of(&found, &arguments);
        install
            .read_only
            .extend(server.read_only_paths.iter().map(|path| config.resolve_path(path)));

        let bwrap = servers.jail.bwrap(workspace).await;
        let warning = bwrap
            .as_ref()
            .err()
            .map(|why| format!("{} runs outside the jail, because {why}", self.source()));
        let may_run = bwrap.is_ok() || config.sections.tools.exec.unjailed != Unjailed::Deny;
        ensure!(may_run, "it cannot be jailed, and tools.exec.unjailed is \"deny\"");
        let state = servers
            .home
            .program_state(self.key)
            .join(format!("mcp-{}", text::plain_name(self.name)));
        create_private_dir(&state)?;
        let mut job = Job::of(install, bwrap.as_deref().ok(), workspace, &state);
        job.words.extend(arguments.into_iter().map(Into::into));
        job.environment.extend(self.reveal(&server.env)?);
        let mut program = servers.jail.start(job)?;

        let (input, output, complaints) = program.take_pipes()?;
        let transport =
            AsyncRwTransport::new_client(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
        match ().serve(transport).await {
            Ok(client) => Ok(Connection {
                client,
                warning,
                program: Some((program, complaints)),
                remote: None,
            }),
            Err(cause) => {
                drop(program);
                bail!(
                    "it did not start ({cause}), and said: {}. In the jail it has no network, and \
                     reads only the workspace, its installation and its readOnlyPaths",
                    complaints.last_words().await
                )
            }
        }
    }

    pub(super) fn reveal(
        &self,
        values: &BTreeMap<String, Secret>,
    ) -> anyhow::Result<Vec<(String, String)>> {
        values.iter().map(|(name, value)| Ok((name.clone(), self.config.reveal(value)?))).collect()
    }
}

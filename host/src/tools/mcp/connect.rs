//! Reaches one MCP server: a program in the jail, or a streamable HTTP endpoint.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, anyhow, bail, ensure};
use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use url::Url;

use super::Servers;
use crate::config::{McpServer, Secret, Unjailed};
use crate::home::create_private_dir;
use crate::ids::SessionKey;
use crate::jail::{Complaints, Install, Job, Running};
use crate::workspace::Workspace;
use crate::{Config, text};

/// One message from a server: room for a few images.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub struct Connection {
    pub client: RunningService<RoleClient, ()>,
    pub warning: Option<String>,
    pub program: Option<(Running, Complaints)>,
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
        let McpServer { command, url, transport, r#type, .. } = self.server;
        if transport.iter().chain(r#type).any(|transport| transport.trim() == "sse") {
            bail!(
                "Headstall does not speak the old `sse` transport; use its streamable HTTP address"
            );
        }
        match command {
            Some(command) => self.start(command).await,
            None => self.call(url.as_deref().unwrap_or_default()).await,
        }
    }

    async fn call(&self, url: &str) -> anyhow::Result<Connection> {
        let url = Url::parse(&self.config.expand(url)?).context("its `url` is wrong")?;
        let headers = self.reveal(&self.server.headers)?.into_iter();
        let headers = headers.map(|(name, value)| Ok((name.try_into()?, value.try_into()?)));
        let headers: anyhow::Result<HashMap<_, _>> = headers.collect();
        let mut settings = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .custom_headers(headers.context("its `headers` are wrong")?);
        (settings.max_sse_event_size, settings.max_json_response_size) =
            (MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES);
        let http = self.servers.clients.trusting(&url).await?.clone();
        let client = ().serve(StreamableHttpClientTransport::with_client(http, settings)).await;
        // A query may hold a token.
        let origin = url.origin().ascii_serialization();
        let client =
            client.map_err(|cause| anyhow!(cause.to_string().replace(url.as_str(), &origin)))?;
        Ok(Connection { client, warning: None, program: None })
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
            Ok(client) => Ok(Connection { client, warning, program: Some((program, complaints)) }),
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

    fn reveal(&self, values: &BTreeMap<String, Secret>) -> anyhow::Result<Vec<(String, String)>> {
        values.iter().map(|(name, value)| Ok((name.clone(), self.config.reveal(value)?))).collect()
    }
}

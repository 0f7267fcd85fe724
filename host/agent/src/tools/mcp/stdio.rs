//! An MCP server that is a program, in the jail.
//!
//! Interpreters load code and settings from the folder that they start in, and an agent can write
//! its workspace. So a server starts in a folder of its own. A server with something to leak, such
//! as a token, also loads no code from the workspace, and sees the workspace only if its entry asks
//! to.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use headstall_config::home::create_private_dir;
use headstall_config::{Grantee, Secret, Unjailed};
use headstall_jail::workspace::Trace;
use headstall_jail::{BindMount, Install, JAILED_HOME, Job, Network};
use headstall_net::egress;
use headstall_types::text;
use rmcp::ServiceExt;
use rmcp::transport::async_rw::AsyncRwTransport;

use super::MAX_MESSAGE_BYTES;
use super::connect::{ConnectParams, Connection};

/// Stands for the workspace, as in editors' settings for MCP.
const WORKSPACE: &str = "${workspaceFolder}";

const CODE_EXTENSIONS: [&str; 14] =
    ["cjs", "dll", "go", "jar", "js", "mjs", "mts", "php", "pl", "py", "pyz", "rb", "sh", "ts"];

/// Variables that tell a loader, an interpreter or a launcher where code or its settings are.
const LOADER_VARIABLES: [&str; 16] = [
    "BASH_ENV",
    "CLASSPATH",
    "GEM_PATH",
    "HOME",
    "JAVA_TOOL_OPTIONS",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "NODE_OPTIONS",
    "NODE_PATH",
    "PATH",
    "PERL5LIB",
    "PYTHONHOME",
    "PYTHONPATH",
    "RUBYLIB",
    "UV_PROJECT",
    "VIRTUAL_ENV",
];

/// A server's entry, with its variables and the workspace filled in.
struct Launch {
    install: Install,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    /// The folder to start in. `None` stands for the server's own home.
    folder: Option<PathBuf>,
    sees_workspace: bool,
}

impl ConnectParams<'_> {
    pub(super) async fn start(&self, command: &str) -> anyhow::Result<Connection> {
        let Self { servers, rules, workspace, .. } = self;
        let Launch { install, arguments, environment, folder, sees_workspace } =
            self.prepare(command)?;
        let bwrap = servers.jail.bwrap(workspace).await;
        let warning = bwrap
            .as_ref()
            .err()
            .map(|why| format!("{} runs outside the jail, because {why}", self.source()));
        let may_run = bwrap.is_ok() || rules.config.sections.tools.exec.unjailed != Unjailed::Deny;
        ensure!(may_run, "it cannot be jailed, and tools.exec.unjailed is \"deny\"");
        let homes = servers.home.program_state(&rules.key);
        let state = homes.join(format!("mcp-{}", text::plain_name(self.name)));
        create_private_dir(&state)?;

        let mut job = Job::of(install, bwrap.as_deref().ok(), workspace, &state);
        let home = if bwrap.is_ok() { JAILED_HOME.into() } else { state.clone() };
        let enter = ["/bin/sh", "-c", r#"cd "$0" && unset OLDPWD && exec "$@""#].map(Into::into);
        job.words.splice(..0, enter.into_iter().chain([folder.unwrap_or(home).into()]));
        job.words.extend(arguments.into_iter().map(Into::into));
        if !sees_workspace {
            let empty = homes.join("empty");
            create_private_dir(&empty)?;
            job.bind_mounts.push(BindMount {
                file: empty,
                at: workspace.path().into(),
                is_writable: false,
            });
        }
        let network = self.network(job.bwrap).await?;
        if let Some(network) = &network {
            rules.apply_to(network, Grantee::McpServer(self.name.into()));
            job.environment.extend(egress::variables());
        }
        job.environment.extend(environment);
        for (name, value) in self.identity().into_iter().filter(|_| self.server.identify) {
            let name = format!("HEADSTALL_{}", name.to_uppercase());
            job.environment.push((name, value.unwrap_or_default().into()));
        }
        let mut program = servers.jail.start(Job { network: network.clone(), ..job }).await?;

        let (input, output, stderr) = program.take_pipes()?;
        let transport =
            AsyncRwTransport::new_client(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
        let client = match ().serve(transport).await {
            Ok(client) => client,
            Err(cause) => {
                drop(program);
                let refusals = network.iter().flat_map(|network| network.proxy().take_failures());
                let refusals = refusals.map(|failure| failure.message);
                let hint = refusals.reduce(|all, one| format!("{all} {one}")).unwrap_or(format!(
                    "It starts in a folder of its own, and reads only its installation, its \
                     readOnlyPaths and what is named from {WORKSPACE}."
                ));
                bail!("it did not start ({cause}). {hint} It said: {}", stderr.tail().await)
            }
        };
        Ok(Connection { client, warning, program: Some((program, stderr)), remote: None, network })
    }

    /// Each server has its own network, so that no command can use its hosts or reach its ports.
    async fn network(&self, bwrap: Option<&Path>) -> anyhow::Result<Option<Arc<Network>>> {
        let Some(bwrap) = bwrap else { return Ok(None) };
        match Network::create(bwrap).await {
            Err(_) if self.server.hosts.is_empty() => Ok(None),
            network => network.map(Some).context("this system's jail cannot give it `hosts`"),
        }
    }

    fn prepare(&self, command: &str) -> anyhow::Result<Launch> {
        let (config, server) = (&self.rules.config, self.server);
        let workspace = self.workspace.path().to_string_lossy();
        let expand = |text: &str| self.expand(text, &workspace);
        let program = config.resolve_program(&expand(command)?);
        let found = Install::find(&program, self.workspace).ok_or_else(|| {
            anyhow!(
                "there is no program `{command}`; install it outside the workspace, or give its \
                 whole path"
            )
        })?;
        let arguments = server.args.iter().map(|word| match word.trim() {
            "." | "./" if server.cwd().is_none() => Ok(workspace.to_string()),
            word => expand(word),
        });
        let arguments = arguments.collect::<anyhow::Result<Vec<_>>>()?;
        let environment = server.env.iter().map(|(name, value)| match value {
            Secret::Text(text) if text.contains(WORKSPACE) => Ok((name.clone(), expand(text)?)),
            value => Ok((name.clone(), config.reveal(value)?)),
        });
        let environment = environment.collect::<anyhow::Result<_>>()?;
        let folder = server.cwd().map(expand).transpose()?.map(|path| config.resolve_path(&path));
        let folder = folder.map(std::path::absolute).transpose()?;

        let mut install = Install::of(&found, &arguments, self.workspace);
        let more = server.read_only_paths.iter().map(|path| config.resolve_path(path));
        install.read_only.extend(more.chain(folder.clone()));
        let mut launch = Launch { install, arguments, environment, folder, sees_workspace: true };

        let has_secret_argument =
            server.args.iter().any(|word| word.replace(WORKSPACE, "").contains("${"));
        let is_privileged =
            !server.env.is_empty() || !server.hosts.is_empty() || has_secret_argument;
        let is_trusted = server.cwd() == Some(WORKSPACE) && !config.is_confined();
        if is_privileged && !is_trusted {
            self.refuse_code_from_workspace(&found, &launch)?;
            let values = launch.environment.iter().map(|(_, value)| value);
            let is_named =
                launch.arguments.iter().chain(values).any(|text| text.contains(&*workspace));
            // If the workspace is the home folder, hiding it would also hide an installation in a
            // dot folder.
            let holds_it =
                launch.install.read_only.iter().any(|path| path.starts_with(&*workspace));
            launch.sees_workspace = is_named || holds_it;
        }
        Ok(launch)
    }

    fn expand(&self, text: &str, workspace: &str) -> anyhow::Result<String> {
        let kept = self.rules.config.expand(&text.replace(WORKSPACE, &format!("${WORKSPACE}")))?;
        Ok(kept.replace(WORKSPACE, workspace))
    }

    fn refuse_code_from_workspace(&self, found: &Path, launch: &Launch) -> anyhow::Result<()> {
        let can_change =
            |path: &Path| path.is_absolute() && self.workspace.can_change(&Trace::of(path));
        let mut code = vec![found.to_owned()];
        code.extend(
            launch.install.read_only.iter().filter(|path| !launch.names_as_data(path)).cloned(),
        );
        code.extend(launch.folder.clone());
        for (written, word) in self.server.args.iter().zip(&launch.arguments) {
            // A bare path may well be a project to run, as in `uv --directory PATH`.
            code.extend(
                paths_in(word).filter(|path| !written.contains(WORKSPACE) || is_code(path)),
            );
        }
        let loaders =
            launch.environment.iter().filter(|(name, _)| LOADER_VARIABLES.contains(&&**name));
        code.extend(loaders.flat_map(|(_, value)| paths_in(value)));

        let Some(path) = code.iter().find(|path| can_change(path)) else { return Ok(()) };
        let waiver = match self.rules.config.is_confined() {
            true => String::new(),
            false => {
                format!(". To trust the workspace with them, set its `cwd` to \"{WORKSPACE}\"")
            }
        };
        bail!(
            "it could load code from {}, which an agent can change, and so give away its `env` or \
             `hosts`. Install it outside the workspace, and name its data there from \
             {WORKSPACE}{waiver}",
            path.display()
        )
    }
}

impl Launch {
    /// Whether `path` is itself an argument. [`Install`] treats every such file as a script, though
    /// it may be data.
    fn names_as_data(&self, path: &Path) -> bool {
        self.arguments.iter().any(|word| path == Path::new(word))
    }
}

/// The whole text, and the parts of an option or a list such as `--from=A` and `A:B`.
fn paths_in(text: &str) -> impl Iterator<Item = PathBuf> {
    let parts = text.split(['=', ':', ',']).flat_map(|part| part.split(' ').chain([part]));
    parts.chain([text]).map(PathBuf::from)
}

fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|extension| CODE_EXTENSIONS.iter().any(|code| extension == *code))
}

//! `exec`: a shell command, in the jail.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use headstall_config::home::create_private_dir;
use headstall_config::{Grantee, Unjailed};
use headstall_jail::{Jail, Job, Network, Running, activation, shell};
use headstall_net::egress;
use headstall_types::limits::Limits;
use headstall_types::{Content, Error};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::timeout;

use super::background::Started;
use super::process::ProcessTool;
use super::tail::Tail;
use super::{Tool, ToolContext, ToolError, hints, live_output};

/// How long to wait for the last output of a command that has ended. Only a process that left an
/// unjailed command's group can hold the pipe open that long.
const DRAIN: Duration = Duration::from_secs(1);

pub struct Exec {
    pub jail: Arc<Jail>,
    pub unjailed: Unjailed,
    pub environment: Vec<(String, String)>,
    pub timeout: Duration,
    pub limits: Limits,
}

/// A script, and where it is to run.
struct Invocation<'a> {
    script: &'a str,
    bwrap: Option<&'a Path>,
    network: Option<Arc<Network>>,
    context: &'a ToolContext,
}

enum Ending {
    Exited(ExitStatus),
    TimedOut,
    /// For one of its tenant's quotas. A notice in its output says which.
    Stopped,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Arguments {
    /// The command, for bash.
    command: String,
    /// Seconds after which the command is killed.
    #[schemars(extend("exclusiveMinimum" = 0))]
    timeout: Option<f64>,
    /// Return at once and leave it running, as for a dev server. Manage it with process.
    #[serde(default)]
    background: bool,
    /// For a harness: an id under which `process` shows its log while it runs in the foreground.
    #[schemars(length(max = 64))]
    session_id: Option<String>,
}

impl Tool for Exec {
    const NAME: &str = "exec";
    const DESCRIPTION: &str = "Run a shell command in the workspace, with no input. It has the \
        localhost that this session's commands share, and HTTP and HTTPS to the hosts that the \
        user allows. Shows the last 2,000 lines or 50 KiB of its output. What it starts ends with it.";
    type Arguments = Arguments;

    async fn needs_approval(&self, context: &ToolContext) -> Option<String> {
        let why = self.jail.bwrap(&context.workspace).await.err();
        let why = why.filter(|_| self.unjailed == Unjailed::Ask)?;
        Some(format!(
            "the command would run outside the jail, because {why}; to waive this question, \
             set tools.exec.unjailed to \"allow\""
        ))
    }

    async fn call(
        &self,
        arguments: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let bwrap = self.jail.bwrap(&context.workspace).await;
        match &bwrap {
            Err(why) if self.unjailed == Unjailed::Deny => {
                return Err(ToolError::new(format!("Commands cannot run, because {why}.")));
            }
            Err(why) => tracing::warn!("running a command outside the jail, because {why}"),
            Ok(_) => {}
        }
        let bwrap = bwrap.as_deref().ok();
        let network = match bwrap {
            Some(bwrap) => context.processes.network(bwrap).await,
            None => None,
        };
        if let Some(network) = &network {
            context.egress.apply_to(network, Grantee::Commands);
        }
        let invocation = Invocation { script: &arguments.command, bwrap, network, context };
        let seconds = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        let limit = arguments.timeout.map(seconds);
        if arguments.background {
            return Ok(vec![self.run_in_background(&invocation, limit).await?.into()]);
        }
        let limit = limit.unwrap_or(self.timeout);
        let tail = Arc::new(Mutex::new(Tail::new(self.limits.exec_output_mib.bytes())));
        arguments.session_id.iter().for_each(|id| context.processes.share_output(id, &tail));
        live_output::offer(&tail);
        let ending = self.run(&invocation, limit, &tail).await.map_err(cannot_run)?;
        let state = (!context.asker.holds_secrets()).then(|| context.exec_state.clone());
        let mut output =
            tokio::task::spawn_blocking(move || tail.lock().finish(state.as_deref())).await?;
        if bwrap.is_some() {
            let hints = hints::for_output(&output).map(|hint| format!("\n[{hint}.]"));
            output += &String::from_iter(hints);
        }

        let failure = match ending {
            Ending::Exited(status) if status.success() && output.is_empty() => {
                return Ok(vec!["(no output)".into()]);
            }
            Ending::Exited(status) if status.success() => return Ok(vec![output.into()]),
            // A shell reports a signal as 128 more than its number.
            Ending::Exited(status)
                if status.signal() == Some(9) || status.code() == Some(128 + 9) =>
            {
                "The command was killed, perhaps for going over limits.execMemoryMib.".into()
            }
            Ending::Exited(status) => format!("The command failed with {status}."),
            Ending::Stopped => "The command did not finish.".into(),
            Ending::TimedOut => {
                format!("The command was killed after {} seconds.", limit.as_secs_f64())
            }
        };
        Err(ToolError::new(format!("{}\n\n{failure}", output.trim_end()).trim_start_matches('\n')))
    }
}

impl Exec {
    /// Returns the command, and its stdout and stderr together.
    async fn start(
        &self,
        invocation: &Invocation<'_>,
        stdin: Stdio,
    ) -> io::Result<(Running, pipe::Receiver)> {
        let Invocation { script, bwrap, context, .. } = *invocation;
        create_private_dir(&context.exec_state)?;
        let (reader, output) = io::pipe()?;
        let reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let proxy = invocation.network.iter().flat_map(|_| egress::variables());
        let activated = bwrap.iter().flat_map(|_| activation::variables(&context.workspace));
        let job = Job {
            words: [shell(), "-c", script].map(Into::into).into(),
            environment: proxy.chain(activated).chain(self.environment.clone()).collect(),
            read_only: Vec::new(),
            bind_mounts: Vec::new(),
            program_folder: None,
            shares_caches: true,
            nests: false,
            bwrap,
            network: invocation.network.clone(),
            workspace: &context.workspace,
            state: &context.exec_state,
            stdio: [stdin, output.try_clone()?.into(), output.into()],
        };
        Ok((self.jail.start(job).await?, reader))
    }

    async fn run_in_background(
        &self,
        invocation: &Invocation<'_>,
        limit: Option<Duration>,
    ) -> Result<String, ToolError> {
        let Invocation { script, context, .. } = *invocation;
        if context.tools.find(ProcessTool::NAME).is_none_or(|tool| !tool.is::<ProcessTool>()) {
            return Err(ToolError::new(
                "A background command needs the tool `process`, which this agent may not use. \
                 Leave `background` out.",
            ));
        }
        let start = async {
            let (stdin, writer) = io::pipe()?;
            let writer = pipe::Sender::from_owned_fd(writer.into())?;
            let (running, output) = self.start(invocation, stdin.into()).await?;
            Ok(Started { running, stdin: writer, output })
        };
        let longest = self.limits.background_timeout_ms.duration();
        let limit = limit.map_or(longest, |limit| limit.min(longest));
        let start = async { start.await.map_err(cannot_run) };
        let process = context.processes.start(script, limit, &self.limits, start).await?;
        let is_isolated = invocation.bwrap.is_some() && invocation.network.is_none();
        Ok(format!(
            "Command still running (session {}). Use process to read its output, write to it or \
             kill it.{}",
            process.id,
            if is_isolated {
                " On this system, other commands cannot reach its ports."
            } else {
                ""
            }
        ))
    }

    async fn run(
        &self,
        invocation: &Invocation<'_>,
        limit: Duration,
        tail: &Mutex<Tail>,
    ) -> io::Result<Ending> {
        let (mut running, mut reader) = self.start(invocation, Stdio::null()).await?;
        let mut collect = async || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(count @ 1..) = reader.read(&mut buffer).await {
                tail.lock().push(&buffer[..count]);
            }
        };
        let ended = async {
            tokio::select! {
                status = running.wait() => status,
                () = collect() => running.wait().await,
            }
        };
        let ending = tokio::select! {
            status = ended => Ending::Exited(status?),
            () = invocation.context.asker.sleep(limit) => Ending::TimedOut,
        };
        let ending = if running.stopped_because().is_some() { Ending::Stopped } else { ending };
        let notices = running.end().await;
        let _ = timeout(DRAIN, collect()).await;
        notices.iter().for_each(|notice| tail.lock().push(format!("\n[{notice}]").as_bytes()));
        Ok(ending)
    }
}

fn cannot_run(cause: io::Error) -> Error {
    Error::invalid_request(match cause.kind() {
        io::ErrorKind::ArgumentListTooLong => {
            "The command is too long. Use write for long text.".into()
        }
        _ => format!("Cannot run the command: {cause}."),
    })
}

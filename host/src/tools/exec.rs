//! `exec`: a shell command, in the jail.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::timeout;

use super::tail::Tail;
use super::{Tool, ToolContext, ToolError};
use crate::Content;
use crate::config::Unjailed;
use crate::home::create_private_dir;
use crate::jail::{Jail, Job, shell};

/// How long to wait for the last output of a command that has ended. Only a process that left an
/// unjailed command's group can hold the pipe open that long.
const DRAIN: Duration = Duration::from_secs(1);

pub struct Exec {
    pub jail: Arc<Jail>,
    pub unjailed: Unjailed,
    pub environment: Vec<(String, String)>,
    pub timeout: Duration,
    pub max_output_bytes: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// The command, for bash.
    command: String,
    /// Seconds after which the command is killed.
    #[schemars(extend("exclusiveMinimum" = 0))]
    timeout: Option<f64>,
}

impl Tool for Exec {
    const NAME: &str = "exec";
    const DESCRIPTION: &str = "Run a shell command in the workspace, with no network and no \
        input. Shows the last 2,000 lines or 50 KiB of its output. What it starts ends with it.";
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
        let limit = match arguments.timeout {
            Some(seconds) => Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX),
            None => self.timeout,
        };
        let mut tail = Tail::new(self.max_output_bytes);
        let status =
            self.run(&arguments.command, bwrap.as_deref().ok(), limit, context, &mut tail).await;
        let status = status.map_err(|cause| match cause.kind() {
            io::ErrorKind::ArgumentListTooLong => {
                ToolError::new("The command is too long. Use write for long text.")
            }
            _ => ToolError::new(format!("Cannot run the command: {cause}.")),
        })?;
        let state = (!context.asker.holds_secrets()).then(|| context.exec_state.clone());
        let output = tokio::task::spawn_blocking(move || tail.finish(state.as_deref())).await?;

        let failure = match status {
            Some(status) if status.success() && output.is_empty() => {
                return Ok(vec!["(no output)".into()]);
            }
            Some(status) if status.success() => return Ok(vec![output.into()]),
            // A shell reports a signal as 128 more than its number.
            Some(status) if status.signal() == Some(9) || status.code() == Some(128 + 9) => {
                "The command was killed, perhaps for going over limits.execMemoryMib.".into()
            }
            Some(status) => format!("The command failed with {status}."),
            None => format!("The command was killed after {} seconds.", limit.as_secs_f64()),
        };
        Err(ToolError::new(format!("{}\n\n{failure}", output.trim_end()).trim_start_matches('\n')))
    }
}

impl Exec {
    /// `None` if the command ran out of time.
    async fn run(
        &self,
        script: &str,
        bwrap: Option<&Path>,
        limit: Duration,
        context: &ToolContext,
        tail: &mut Tail,
    ) -> io::Result<Option<ExitStatus>> {
        create_private_dir(&context.exec_state)?;
        let (reader, output) = io::pipe()?;
        let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let job = Job {
            words: [shell(), "-c", script].map(Into::into).into(),
            environment: self.environment.clone(),
            read_only: Vec::new(),
            loans: Vec::new(),
            nests: false,
            bwrap,
            workspace: &context.workspace,
            state: &context.exec_state,
            stdio: [Stdio::null(), output.try_clone()?.into(), output.into()],
        };
        let mut running = self.jail.start(job)?;

        let mut collect = async || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(count @ 1..) = reader.read(&mut buffer).await {
                tail.push(&buffer[..count]);
            }
        };
        let ended = async {
            tokio::select! {
                status = running.wait() => status,
                () = collect() => running.wait().await,
            }
        };
        let status = timeout(limit, ended).await.ok().transpose()?;
        drop(running);
        let _ = timeout(DRAIN, collect()).await;
        Ok(status)
    }
}

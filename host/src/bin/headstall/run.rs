//! `headstall run`.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use headstall::{
    CancellationToken, Error, ErrorCode, Image, Outcome, Result, SessionId, TurnRequest, TurnResult,
};
use tokio::signal::unix::{SignalKind, signal};

use crate::output::note;
use crate::progress::Progress;
use crate::{FAILED, INTERRUPTED, Setup, status_of};

/// Stops an endless pipe. The host holds a prompt to `limits.promptMib`, which is far lower.
const MAX_STDIN_BYTES: usize = 256 << 20;

#[derive(Args)]
pub struct Options {
    /// What the agent should do [default: read from stdin]
    prompt: Vec<String>,
    /// Go on with this session, or start one with this id
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// Use this agent's settings
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Use this model, and no fallbacks
    #[arg(long, value_name = "PROVIDER/MODEL")]
    model: Option<String>,
    /// Run a new session on this harness
    #[arg(long, value_name = "ID")]
    runtime: Option<String>,
    /// Work in this folder [default: the agent's workspace, else the current folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Attach a PNG, JPEG, GIF or WebP image; may be repeated
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// Print one JSON event a line, the last of them the result
    #[arg(long)]
    json: bool,
}

/// Returns the exit status.
pub async fn run(setup: &Setup, options: Options) -> u8 {
    let progress = Arc::new(Progress::new(options.json));
    let session = options.session.clone().unwrap_or_else(SessionId::random);
    let turn = async {
        let tenant = setup.tenant().await?;
        let request = options.into_request()?.session(session.clone()).interrupted_by(on_signal()?);
        Ok(tenant.run(request, progress.clone()).await)
    };
    let result = turn
        .await
        .unwrap_or_else(|error| TurnResult::unstarted(session, Outcome::Failed { error }));
    if let Err(error) = progress.finish(&result) {
        note(format_args!("error: {error}"));
        return FAILED;
    }
    match &result.outcome {
        Outcome::Completed { .. } => 0,
        Outcome::Interrupted => INTERRUPTED,
        Outcome::Failed { error } if result.runtime.is_none() => status_of(error),
        Outcome::Failed { .. } => FAILED,
    }
}

impl Options {
    fn into_request(self) -> Result<TurnRequest> {
        let mut request = TurnRequest::new(if self.prompt.is_empty() {
            read_prompt()?
        } else {
            self.prompt.join(" ")
        });
        for file in &self.image {
            request = request.image(read_image(file)?);
        }
        request = self.agent.into_iter().fold(request, TurnRequest::agent);
        request = self.model.into_iter().fold(request, TurnRequest::model);
        request = self.runtime.into_iter().fold(request, TurnRequest::runtime);
        Ok(self.workspace.into_iter().fold(request, TurnRequest::workspace))
    }
}

fn read_prompt() -> Result<String> {
    let unreadable = |cause: &dyn Display| {
        Error::new(ErrorCode::InvalidInput, format!("cannot read the prompt from stdin: {cause}"))
    };
    if io::stdin().is_terminal() {
        note("Type the prompt, and end it with Ctrl-D on a line of its own.");
    }
    let bytes = read_past(io::stdin(), MAX_STDIN_BYTES).map_err(|cause| unreadable(&cause))?;
    if bytes.len() > MAX_STDIN_BYTES {
        return Err(unreadable(&format_args!("it is over {} MiB", MAX_STDIN_BYTES >> 20)));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.trim_end().to_owned()),
        (_, _, true) => {
            Err(unreadable(&"it is not UTF-8 text; convert it, or attach an image with --image"))
        }
    }
}

fn read_image(file: &Path) -> Result<Image> {
    let unusable = |cause: &dyn Display| {
        Error::new(ErrorCode::InvalidInput, format!("cannot attach {}: {cause}", file.display()))
    };
    let bytes = File::open(file)
        .and_then(|file| read_past(file, Image::MAX_BYTES))
        .map_err(|cause| unusable(&cause))?;
    Image::new(&bytes).map_err(|cause| unusable(&cause))
}

/// Reads at most one byte more than `limit`, which is enough to tell that there are too many.
fn read_past(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The first signal interrupts the turn. A second ends the program, which a session survives.
fn on_signal() -> Result<CancellationToken> {
    let listen = |kind| {
        signal(kind).map_err(|cause| {
            Error::new(ErrorCode::Internal, format!("cannot listen for signals: {cause}"))
        })
    };
    let (mut interrupts, mut terminations) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let token = CancellationToken::new();
    let interrupt = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupts.recv() => {}
                _ = terminations.recv() => {}
            }
            if interrupt.is_cancelled() {
                std::process::exit(INTERRUPTED.into());
            }
            interrupt.cancel();
        }
    });
    Ok(token)
}

//! The flags that describe a turn, which `run`, `chat`, `explain` and `status` share.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use headstall::{
    Command, Error, ErrorCode, Image, Outcome, Result, SessionId, TurnRequest, TurnResult,
};

use crate::output::note;

/// Stops an endless pipe. The host limits a prompt to `limits.promptMib`, which is far lower.
const MAX_STDIN_BYTES: usize = 256 << 20;

#[derive(Args, Clone, Default)]
pub struct Options {
    /// Go on with this session, or start one with this id
    #[arg(long, value_name = "ID")]
    pub session: Option<SessionId>,
    /// Go on with the latest session of this folder
    #[arg(long = "continue", short, conflicts_with = "session")]
    pub continues: bool,
    /// Use this agent's settings
    #[arg(long, value_name = "ID")]
    pub agent: Option<String>,
    /// Use this model or alias, and no fallbacks
    #[arg(long, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
    /// Run a new session on this harness
    #[arg(long, value_name = "ID")]
    pub runtime: Option<String>,
    /// Work in this folder [default: the session's own, else the agent's, else the current folder]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub workspace: Option<PathBuf>,
    /// Try a built plugin without installing it: its file or its folder; may be repeated
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub plugin: Vec<PathBuf>,
    /// With no terminal, wait for `headstall questions answer` instead of denying at once
    #[arg(long)]
    pub await_answers: bool,
    /// Print JSON: for a turn, one event a line, the last of them the result
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Default)]
pub struct Prompt {
    /// What the agent should do
    #[arg(value_name = "PROMPT")]
    words: Vec<String>,
    /// Attach a PNG, JPEG, GIF or WebP image; may be repeated
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    image: Vec<PathBuf>,
}

impl Options {
    pub fn request(&self, text: impl Into<String>) -> TurnRequest {
        let mut request = TurnRequest::new(text);
        request = self.session.iter().cloned().fold(request, TurnRequest::session);
        request = self.agent.iter().fold(request, TurnRequest::agent);
        request = self.model.iter().fold(request, TurnRequest::model);
        request = self.runtime.iter().fold(request, TurnRequest::runtime);
        self.workspace.iter().fold(request, TurnRequest::workspace)
    }

    /// Clears `--model` once the message `text` has chosen a model, which the flag would override.
    pub fn follow(&mut self, text: &str, result: &TurnResult) {
        use Command::{Model, New};
        if let Ok(Some(Model { model: Some(_), .. } | New { model: Some(_), .. })) =
            Command::parse(text)
            && matches!(result.outcome, Outcome::Completed { .. })
        {
            self.model = None;
        }
    }
}

impl Prompt {
    pub fn text(&self) -> Option<String> {
        (!self.words.is_empty()).then(|| self.words.join(" "))
    }

    pub fn images(&self) -> Result<Vec<Image>> {
        self.image.iter().map(|file| read_image(file)).collect()
    }
}

pub fn read_prompt() -> Result<String> {
    if io::stdin().is_terminal() {
        note("Type the prompt, and end it with Ctrl-D on a line of its own.");
    }
    read_text(io::stdin(), "the prompt from stdin")
}

pub fn read_text(source: impl Read, what: &str) -> Result<String> {
    let unreadable = |cause: &dyn Display| {
        Error::new(ErrorCode::InvalidInput, format!("cannot read {what}: {cause}"))
    };
    let bytes = read_past(source, MAX_STDIN_BYTES).map_err(|cause| unreadable(&cause))?;
    if bytes.len() > MAX_STDIN_BYTES {
        return Err(unreadable(&format_args!("it is over {} MiB", MAX_STDIN_BYTES >> 20)));
    }
    let text = headstall::decode_text(&bytes).map_err(|cause| unreadable(&cause))?;
    Ok(text.trim_end().to_owned())
}

pub fn read_image(file: &Path) -> Result<Image> {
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

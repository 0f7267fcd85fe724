//! Reads a chat's messages, with editing, history and completion.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use headstall::{Command, Error, ErrorCode, Result};
use parking_lot::Mutex;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{
    Cmd, CompletionType, Config, Context, Helper, Highlighter, Hinter, KeyCode, KeyEvent,
    Modifiers, Validator,
};

use crate::output::note;

const PROMPT: &str = "you> ";
const HISTORY_LINES: usize = 1_000;

type Lines = rustyline::Editor<SlashCommands, FileHistory>;

pub struct Editor {
    lines: Arc<Mutex<Lines>>,
    history: PathBuf,
    /// The mode to restore on drop, since an abandoned read leaves the terminal in raw mode.
    terminal_mode: Option<Termios>,
}

#[derive(Helper, Highlighter, Hinter, Validator)]
struct SlashCommands;

impl Editor {
    pub fn open(history: PathBuf) -> Result<Self> {
        let config = Config::builder().max_history_size(HISTORY_LINES).map_err(unreadable)?;
        let config = config.history_ignore_space(true).completion_type(CompletionType::List);
        let mut lines = Lines::with_config(config.build()).map_err(unreadable)?;
        lines.set_helper(Some(SlashCommands));
        lines.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        match lines.load_history(&history) {
            Err(ReadlineError::Io(cause)) if cause.kind() == ErrorKind::NotFound => {}
            loaded => warn_of(loaded, &history),
        }
        let terminal_mode = tcgetattr(io::stdin()).ok();
        Ok(Self { lines: Arc::new(lines.into()), history, terminal_mode })
    }

    /// The next message that is not blank, or `None` at the end of the input.
    pub async fn read(&self) -> Result<Option<String>> {
        let (lines, history) = (self.lines.clone(), self.history.clone());
        let is_typed = self.terminal_mode.is_some();
        tokio::task::spawn_blocking(move || {
            let mut lines = lines.lock();
            loop {
                match lines.readline(PROMPT) {
                    Ok(line) if line.trim().is_empty() => {}
                    Ok(line) => {
                        if is_typed && lines.add_history_entry(&line).map_err(unreadable)? {
                            warn_of(lines.append_history(&history), &history);
                        }
                        return Ok(Some(line.trim_start_matches('\u{feff}').into()));
                    }
                    Err(ReadlineError::Interrupted) => note("Ctrl-D or /exit leaves the chat."),
                    Err(ReadlineError::Eof) => return Ok(None),
                    Err(cause) => return Err(unreadable(cause)),
                }
            }
        })
        .await?
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        if let Some(mode) = &self.terminal_mode {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, mode);
        }
    }
}

impl Completer for SlashCommands {
    type Candidate = &'static str;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<&'static str>)> {
        let typed = &line[..cursor];
        let names = Command::ALL.iter().map(|command| command.name).chain(super::EXITS);
        Ok((0, names.filter(|name| !typed.is_empty() && name.starts_with(typed)).collect()))
    }
}

fn warn_of(outcome: rustyline::Result<()>, history: &Path) {
    if let Err(cause) = outcome {
        note(format_args!("warning: cannot use {}: {cause}; delete it", history.display()));
    }
}

fn unreadable(cause: ReadlineError) -> Error {
    Error::new(ErrorCode::InvalidInput, format!("cannot read a message: {cause}"))
}

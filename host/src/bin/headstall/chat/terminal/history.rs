//! The messages that were typed, in this chat and in earlier ones.

use std::io::ErrorKind;
use std::path::PathBuf;

use rustyline::Config;
use rustyline::error::ReadlineError;
use rustyline::history::{FileHistory, History as _};

const MOST_MESSAGES: usize = 1_000;

pub struct History {
    messages: FileHistory,
    file: PathBuf,
    /// While the user goes through it: how far back they are, and what they had typed.
    place: Option<(usize, String)>,
}

impl History {
    /// Also returns a warning, if the file cannot be used.
    pub fn open(file: PathBuf) -> (Self, Option<String>) {
        let config = Config::builder().max_history_size(MOST_MESSAGES).unwrap_or_default();
        let messages = FileHistory::with_config(&config.history_ignore_space(true).build());
        let mut history = Self { messages, file, place: None };
        let warning = match history.messages.load(&history.file) {
            Err(ReadlineError::Io(cause)) if cause.kind() == ErrorKind::NotFound => None,
            loaded => history.warning(loaded),
        };
        (history, warning)
    }

    /// Returns a warning, if the file cannot be used.
    pub fn add(&mut self, text: &str) -> Option<String> {
        self.place = None;
        let saved = self.messages.add(text).and_then(|_| self.messages.append(&self.file));
        self.warning(saved)
    }

    pub fn latest_first(&self) -> impl Iterator<Item = &String> {
        self.messages.iter().rev()
    }

    pub fn earlier(&mut self, draft: String) -> Option<String> {
        let back = self.place.as_ref().map_or(0, |(back, _)| back + 1);
        let text = self.latest_first().nth(back)?.clone();
        self.place = Some((back, self.place.take().map_or(draft, |(_, draft)| draft)));
        Some(text)
    }

    pub fn later(&mut self) -> Option<String> {
        let (back, draft) = self.place.take()?;
        let Some(back) = back.checked_sub(1) else { return Some(draft) };
        self.place = Some((back, draft));
        self.latest_first().nth(back).cloned()
    }

    fn warning(&self, outcome: rustyline::Result<()>) -> Option<String> {
        let cause = outcome.err()?;
        Some(format!("warning: cannot use {}: {cause}; delete it", self.file.display()))
    }
}

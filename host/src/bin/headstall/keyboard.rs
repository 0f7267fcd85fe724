//! Reads lines from the terminal during a turn. It cannot use stdin, which may hold the prompt.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use rustix::fs::OFlags;
use rustix::termios::{
    LocalModes, OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcsetattr,
};
use tokio::sync::{Mutex, MutexGuard};

use crate::output::note;

/// The terminal is polled: macOS cannot wait on `/dev/tty`, and a blocking read cannot be
/// cancelled.
const POLL: Duration = Duration::from_millis(30);

/// The longest line that a terminal takes.
const LINE_BYTES: usize = 4_096;

static READER: Mutex<()> = Mutex::const_new(());

/// Only one exists at a time.
pub struct Keyboard {
    terminal: File,
    /// The mode to restore after reading a secret.
    usual_mode: Termios,
    _reader: MutexGuard<'static, ()>,
}

impl Keyboard {
    /// `None` without a terminal.
    pub async fn take() -> Option<Self> {
        let _reader = READER.lock().await;
        let mut options = File::options();
        options.read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed());
        let terminal = options.open("/dev/tty").ok().filter(|_| io::stderr().is_terminal())?;
        Some(Self { usual_mode: tcgetattr(&terminal).ok()?, terminal, _reader })
    }

    /// Whether the user says yes; `None` without a terminal.
    pub async fn confirm(question: impl Display) -> Option<bool> {
        let mut keyboard = Self::take().await?;
        keyboard.prepare(false);
        note(format_args!("? {question} [y/N]"));
        Some(
            keyboard
                .line()
                .await
                .is_some_and(|line| matches!(line.to_lowercase().as_str(), "y" | "yes")),
        )
    }

    /// The lines that are typed while no question is open; `None` for Ctrl-D.
    pub async fn unprompted() -> Option<String> {
        loop {
            tokio::time::sleep(POLL).await;
            let Some(mut keyboard) = Self::take().await else {
                return std::future::pending().await;
            };
            let Some(first) = keyboard.poll() else { continue };
            // Pasted lines come together.
            return Some(first? + &String::from_iter(std::iter::from_fn(|| keyboard.poll()?)));
        }
    }

    /// Gets ready for a question: discards earlier typing, which is no answer to it, and turns off
    /// the echo for a secret.
    pub fn prepare(&self, is_secret: bool) -> Option<()> {
        let mut mode = self.usual_mode.clone();
        if is_secret {
            mode.local_modes = (mode.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
        }
        tcsetattr(&self.terminal, OptionalActions::Now, &mode).ok()?;
        tcflush(&self.terminal, QueueSelector::IFlush).ok()
    }

    /// `None` for Ctrl-D.
    pub async fn line(&mut self) -> Option<String> {
        loop {
            match self.poll() {
                Some(line) => return line.map(|line| line.trim().into()),
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// `None` if no line is ready.
    fn poll(&mut self) -> Option<Option<String>> {
        let mut line = [0; LINE_BYTES];
        match self.terminal.read(&mut line) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => None,
            Ok(count @ 1..) => Some(Some(String::from_utf8_lossy(&line[..count]).into())),
            _ => Some(None),
        }
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        if tcgetattr(&self.terminal)
            .is_ok_and(|mode| mode.local_modes != self.usual_mode.local_modes)
        {
            // Flush the input, so that a half-typed secret does not reach the shell.
            let _ = tcsetattr(&self.terminal, OptionalActions::Flush, &self.usual_mode);
        }
    }
}

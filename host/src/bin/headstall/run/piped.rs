//! What is piped to `headstall run` beside a prompt.

use std::fs;
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use headstall::{Command, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::options::read_text;
use crate::output::note;

/// How long stdin may be quiet before the user is told of the wait.
const NOTICE_AFTER: Timespec = Timespec { tv_sec: 3, tv_nsec: 0 };

/// `prompt`, and after it whatever stdin holds.
pub fn append_to(prompt: String) -> Result<String> {
    if io::stdin().is_terminal() || !matches!(Command::parse(&prompt), Ok(None)) {
        return Ok(prompt);
    }
    Ok(match read_text(Piped::default(), "the input from stdin")? {
        input if input.is_empty() => prompt,
        input => format!("{prompt}\n\n<stdin>\n{input}\n</stdin>"),
    })
}

/// Reads stdin to its end, unless it is only a pipe that a script's runner has left open.
#[derive(Default)]
struct Piped {
    has_data: bool,
    has_told: bool,
}

impl Read for Piped {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.has_told && !is_ready(NOTICE_AFTER)? {
            // Check again, since the writer may have ended during the search for it.
            if !self.has_data && !is_fed_by_a_command() && !is_ready(Timespec::default())? {
                note(
                    "warning: going on without stdin, which is open but has sent nothing; \
                     add `< /dev/null` to skip this wait",
                );
                return Ok(0);
            }
            note("waiting for the end of stdin; add `< /dev/null` to run without it");
            self.has_told = true;
        }
        // Read the descriptor directly, since `poll` cannot see what `Stdin` has buffered.
        let count = rustix::io::read(io::stdin(), buffer)?;
        self.has_data = true;
        Ok(count)
    }
}

fn is_ready(wait: Timespec) -> io::Result<bool> {
    Ok(poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&wait))? > 0)
}

/// Whether stdin is some process's stdout, as in `slow-tests | headstall run "why?"`.
fn is_fed_by_a_command() -> bool {
    let identity = |path: PathBuf| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let Some(stdin) = identity("/proc/self/fd/0".into()) else { return false };
    let mut processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.any(|process| identity(process.path().join("fd/1")) == Some(stdin))
}

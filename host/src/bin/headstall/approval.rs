//! Asks at the terminal whether a call may run.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use headstall::ApprovalRequest;
use rustix::fs::OFlags;
use rustix::termios::{QueueSelector, tcflush};

use crate::output::{note, one_line};

/// macOS cannot wait on `/dev/tty`, and a blocking read could not be given up.
const POLL: Duration = Duration::from_millis(30);

/// `None` without a terminal. The answer does not come from stdin, which may hold the prompt.
pub async fn ask(request: &ApprovalRequest) -> Option<bool> {
    if !io::stderr().is_terminal() {
        return None;
    }
    let mut terminal = File::options()
        .read(true)
        .custom_flags(OFlags::NONBLOCK.bits().cast_signed())
        .open("/dev/tty")
        .ok()?;
    // What was typed before the question is no answer to it.
    tcflush(&terminal, QueueSelector::IFlush).ok()?;

    for reason in &request.reasons {
        note(format_args!("? {}", one_line(reason, 500)));
    }
    // The arguments are shown whole: what is cut off could be what matters.
    note(format_args!("? {} {}\n? Run this? [y/N]", request.call.name, request.call.arguments));

    let mut line = [0; 256];
    loop {
        match terminal.read(&mut line) {
            Ok(count) => {
                return Some(matches!(
                    &line[..count].trim_ascii().to_ascii_lowercase()[..],
                    b"y" | b"yes"
                ));
            }
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => tokio::time::sleep(POLL).await,
            Err(_) => return None,
        }
    }
}

//! One command that runs in the background.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use headstall_jail::Running;
use headstall_types::quota::Share;
use headstall_types::{Error, Result, text};
use parking_lot::{Mutex, MutexGuard};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::output::{KEPT_BYTES, Output};

/// The most input that one command may be sent in total. The hooks read all of it at each write.
const MAX_INPUT_BYTES: usize = 128 << 10;
/// How long the last output of a command that has ended may take to arrive.
const DRAIN: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 16 << 10;
/// A pause after each read, so that a command which prints without end costs the host little.
const READ_PAUSE: Duration = Duration::from_millis(1);

/// A command that has just started.
pub struct Started {
    pub running: Running,
    pub stdin: pipe::Sender,
    /// Its stdout and its stderr.
    pub output: pipe::Receiver,
}

pub struct Process {
    pub id: String,
    /// The start of its command, on one line.
    pub name: String,
    output: Mutex<Output>,
    /// This also announces new output.
    status: watch::Sender<Status>,
    input: Mutex<Input>,
    stop: CancellationToken,
    _memory: Option<Share>,
}

struct Input {
    /// Absent once stdin is closed.
    queue: Option<mpsc::UnboundedSender<String>>,
    sent: String,
}

/// Harnesses parse the exit code from this type's `Display` text, which is documented.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Running,
    /// As in a shell, a signal counts as 128 more than its number.
    Exited(i32),
    Killed,
    TimedOut(Duration),
}

impl Process {
    /// The most memory that the host uses for one command.
    pub const MEMORY_BYTES: u64 = 2 * (KEPT_BYTES + MAX_INPUT_BYTES) as u64;

    /// Also returns the future that runs the command to its end.
    pub(super) fn new(
        id: String,
        command: &str,
        started: Started,
        limit: Duration,
        stop: CancellationToken,
        memory: Option<Share>,
    ) -> (Arc<Self>, impl Future<Output = ()> + use<>) {
        let (queue, queued) = mpsc::unbounded_channel();
        let process = Arc::new(Self {
            id,
            name: text::one_line(&text::clip(command, 120)),
            output: Output::new().into(),
            status: watch::Sender::new(Status::Running),
            input: Input { queue: Some(queue), sent: String::new() }.into(),
            stop,
            _memory: memory,
        });
        (process.clone(), process.run(started, queued, limit))
    }

    pub fn status(&self) -> Status {
        *self.status.borrow()
    }

    pub fn is_running(&self) -> bool {
        self.status() == Status::Running
    }

    pub fn output(&self) -> MutexGuard<'_, Output> {
        self.output.lock()
    }

    /// Returns once it has ended, or has output that no poll has taken.
    pub async fn wait_for_news(&self) {
        let mut changes = self.status.subscribe();
        while self.is_running() && !self.output().has_unread() {
            let _ = changes.changed().await;
        }
    }

    /// All input that the command has been sent.
    pub fn input(&self) -> String {
        self.input.lock().sent.clone()
    }

    /// The text is queued whole, so that the command gets exactly what the hooks have read.
    pub fn write(&self, text: &str, then_close: bool) -> Result<()> {
        let Input { queue, sent } = &mut *self.input.lock();
        if sent.len() + text.len() > MAX_INPUT_BYTES {
            return Err(Error::invalid_request(format!(
                "A command may be sent {} KiB in all. Have it read a file instead.",
                MAX_INPUT_BYTES >> 10
            )));
        }
        if queue.as_ref().is_none_or(|queue| queue.send(text.into()).is_err()) {
            return Err(Error::invalid_request(format!("Its input is closed. {}", self.status())));
        }
        *sent += text;
        queue.take_if(|_| then_close);
        Ok(())
    }

    /// Kills it and all that it started, and waits for that.
    pub async fn kill(&self) {
        self.stop.cancel();
        let _ = self.status.subscribe().wait_for(|status| *status != Status::Running).await;
    }

    async fn run(
        self: Arc<Self>,
        Started { mut running, mut stdin, mut output }: Started,
        mut queued: mpsc::UnboundedReceiver<String>,
        limit: Duration,
    ) {
        let feed = async move {
            while let Some(text) = queued.recv().await
                && stdin.write_all(text.as_bytes()).await.is_ok()
            {}
        };
        let pump = async {
            tokio::join!(feed, self.collect(&mut output));
            std::future::pending().await
        };
        let status = tokio::select! {
            Ok(status) = running.wait() => {
                Status::Exited(status.code().unwrap_or(128 + status.signal().unwrap_or_default()))
            }
            () = self.stop.cancelled() => Status::Killed,
            () = sleep(limit) => Status::TimedOut(limit),
            never = pump => never,
        };
        let notices = running.end().await;
        let _ = timeout(DRAIN, self.collect(&mut output)).await;
        notices.iter().for_each(|notice| self.output().push(format!("\n[{notice}]").as_bytes()));
        self.status.send_replace(status);
    }

    async fn collect(&self, output: &mut pipe::Receiver) {
        let mut buffer = vec![0; READ_BYTES];
        while let Ok(count @ 1..) = output.read(&mut buffer).await {
            self.output().push(&buffer[..count]);
            self.status.send_modify(|_| {});
            sleep(READ_PAUSE).await;
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => write!(formatter, "Process still running."),
            Self::Exited(code) => write!(formatter, "Process exited with code {code}."),
            Self::Killed => write!(formatter, "Process was killed."),
            Self::TimedOut(limit) => {
                write!(formatter, "Process was killed after {} seconds.", limit.as_secs_f64())
            }
        }
    }
}

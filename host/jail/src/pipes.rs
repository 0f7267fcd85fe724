//! Reads a jailed program's stdout and stderr.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use headstall_types::text;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio_util::sync::CancellationToken;

use super::Running;

/// Enough for an error and the end of its trace.
const KEPT_BYTES: usize = 1_200;
/// How long the last output of a program that has ended may take to arrive.
const DRAIN: Duration = Duration::from_millis(500);

/// The end of a program's stderr.
#[derive(Clone, Default)]
pub struct Stderr {
    end: Arc<Mutex<Vec<u8>>>,
    closed: CancellationToken,
}

impl Running {
    /// Takes stdin, stdout and stderr. All three must be piped.
    pub fn take_pipes(&mut self) -> io::Result<(ChildStdin, ChildStdout, Stderr)> {
        let input = self.child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        self.take_output().map(|(output, stderr)| (input, output, stderr))
    }

    pub fn take_output(&mut self) -> io::Result<(ChildStdout, Stderr)> {
        let pipes = self.child.stdout.take().zip(self.child.stderr.take());
        let (output, mut errors) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let stderr = Stderr::default();
        let Stderr { end, closed } = stderr.clone();
        tokio::spawn(async move {
            let mut buffer = vec![0; 8 << 10];
            while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                let mut end = end.lock();
                end.extend(&buffer[..count]);
                let excess = end.len().saturating_sub(KEPT_BYTES);
                end.drain(..excess);
            }
            closed.cancel();
        });
        Ok((output, stderr))
    }
}

impl Stderr {
    pub async fn tail(&self) -> String {
        let _ = tokio::time::timeout(DRAIN, self.closed.cancelled()).await;
        let words = text::one_line(&String::from_utf8_lossy(&self.end.lock()));
        if words.is_empty() { "nothing".into() } else { words }
    }
}

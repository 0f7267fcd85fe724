//! All that a harness waits for while its program runs a turn.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use headstall_sdk::program::RelayedCall;
use headstall_sdk::{Error, Part, Result, Turn, clock, code};
use serde_json::Value;

use crate::Link;

/// How long a program has to confirm an interrupt. The host's own grace is a little longer.
const GRACE: Duration = Duration::from_millis(1_500);

/// What the harness must act on.
pub enum Input {
    Message(Value),
    Relayed(RelayedCall),
    Steering(Vec<Part>),
    /// The harness should tell the program to stop, and keep listening. This is sent only once.
    Interrupt,
}

enum Wake {
    Message(Result<Value>),
    Relayed(RelayedCall),
    Steering(Result<Option<Vec<Part>>>),
    Done(Result<()>),
    Watchdog,
    Stop(Error),
    GraceOver,
}

pub struct Watch<'a> {
    turn: &'a Turn,
    link: &'a Link,
    waits: FuturesUnordered<LocalBoxFuture<'a, Wake>>,
    /// How many jobs the program is waiting for. The idle timeout does not apply while there are
    /// any.
    jobs: usize,
    last_heard: Duration,
    /// Why the turn is being interrupted.
    abort: Option<Error>,
    has_interrupted: bool,
}

impl<'a> Watch<'a> {
    pub fn new(turn: &'a Turn, link: &'a Link) -> Self {
        let (waits, last_heard) = (FuturesUnordered::new(), clock::since_epoch());
        let watch =
            Self { turn, link, waits, jobs: 0, last_heard, abort: None, has_interrupted: false };
        let cancelled = Error::new(code::CANCELLED, "the turn was cancelled");
        watch.wait(turn.cancelled().map(|()| Wake::Stop(cancelled)));
        watch.wait(link.next().map(Wake::Message));
        watch.wait(link.child.relayed().map(Wake::Relayed));
        watch.wait(async { Wake::Watchdog });
        watch
    }

    /// Fails if the program cannot be trusted to have stopped.
    pub async fn next(&mut self) -> Result<Input> {
        loop {
            if self.abort.is_some() && !std::mem::replace(&mut self.has_interrupted, true) {
                self.wait(clock::sleep(GRACE).map(|()| Wake::GraceOver));
                return Ok(Input::Interrupt);
            }
            match self.waits.next().await.unwrap_or(Wake::GraceOver) {
                Wake::Message(message) => {
                    self.wait(self.link.next().map(Wake::Message));
                    self.last_heard = clock::since_epoch();
                    return message.map(Input::Message);
                }
                Wake::Relayed(call) => {
                    self.wait(self.link.child.relayed().map(Wake::Relayed));
                    return Ok(Input::Relayed(call));
                }
                Wake::Steering(Ok(Some(parts))) if self.abort.is_none() => {
                    return Ok(Input::Steering(parts));
                }
                Wake::Steering(outcome) => self.check(outcome.map(drop)),
                Wake::Done(outcome) => {
                    (self.jobs, self.last_heard) = (self.jobs - 1, clock::since_epoch());
                    self.check(outcome);
                }
                Wake::Watchdog => self.reset_idle_timer(),
                Wake::Stop(reason) => self.check(Err(reason)),
                Wake::GraceOver => return Err(self.link.broken("did not stop")),
            }
        }
    }

    /// Runs a job that the program is waiting for, concurrently with the other waits.
    pub fn start(&mut self, job: impl Future<Output = Result<()>> + 'a) {
        self.jobs += 1;
        self.wait(job.map(Wake::Done));
    }

    /// Listens for one steering message. Call it again for the next.
    pub fn listen_for_steering(&self) {
        self.wait(self.turn.steering(true).map(Wake::Steering));
    }

    pub fn stop_after(&self, limit: Duration, reason: Error) {
        self.wait(clock::sleep(limit).map(|()| Wake::Stop(reason)));
    }

    /// Interrupts the turn if `outcome` is an error. Only the first error is kept.
    pub fn check(&mut self, outcome: Result<()>) {
        self.abort = self.abort.take().or(outcome.err());
    }

    pub fn is_interrupted(&self) -> bool {
        self.abort.is_some()
    }

    /// Drops all that is under way. Fails with the reason if the turn was interrupted.
    pub fn end(&mut self) -> Result<()> {
        self.waits.clear();
        self.abort.take().map_or(Ok(()), Err)
    }

    fn reset_idle_timer(&mut self) {
        let limit = self.link.idle_timeout;
        let silence = if self.jobs > 0 {
            Duration::ZERO
        } else {
            clock::since_epoch().saturating_sub(self.last_heard)
        };
        match limit.checked_sub(silence) {
            Some(left) => self.wait(clock::sleep(left).map(|()| Wake::Watchdog)),
            None => self.check(Err(self
                .link
                .broken(format!("was silent for {} ms (idleTimeoutMs)", limit.as_millis())))),
        }
    }

    fn wait(&self, wake: impl Future<Output = Wake> + 'a) {
        self.waits.push(wake.boxed_local());
    }
}

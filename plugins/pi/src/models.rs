//! Gets a reply out of the turn's models, through retries and then fallbacks.

use std::time::Duration;

use headstall_sdk::model::{Reply, Request};
use headstall_sdk::{Error, Event, Fallback, ModelInfo, Result, Retry, Turn, clock, code};

use crate::retry::RetryPolicy;

pub struct Models<'a> {
    turn: &'a Turn,
    policy: RetryPolicy,
    all: Vec<ModelInfo>,
    /// The index of the model in use. A fallback lasts for the rest of the turn, so that each round
    /// does not fail again.
    current: usize,
    has_connected: bool,
}

impl<'a> Models<'a> {
    pub fn new(turn: &'a Turn, policy: RetryPolicy) -> Self {
        Self { turn, policy, all: turn.models(), current: 0, has_connected: false }
    }

    pub fn current(&self) -> &ModelInfo {
        &self.all[self.current]
    }

    /// Moves on to the next model, or fails with `cause` if there is none or the error is fatal.
    pub fn fall_back(&mut self, cause: Error) -> Result<&ModelInfo> {
        if self.current + 1 == self.all.len() || is_fatal(&cause) {
            return Err(cause);
        }
        self.current += 1;
        self.has_connected = false;
        self.turn.emit(&Event::Fallback(Fallback { model: self.current().id.clone(), cause }));
        Ok(self.current())
    }

    /// Sends `request`, with retries. The user sees the reply as it arrives, unless it is an aside.
    pub async fn ask(&mut self, request: &Request) -> Result<Reply> {
        let mut attempt = 0;
        loop {
            let result = match request.aside {
                true => request.send().await,
                false => request.send_streaming(self.turn).await,
            };
            self.has_connected |=
                !result.as_ref().is_err_and(|error| error.code == code::PROVIDER_UNREACHABLE);
            let Err(cause) = result else { return result };
            attempt += 1;
            // A provider that was never reached is more likely misconfigured than restarting.
            let delay = self.policy.delay_ms(attempt, &cause).filter(|_| self.has_connected);
            let Some(delay_ms) = delay else { return Err(cause) };
            self.turn.emit(&Event::Retry(Retry { attempt, delay_ms, cause }));
            let pause = async {
                clock::sleep(Duration::from_millis(delay_ms)).await;
                Ok(())
            };
            self.turn.until_cancelled(pause).await?;
        }
    }
}

/// True for failures of the turn itself, which every model would meet.
pub fn is_fatal(error: &Error) -> bool {
    use code::{CANCELLED, DENIED, INVALID_REQUEST, LIMIT_EXCEEDED, STORAGE_FAILED};
    matches!(&*error.code, CANCELLED | DENIED | INVALID_REQUEST | LIMIT_EXCEEDED | STORAGE_FAILED)
}

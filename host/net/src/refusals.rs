//! Counts the requests that a platform has refused. A platform blocks an address that gets too many
//! refusals, and with it every tenant.

use std::time::{Duration, Instant};

use headstall_types::quota::{Bucket, Rate};
use headstall_types::{Error, ErrorCode, Result};
use parking_lot::Mutex;
use reqwest::StatusCode;

/// With the burst, this is a twenty-fifth of what Discord allows an address in ten minutes.
const ALLOWED: Rate = Rate { size: 200.0, period: Duration::from_secs(600) };

/// Those of one tenant's bots on one platform.
#[derive(Default)]
pub struct Refusals(Mutex<Bucket>);

impl Refusals {
    pub(super) fn count(&self, status: StatusCode) {
        if matches!(status.as_u16(), 401 | 403 | 429) {
            self.0.lock().add(1.0, ALLOWED, Instant::now());
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Some(wait) = self.0.lock().wait_for(1.0, ALLOWED, Instant::now()) else {
            return Ok(());
        };
        let why = "the platform has refused too many requests, so the next ones wait";
        Err(Error::new(ErrorCode::QuotaExceeded, why).with_retry_after(Some(wait)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_refusals_use_the_allowance_up() {
        let refusals = Refusals::default();
        (0..1_000).for_each(|_| refusals.count(StatusCode::NOT_FOUND));
        assert_eq!(refusals.check(), Ok(()));
        (0..400).for_each(|_| refusals.count(StatusCode::FORBIDDEN));
        assert!(refusals.check().is_err_and(|error| error.retry_after().is_some()));
    }
}

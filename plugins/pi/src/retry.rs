//! When to send a failed request again.

use headstall_sdk::Error;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RetryPolicy {
    retries: u32,
    retry_delay_ms: u64,
    max_retry_delay_ms: u64,
}

impl Default for RetryPolicy {
    /// pi's defaults: retry after 2, 4 and 8 seconds, and never wait more than a minute.
    fn default() -> Self {
        Self { retries: 3, retry_delay_ms: 2_000, max_retry_delay_ms: 60_000 }
    }
}

impl RetryPolicy {
    /// How long to wait before retry number `attempt`, counted from 1; `None` to give up.
    pub fn delay_ms(&self, attempt: u32, error: &Error) -> Option<u64> {
        if !error.retryable || attempt > self.retries {
            return None;
        }
        match error.retry_after_ms {
            // A retry before the time that the provider asked for would only be refused again.
            Some(asked) => (asked <= self.max_retry_delay_ms).then_some(asked),
            None => {
                let doubled = self.retry_delay_ms.saturating_mul(2_u64.saturating_pow(attempt - 1));
                Some(doubled.min(self.max_retry_delay_ms))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn busy(retry_after_ms: Option<u64>) -> Error {
        Error { retryable: true, retry_after_ms, ..Error::new("rate_limited", "") }
    }

    #[test]
    fn the_delay_doubles_until_the_retries_run_out() {
        let delays = [1, 2, 3, 4].map(|n| RetryPolicy::default().delay_ms(n, &busy(None)));
        assert_eq!(delays, [Some(2_000), Some(4_000), Some(8_000), None]);
    }

    #[test]
    fn the_delay_is_capped() {
        let patient = RetryPolicy { retries: 100, ..RetryPolicy::default() };
        assert_eq!(patient.delay_ms(100, &busy(None)), Some(60_000));
    }

    #[test]
    fn retry_after_is_obeyed_or_ends_the_retries() {
        let policy = RetryPolicy::default();
        assert_eq!(policy.delay_ms(1, &busy(Some(30_000))), Some(30_000));
        assert_eq!(policy.delay_ms(1, &busy(Some(61_000))), None);
    }

    #[test]
    fn a_lasting_error_is_not_retried() {
        assert_eq!(RetryPolicy::default().delay_ms(1, &Error::new("auth_failed", "")), None);
    }
}

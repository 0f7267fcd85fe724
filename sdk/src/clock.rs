//! Time, which `std` cannot tell on `wasm32-unknown-unknown`.

use std::time::Duration;

use crate::{host, wit};

/// The time since 1970 began in UTC.
pub fn since_epoch() -> Duration {
    Duration::from_millis(host::clock::now_ms())
}

/// Waits. Only a harness may: a hook is not async.
pub async fn sleep(duration: Duration) {
    wit::timers::sleep(duration.as_millis().try_into().unwrap_or(u64::MAX)).await;
}

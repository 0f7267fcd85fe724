//! Whether the process that holds a lease, a message or a job is still running.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use headstall_types::Result;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::Storage;
use super::feed::Feed;
use super::sql::Database;

/// The `holder` value of a row that no process holds.
pub const NOBODY: i64 = 0;

/// How often a watched process is checked. One check serves everyone who waits on it.
const CHECK_EVERY: Duration = Duration::from_millis(200);

/// By process id, the task that polls each process that this one is waiting on.
pub type Monitors = Mutex<HashMap<i64, AbortHandle>>;

impl Storage {
    /// Whether `holder` is running. If so, the watchers of deaths are woken when it dies.
    pub(crate) async fn is_running(&self, holder: i64) -> Result<bool> {
        if holder == NOBODY || holder == self.database.process() {
            return Ok(holder != NOBODY);
        }
        let is_running =
            self.database.is_running(holder).await.map_err(|cause| self.failure(cause))?;
        if is_running && self.feed.awaits_deaths() {
            let mut monitors = self.monitors.lock();
            if monitors.get(&holder).is_none_or(AbortHandle::is_finished) {
                let database = Arc::downgrade(&self.database);
                let work = monitor(holder, database, self.feed.clone(), self.monitors.clone());
                monitors.insert(holder, tokio::spawn(work).abort_handle());
            }
        }
        Ok(is_running)
    }
}

async fn monitor(
    process: i64,
    database: Weak<dyn Database>,
    feed: Arc<Feed>,
    monitors: Arc<Monitors>,
) {
    loop {
        tokio::time::sleep(CHECK_EVERY).await;
        let Some(database) = database.upgrade() else { return };
        let has_died = matches!(database.is_running(process).await, Ok(false));
        // Under the lock, so that a new watcher either is seen here or starts a new monitor.
        let mut monitors = monitors.lock();
        if has_died || !feed.awaits_deaths() {
            monitors.remove(&process);
            return feed.announce_death();
        }
    }
}

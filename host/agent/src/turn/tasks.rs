//! The tasks that a turn runs for its harness.
//!
//! They are asked to stop and never aborted. So every commit finishes, whatever the harness does.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use headstall_sandbox::Pending;
use headstall_types::limits::Limits;
use headstall_types::quota::{Account, heavy_lane};
use headstall_types::{Error, Result};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub struct Tasks {
    tracker: TaskTracker,
    account: Option<Arc<Account>>,
    /// The user wants the turn stopped.
    pub interrupt: CancellationToken,
    /// Stops model requests and tools.
    pub stop: CancellationToken,
    /// Stops the hooks that report on finished work. They get a little longer than `stop` allows.
    stop_hooks: CancellationToken,
    /// Hooks that the harness sets off run for one event at a time, so no backlog can grow.
    hook_slot: Semaphore,
    hook_timeout: Duration,
    cancel_grace: Duration,
}

impl Tasks {
    pub fn new(
        interrupt: CancellationToken,
        limits: &Limits,
        account: Option<Arc<Account>>,
    ) -> Self {
        Self {
            tracker: TaskTracker::new(),
            stop: interrupt.child_token(),
            stop_hooks: CancellationToken::new(),
            hook_slot: Semaphore::new(1),
            hook_timeout: limits.hook_timeout_ms.duration(),
            cancel_grace: limits.cancel_grace_ms.duration(),
            interrupt,
            account,
        }
    }

    /// Runs `work` to its end, even if the harness stops waiting for it.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T> {
        self.start(work).map(|joined| joined?).boxed()
    }

    /// Boxes `work` first. Tokio would copy it several times on the guest's stack, whose pages then
    /// stay resident for the whole turn.
    pub fn start<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.tracker.spawn(heavy_lane::run_if_busy(self.account.clone(), work.boxed()))
    }

    /// Runs `hooks` once the previous event's are done. `None` if the turn has stopped them.
    pub fn run_hooks<T>(&self, hooks: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
        // Each layer below would otherwise hold a copy of it.
        let hooks = Box::pin(hooks);
        self.unless_hooks_stopped(async move {
            let _slot = self.hook_slot.acquire().await;
            hooks.await
        })
    }

    pub async fn unless_hooks_stopped<T>(&self, hooks: impl Future<Output = T>) -> Option<T> {
        self.stop_hooks.run_until_cancelled(hooks).await
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.stop.run_until_cancelled(work).await.ok_or_else(Error::cancelled)?
    }

    pub fn ensure_running(&self) -> Result<()> {
        if self.stop.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }

    pub fn is_shutting_down(&self) -> bool {
        self.tracker.is_closed()
    }

    /// Returns once the turn has been interrupted, and has had its time to stop by itself.
    pub async fn grace_period_over(&self) {
        self.interrupt.cancelled().await;
        sleep(self.cancel_grace).await;
    }

    /// Stops what the harness left running, and waits for it.
    pub async fn shut_down(&self) {
        self.stop.cancel();
        self.tracker.close();
        tokio::select! {
            biased;
            () = self.tracker.wait() => {}
            () = sleep(self.hook_timeout) => {}
            () = self.grace_period_over() => {}
        }
        self.stop_hooks.cancel();
        self.tracker.wait().await;
    }
}

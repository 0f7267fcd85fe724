//! Threads for the host's own work, when that comes in long steps: parsing a huge message, say, or
//! encoding a long history. On the usual threads, each such step would hold up other tenants' turns.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;

use super::Account;
use crate::cpu::{half_the_cores, timed};

/// An ordinary turn has no step nearly this long.
const LONG_STEP: Duration = Duration::from_millis(3);
/// About a third of the usual weight. These threads take locks that others need, so they must not
/// starve.
const NICENESS: i32 = 5;

/// Without threads of its own, the work stays where it is.
static LANE: LazyLock<Option<Runtime>> = LazyLock::new(|| {
    let mut lane = Builder::new_multi_thread();
    // Elsewhere, this would lower the priority of the whole process.
    if cfg!(target_os = "linux") {
        lane.on_thread_start(|| _ = rustix::process::nice(NICENESS));
    }
    lane.worker_threads(half_the_cores()).thread_name("headstall-heavy").build().ok()
});

/// Runs `work` in the lane. What it spawns and its timers stay on the caller's runtime.
pub async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (usual, mut work) = (Handle::current(), Box::pin(work));
    let Some(lane) = &*LANE else { return work.await };
    let moved = poll_fn(move |context| {
        let _entered = usual.enter();
        work.as_mut().poll(context)
    });
    let outcome = AbortOnDropHandle::new(lane.spawn(moved)).await;
    outcome.unwrap_or_else(|crash| std::panic::resume_unwind(crash.into_panic()))
}

/// Runs `work` where it is, and moves it to the lane once its tenant has had many long steps, or
/// keeps starting commands. Each start holds a thread for some milliseconds.
pub async fn run_if_busy<T: Send + 'static>(
    account: Option<Arc<Account>>,
    mut work: Pin<Box<impl Future<Output = T> + Send + ?Sized + 'static>>,
) -> T {
    let Some(account) = account else { return work.await };
    let in_place =
        poll_fn(|context| match account.cpu.has_long_steps() || account.cpu.has_busy_commands() {
            true => Poll::Ready(None),
            false => step(&account, || work.as_mut().poll(context)).map(Some),
        });
    match in_place.await {
        Some(outcome) => outcome,
        None => {
            let counted = poll_fn(move |context| step(&account, || work.as_mut().poll(context)));
            Box::pin(run(counted)).await
        }
    }
}

fn step<T>(account: &Account, poll: impl FnOnce() -> T) -> T {
    let (outcome, spent) = timed(poll);
    if spent > LONG_STEP {
        account.cpu.count_long_step(spent);
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_tenant_with_long_steps_leaves_the_usual_thread() {
        let [heavy, light] = [(); 2].map(|()| Arc::<Account>::default());
        heavy.cpu.count_long_step(Duration::from_secs(1));
        let thread = || Box::pin(async { std::thread::current().id() });
        assert_ne!(run_if_busy(Some(heavy), thread()).await, std::thread::current().id());
        assert_eq!(run_if_busy(Some(light), thread()).await, std::thread::current().id());
    }
}

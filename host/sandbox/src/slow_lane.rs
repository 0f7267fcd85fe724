//! Low-priority threads for the guests of a tenant that has used more than its share of the
//! processor. Yielding alone is not fair: eight spinning guests get eight time slices for each one
//! that another tenant's guest gets.

use std::future::poll_fn;
use std::io;
use std::mem::replace;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use headstall_types::cpu::{run_when_idle, timed};
use headstall_types::quota::Account;
use headstall_types::{Error, Result};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;

use crate::cpu::take_yield;

/// How often a deadline that a starved call has nearly reached is checked again.
const LEAST_SLEEP: Duration = Duration::from_millis(20);

/// Its threads start when they are first needed.
#[derive(Default)]
pub struct SlowLane(OnceLock<io::Result<Runtime>>);

/// How long a call in the slow lane has waited for a core. That is the host's doing, so it does not
/// count against the call's deadline.
#[derive(Default)]
pub struct Starvation(Mutex<Waits>);

#[derive(Default)]
struct Waits {
    total: Duration,
    /// Present while the call could run, or is running.
    ready_since: Option<Instant>,
    /// The call has been woken since its latest poll began.
    is_woken: bool,
}

struct Wakeup(Arc<Starvation>, Waker);

impl SlowLane {
    /// Starts `call` on the current runtime, since most calls end at once. It moves to the slow
    /// lane when `account` is over its fair share.
    pub async fn run<T: Send + 'static>(
        &self,
        account: &Account,
        starvation: Arc<Starvation>,
        mut call: Pin<Box<impl Future<Output = Result<T>> + Send + 'static>>,
    ) -> Result<T> {
        let mut has_started = false;
        let in_turn = poll_fn(|context| {
            match replace(&mut has_started, true) && account.cpu.has_busy_guests() {
                true => Poll::Ready(None),
                false => call.as_mut().poll(context).map(Some),
            }
        });
        if let Some(outcome) = in_turn.await {
            return outcome;
        }
        // Tasks that the call spawns, such as a connection that others will use, stay on the usual
        // runtime.
        let usual = Handle::current();
        starvation.mark_ready();
        let moved = poll_fn(move |context| {
            let _entered = usual.enter();
            starvation.poll(call.as_mut(), context.waker())
        });
        let lane = self.0.get_or_init(start).as_ref().map_err(Error::internal)?;
        AbortOnDropHandle::new(lane.spawn(moved)).await?
    }
}

impl Drop for SlowLane {
    fn drop(&mut self) {
        if let Some(Ok(runtime)) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

fn start() -> io::Result<Runtime> {
    Builder::new_multi_thread()
        .thread_name("headstall-slow")
        .on_thread_start(|| run_when_idle(0))
        .build()
}

impl Starvation {
    /// Returns once `limit` has passed, not counting the time that the call was starved.
    pub async fn sleep(&self, limit: Duration) {
        let start = Instant::now();
        while let Some(left) = (limit + self.total()).checked_sub(start.elapsed()) {
            tokio::time::sleep(left.max(LEAST_SLEEP.min(limit))).await;
        }
    }

    fn total(&self) -> Duration {
        let state = self.0.lock();
        state.total + state.ready_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn mark_ready(&self) {
        let mut state = self.0.lock();
        state.is_woken = true;
        state.ready_since.get_or_insert_with(Instant::now);
    }

    /// Polls `call`. All the time since it became ready counts, except what it spent running.
    fn poll<F: Future>(self: &Arc<Self>, call: Pin<&mut F>, task: &Waker) -> Poll<F::Output> {
        let waker = Arc::new(Wakeup(self.clone(), task.clone())).into();
        self.0.lock().is_woken = false;
        take_yield();
        let (poll, spent) = timed(|| call.poll(&mut Context::from_waker(&waker)));
        let (mut state, now) = (self.0.lock(), Instant::now());
        let ready_for = state.ready_since.map_or(Duration::ZERO, |since| now - since);
        state.total += ready_for.saturating_sub(spent);
        state.ready_since = (state.is_woken || take_yield()).then_some(now);
        poll
    }
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.0.mark_ready();
        self.1.wake_by_ref();
    }
}

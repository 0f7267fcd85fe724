//! Low-priority threads for the guests of a tenant that has used more than its share of the
//! processor. Yielding alone is not fair: eight spinning guests get eight time slices for each one
//! that another tenant's guest gets.

use std::future::poll_fn;
use std::io;
use std::mem::replace;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::Poll;

use headstall_types::quota::Account;
use headstall_types::{Error, Result};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;

/// Its threads start when they are first needed.
#[derive(Default)]
pub struct SlowLane(OnceLock<io::Result<Runtime>>);

impl SlowLane {
    /// Starts `call` on the current runtime, since most calls end at once. It moves to the slow
    /// lane when `account` is over its fair share.
    pub async fn run<T: Send + 'static>(
        &self,
        account: &Account,
        mut call: Pin<Box<impl Future<Output = Result<T>> + Send + 'static>>,
    ) -> Result<T> {
        let mut has_started = false;
        let in_turn = poll_fn(|context| {
            match replace(&mut has_started, true) && account.is_over_fair_share() {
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
        let moved = poll_fn(move |context| {
            let _entered = usual.enter();
            call.as_mut().poll(context)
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
        .on_thread_start(lower_priority)
        .build()
}

/// Only Linux has a scheduling policy for each thread. Any other thread preempts a `SCHED_IDLE`
/// thread at once, whereas a merely nice thread would finish its time slice.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "rustix lacks this call")]
    // SAFETY: it only reads the parameter, which outlives it.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed());
    }
}

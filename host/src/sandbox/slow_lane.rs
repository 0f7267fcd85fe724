//! Threads of low priority, for the guests of a tenant that has had more than its share of the
//! processor. Yielding alone is not fair: eight spinning guests get eight turns to another's one.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::Poll;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;

use crate::quota::Account;
use crate::{Error, Result};

/// Its threads start when they are first needed.
#[derive(Default)]
pub struct SlowLane(OnceLock<io::Result<Runtime>>);

impl SlowLane {
    /// Runs `call` here until its `account` is greedy, and from then on in the slow lane.
    pub async fn run<T: Send + 'static>(
        &self,
        account: &Account,
        mut call: Pin<Box<impl Future<Output = Result<T>> + Send + 'static>>,
    ) -> Result<T> {
        let in_turn = poll_fn(|context| match account.is_greedy() {
            true => Poll::Ready(None),
            false => call.as_mut().poll(context).map(Some),
        });
        if let Some(outcome) = in_turn.await {
            return outcome;
        }
        // What it starts, such as a connection that others will use, stays in the usual lane.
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
    Builder::new_multi_thread().thread_name("headstall-slow").on_thread_start(give_way).build()
}

/// Only Linux has a priority for each thread.
fn give_way() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(19);
}

//! A thread for each core, each with a runtime of its own.
//!
//! A turn is many short steps, one after another. A runtime that steals work wakes a second thread
//! for most of them, which costs more than the steps do.

use std::io;
use std::num::NonZeroUsize;
use std::thread::{self, JoinHandle};

use headstall::CancellationToken;
use tokio::runtime::{Builder, Handle};

use crate::SHUTDOWN_TIMEOUT;

/// Dropping this ends the runtimes' tasks.
#[derive(Default)]
pub struct Threads {
    pub runtimes: Vec<Handle>,
    threads: Vec<JoinHandle<()>>,
    stop: CancellationToken,
}

impl Threads {
    pub fn start() -> io::Result<Self> {
        let mut all = Self::default();
        for _ in 0..thread::available_parallelism().map_or(1, NonZeroUsize::get) {
            let (runtime, stop) =
                (Builder::new_current_thread().enable_all().build()?, all.stop.clone());
            all.runtimes.push(runtime.handle().clone());
            let serve = move || {
                runtime.block_on(stop.cancelled());
                runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
            };
            all.threads.push(thread::Builder::new().name("headstall-serve".into()).spawn(serve)?);
        }
        Ok(all)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop.cancel();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

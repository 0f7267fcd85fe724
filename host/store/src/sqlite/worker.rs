//! The thread for the writes that are too slow for an async task: large batches, and those that must
//! wait for another process.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::completion::{Completions, Job};
use super::writer::Writer;
use crate::feed::Feed;

/// How often to poll for other processes' writes, since SQLite has no notifications.
const POLL: Duration = Duration::from_millis(25);
/// The interval while nothing is watched. It only bounds the first wait of a new watcher.
const IDLE_POLL: Duration = Duration::from_millis(250);

pub fn serve(writer: &Mutex<Writer>, jobs: &Receiver<Job>, completions: &Completions, feed: &Feed) {
    let mut polled = Instant::now();
    loop {
        match jobs.recv_timeout(if feed.is_watched() { POLL } else { IDLE_POLL }) {
            Ok(job) => {
                let outcome = writer.lock().run(&job.batch);
                completions.complete(job, outcome);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if polled.elapsed() >= POLL && feed.is_watched() {
            polled = Instant::now();
            writer.lock().poll_changes(feed);
        }
    }
}

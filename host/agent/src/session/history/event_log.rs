//! Buffers a turn's events for storage, where the session's followers read them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use headstall_store::Events;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Transcript;
use crate::Event;

/// Streamed text is gathered for this long, since each write costs as much as a whole short turn.
const GATHERING: Duration = Duration::from_millis(500);
/// The same, while someone reads along in this process.
const WATCHED_GATHERING: Duration = Duration::from_millis(60);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// The most of a harness's events to keep between two writes. No model streams nearly so fast.
const MAX_STREAMED_BYTES: usize = 256 << 10;

pub struct EventLog {
    unwritten: Mutex<Events>,
    streamed_bytes: AtomicUsize,
    arrived: Notify,
    is_urgent: Notify,
}

impl EventLog {
    /// Its events' ids start `after` this one.
    pub fn new(after: i64) -> Self {
        let unwritten = Events { last: after, lines: Vec::new() };
        Self {
            unwritten: unwritten.into(),
            streamed_bytes: 0.into(),
            arrived: Notify::new(),
            is_urgent: Notify::new(),
        }
    }

    /// Assigns the event an id, and calls `then` with that id before another event can get one.
    pub fn add(&self, json: String, is_urgent: bool, then: impl FnOnce(i64)) {
        let mut unwritten = self.unwritten.lock();
        unwritten.last += 1;
        unwritten.lines.push(json);
        then(unwritten.last);
        self.arrived.notify_one();
        if is_urgent {
            self.is_urgent.notify_one();
        }
    }

    /// Whether there is room for `bytes` more of a harness's stream. Followers are told of a gap.
    pub fn admits_streamed(&self, bytes: usize) -> bool {
        let before = self.streamed_bytes.fetch_add(bytes, Ordering::Relaxed);
        let fits = before + bytes <= MAX_STREAMED_BYTES;
        if !fits && before <= MAX_STREAMED_BYTES {
            let message =
                "some events came too fast to keep; the result has the whole answer".into();
            self.add(json!(Event::Notice { message }).to_string(), false, drop);
        }
        fits
    }

    /// Stores events as they come, until `stop` is cancelled. The rest are stored as the turn ends.
    pub async fn publish(&self, transcript: &Transcript, stop: &CancellationToken) {
        while stop.run_until_cancelled(self.due(transcript)).await.is_some() {
            let events = self.take();
            while let Err(error) = transcript.publish(&events).await {
                tracing::warn!("cannot store a turn's events: {error}");
                if stop.run_until_cancelled(tokio::time::sleep(RETRY_PAUSE)).await.is_none() {
                    self.unwritten.lock().lines.splice(..0, events.lines);
                    return;
                }
            }
        }
    }

    /// Returns when it is time to write.
    async fn due(&self, transcript: &Transcript) {
        self.arrived.notified().await;
        let gather = async |time| tokio::time::timeout(time, self.is_urgent.notified()).await;
        // A short turn ends within the first wait, and so never has to ask.
        if gather(WATCHED_GATHERING).await.is_err() && !transcript.is_watched() {
            let _ = gather(GATHERING - WATCHED_GATHERING).await;
        }
    }

    pub fn take(&self) -> Events {
        let mut unwritten = self.unwritten.lock();
        self.streamed_bytes.store(0, Ordering::Relaxed);
        Events { last: unwritten.last, lines: std::mem::take(&mut unwritten.lines) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_leaves_one_notice_and_ends_with_the_next_write() {
        let event_log = EventLog::new(1);
        let admitted =
            (0..100).filter(|_| event_log.admits_streamed(MAX_STREAMED_BYTES / 4)).count();
        assert_eq!(admitted, 4);
        assert!(matches!(&event_log.take().lines[..], [notice] if notice.contains("too fast")));
        assert!(event_log.admits_streamed(1));
    }
}

//! A turn's events on their way to storage, where anyone who follows the session finds them.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::storage::Events;

/// Streamed text is gathered for this long, since each write costs as much as a whole short turn.
const GATHERING: Duration = Duration::from_millis(500);

pub struct Journal {
    unwritten: Mutex<Events>,
    arrived: Notify,
    is_urgent: Notify,
}

impl Journal {
    /// Leases' tokens only grow, and so the ids of a session's events do.
    pub fn new(lease_token: i64) -> Self {
        let unwritten = Events { last: lease_token * Events::IDS_OF_A_TURN, lines: Vec::new() };
        Self { unwritten: unwritten.into(), arrived: Notify::new(), is_urgent: Notify::new() }
    }

    /// Gives the event its id, and calls `then` with that before any other can have one.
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

    /// Returns when it is time to write.
    pub async fn due(&self) {
        self.arrived.notified().await;
        let _ = tokio::time::timeout(GATHERING, self.is_urgent.notified()).await;
    }

    pub fn take(&self) -> Events {
        let mut unwritten = self.unwritten.lock();
        Events { last: unwritten.last, lines: std::mem::take(&mut unwritten.lines) }
    }
}

//! The leases that this process holds, so that its own waiters need not ask the database.

use std::collections::HashMap;

use headstall_types::ids::SessionKey;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// The sessions whose lease this process holds or is acquiring.
#[derive(Default)]
pub struct Held {
    sessions: Mutex<HashMap<SessionKey, Hold>>,
    answered: Notify,
}

#[derive(Clone, Copy)]
enum Hold {
    Asking,
    Leased,
}

impl Held {
    /// Returns false if this process holds the lease. Otherwise the caller may try to acquire it.
    pub async fn begin_acquire(&self, key: &SessionKey) -> bool {
        loop {
            let answered = self.answered.notified();
            {
                let mut sessions = self.sessions.lock();
                match sessions.get(key) {
                    None => return sessions.insert(key.clone(), Hold::Asking).is_none(),
                    Some(Hold::Leased) => return false,
                    // Another task is acquiring it. Wait and try again: that task's failure may be
                    // stale by the time it arrives, and then nothing would wake us.
                    Some(Hold::Asking) => {}
                }
            }
            answered.await;
        }
    }

    pub fn end_acquire(&self, key: &SessionKey, is_leased: bool) {
        match is_leased {
            true => self.sessions.lock().insert(key.clone(), Hold::Leased),
            false => self.sessions.lock().remove(key),
        };
        self.answered.notify_waiters();
    }

    pub fn release(&self, key: &SessionKey) {
        self.sessions.lock().remove(key);
    }
}

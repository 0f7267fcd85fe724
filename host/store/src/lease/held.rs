//! The leases that this process holds, so that its own waiters need not ask the database.

use std::collections::HashMap;

use headstall_types::ids::SessionKey;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// The sessions that this process has, or is asking the database for.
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
    /// Returns false if this process has the lease. Otherwise the caller may ask for it.
    pub async fn start_asking(&self, key: &SessionKey) -> bool {
        loop {
            let answered = self.answered.notified();
            {
                let mut sessions = self.sessions.lock();
                match sessions.get(key) {
                    None => return sessions.insert(key.clone(), Hold::Asking).is_none(),
                    Some(Hold::Leased) => return false,
                    // Its answer may be stale by the time that it comes, and then nobody would wake us.
                    Some(Hold::Asking) => {}
                }
            }
            answered.await;
        }
    }

    pub fn stop_asking(&self, key: &SessionKey, is_leased: bool) {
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

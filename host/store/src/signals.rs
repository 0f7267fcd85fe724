//! Wakes whoever waits for something stored to change.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use headstall_types::ids::SessionKey;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use super::Storage;

/// How often to look for what no write announces: a process's death, or the end of a quiet time.
const SHORT_WAIT: Duration = Duration::from_millis(50);
/// In case a signal from another process was lost.
const LONG_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Signals(Mutex<HashMap<String, watch::Sender<()>>>);

/// Misses no change since it was made, so make it before the first look.
pub struct Watch {
    signals: Arc<Signals>,
    topic: String,
    changes: watch::Receiver<()>,
}

impl Signals {
    pub fn watch(self: &Arc<Self>, topic: String) -> Watch {
        let changes = self.0.lock().entry(topic.clone()).or_default().subscribe();
        Watch { signals: self.clone(), topic, changes }
    }

    pub fn wake(&self, topic: &str) {
        self.0.lock().get(topic).map(|watchers| watchers.send(()));
    }

    pub fn wake_all(&self) {
        self.0.lock().values().for_each(|watchers| watchers.send_replace(()));
    }

    pub fn is_watched(&self) -> bool {
        !self.0.lock().is_empty()
    }
}

impl Storage {
    /// Watches the session's lease and its inbox.
    pub fn watch(&self, key: &SessionKey) -> Watch {
        self.signals.watch(key.file_name())
    }
}

impl Watch {
    /// Returns when something may have been written.
    pub async fn changed(&mut self) {
        let _ = timeout(LONG_WAIT, self.changes.changed()).await;
    }

    /// Returns then, or soon in any case.
    pub async fn changed_or_soon(&mut self) {
        let _ = timeout(SHORT_WAIT, self.changes.changed()).await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut topics = self.signals.0.lock();
        // Swapped for a dead one under the lock, so that two last watchers cannot miss each other.
        self.changes = watch::channel(()).1;
        if topics.get(&self.topic).is_some_and(watch::Sender::is_closed) {
            topics.remove(&self.topic);
        }
    }
}

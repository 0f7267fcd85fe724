//! Caches the histories of recently used sessions, so that their next turns load nothing.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;
use headstall_store::Snapshot;
use headstall_types::ids::SessionKey;
use headstall_types::{Entry, TenantId};
use parking_lot::Mutex;
use tokio::task::AbortHandle;

/// For all sessions together.
const MAX_BYTES: usize = 16 << 20;
/// So that one session cannot push out all the others.
const MAX_SESSION_BYTES: usize = MAX_BYTES / 4;
const IDLE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct HistoryCache(Mutex<State>);

#[derive(Default)]
struct State {
    /// The least recently used first.
    sessions: LinkedHashMap<SessionKey, Cached>,
    bytes: usize,
    /// The task that evicts idle sessions. It runs while the cache is not empty.
    sweeper: Option<AbortHandle>,
}

struct Cached {
    entries: Vec<Entry>,
    bytes: usize,
    since: Instant,
}

impl HistoryCache {
    /// Removes and returns the cached end of the history, unless another process has written since.
    pub fn take(&self, key: &SessionKey, snapshot: &Snapshot) -> Option<Vec<Entry>> {
        let (entries, (id, at)) = (self.0.lock().remove(key)?, snapshot.last_entry?);
        let last = entries.last()?;
        (last.id == id && last.at.as_microsecond() == at.as_microsecond()).then_some(entries)
    }

    pub fn put(self: &Arc<Self>, key: SessionKey, entries: Vec<Entry>) {
        let bytes = size_of_entries(&entries);
        let mut state = self.0.lock();
        state.remove(&key);
        if bytes > MAX_SESSION_BYTES {
            return;
        }
        state.bytes += bytes;
        state.sessions.insert(key, Cached { entries, bytes, since: Instant::now() });
        state.evict();
        if state.sweeper.as_ref().is_none_or(AbortHandle::is_finished) {
            state.sweeper = Some(tokio::spawn(sweep(Arc::downgrade(self))).abort_handle());
        }
    }

    pub fn forget(&self, key: &SessionKey) {
        self.0.lock().remove(key);
    }

    pub fn forget_tenant(&self, tenant: &TenantId) {
        let State { sessions, bytes, .. } = &mut *self.0.lock();
        sessions.retain(|key, _| key.tenant != *tenant);
        *bytes = sessions.values().map(|cached| cached.bytes).sum();
    }
}

impl State {
    fn remove(&mut self, key: &SessionKey) -> Option<Vec<Entry>> {
        let Cached { entries, bytes, .. } = self.sessions.remove(key)?;
        self.bytes -= bytes;
        Some(entries)
    }

    fn evict(&mut self) {
        while let Some((_, oldest)) = self.sessions.front()
            && (self.bytes > MAX_BYTES || oldest.since.elapsed() > IDLE)
        {
            self.bytes -= oldest.bytes;
            self.sessions.pop_front();
        }
    }
}

pub fn size_of_entries(entries: &[Entry]) -> usize {
    entries.iter().map(|entry| Entry::OVERHEAD_BYTES + entry.message.size()).sum()
}

async fn sweep(cache: Weak<HistoryCache>) -> Option<()> {
    loop {
        tokio::time::sleep(IDLE / 4).await;
        let cache = cache.upgrade()?;
        let mut state = cache.0.lock();
        state.evict();
        if state.sessions.is_empty() {
            return state.sweeper.take().map(drop);
        }
    }
}

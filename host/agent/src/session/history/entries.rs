//! A session's entries in memory. Those that were compacted away are loaded only if a plugin asks
//! for them, so a turn's cost does not grow with them.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use headstall_sandbox::SessionHistory;
use headstall_store::{Lease, Storage};
use headstall_types::ids::SessionKey;
use headstall_types::quota::Memory;
use headstall_types::{Entry, Message, Result};
use parking_lot::RwLock;

use super::cache::size_of_entries;
use super::context;

pub struct History {
    storage: Storage,
    key: SessionKey,
    /// What the loaded entries count as. It is locked while more are loaded.
    memory: tokio::sync::Mutex<Memory>,
    loaded: RwLock<Loaded>,
}

struct Loaded {
    /// Every entry from this id on is in `entries`.
    first: u64,
    /// The entries as the model reads them in this turn.
    entries: Vec<Entry>,
    /// The stored message, by entry id, where it differs from what the model reads.
    stored_forms: HashMap<u64, Arc<Message>>,
}

impl History {
    /// Loads nothing until it is read.
    pub fn on_demand(storage: &Storage, key: &SessionKey) -> Self {
        Self::new(storage, key, u64::MAX, Vec::new())
    }

    /// Loads all that the model will read. `cached` is the end of the history, if that is known.
    pub async fn for_turn(
        storage: &Storage,
        lease: &Lease,
        cached: Option<Vec<Entry>>,
    ) -> Result<Self> {
        let (snapshot, entries) = (&lease.snapshot, cached.unwrap_or_default());
        let next = snapshot.last_entry.map_or(1, |(id, _)| id + 1);
        let first = entries.first().map_or(next, |entry| entry.id);
        let size = size_of_entries(&entries);
        let mut history = Self::new(storage, lease.key(), first, entries);
        history.memory.get_mut().grow(size)?;
        history.load_from(snapshot.first_needed).await?;
        // `first_needed` may be stale: a crashed turn may have made a compaction that kept more.
        history.load_from(history.read(context::first_kept)).await?;
        Ok(history)
    }

    fn new(storage: &Storage, key: &SessionKey, first: u64, entries: Vec<Entry>) -> Self {
        let loaded = Loaded { first, entries, stored_forms: HashMap::new() }.into();
        let memory = Memory::of(storage.accounts.find(&key.tenant).as_ref()).into();
        Self { storage: storage.clone(), key: key.clone(), memory, loaded }
    }

    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// Makes sure that every entry from the id `first` on is loaded.
    pub async fn load_from(&self, first: u64) -> Result<()> {
        let mut memory = self.memory.lock().await;
        let missing = first.max(1)..self.loaded.read().first;
        if !missing.is_empty() {
            let older = self.storage.entries(&self.key, missing.clone(), &mut memory).await?;
            let mut loaded = self.loaded.write();
            loaded.entries.splice(..0, older);
            loaded.first = missing.start;
        }
        Ok(())
    }

    /// The loaded entries, as the model reads them in this turn.
    pub fn read<T>(&self, read: impl FnOnce(&[Entry]) -> T) -> T {
        read(&self.loaded.read().entries)
    }

    /// Up to `limit` of the loaded entries from the id `first` on, as they are stored.
    pub fn stored(&self, first: u64, limit: usize) -> Vec<Entry> {
        let Loaded { entries, stored_forms, .. } = &*self.loaded.read();
        let page = context::range(entries, first, u64::MAX).iter().take(limit).cloned();
        let as_stored = |mut entry: Entry| {
            stored_forms.get(&entry.id).inspect(|stored| entry.message = Arc::clone(stored));
            entry
        };
        page.map(as_stored).collect()
    }

    pub fn next_id(&self) -> u64 {
        let loaded = self.loaded.read();
        loaded.entries.last().map_or(loaded.first, |entry| entry.id + 1)
    }

    /// Adds a stored entry. `live` is the message that the model reads in its place.
    pub(super) fn push(&self, mut entry: Entry, live: Arc<Message>) {
        let mut loaded = self.loaded.write();
        if !Arc::ptr_eq(&entry.message, &live) {
            loaded.stored_forms.insert(entry.id, std::mem::replace(&mut entry.message, live));
        }
        loaded.entries.push(entry);
    }
}

#[async_trait]
impl SessionHistory for History {
    /// Entries that were not loaded are not kept, so a plugin can page through any history.
    async fn page(&self, first: u64, limit: usize) -> Result<Vec<Entry>> {
        let (first, loaded) = (first.max(1), self.loaded.read().first);
        let (older, mut page) = (first..loaded.min(first.saturating_add(limit as u64)), Vec::new());
        if !older.is_empty() {
            let mut memory = Memory::of(self.storage.accounts.find(&self.key.tenant).as_ref());
            page = self.storage.entries(&self.key, older, &mut memory).await?;
        }
        page.extend(self.stored(first.max(loaded), limit - page.len()));
        Ok(page)
    }
}

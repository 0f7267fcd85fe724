use std::sync::Arc;

use parking_lot::RwLock;

use super::Entry;

/// A session's entries as they are stored. Clones share them.
#[derive(Clone, Default)]
pub struct History(Arc<RwLock<Vec<Entry>>>);

impl History {
    pub fn new(entries: Vec<Entry>) -> Self {
        Self(Arc::new(entries.into()))
    }

    pub fn read<T>(&self, read: impl FnOnce(&[Entry]) -> T) -> T {
        read(&self.0.read())
    }

    /// Up to `limit` entries, starting at the id `first`.
    pub fn page(&self, first: u64, limit: usize) -> Vec<Entry> {
        self.read(|entries| {
            let start = entries.partition_point(|entry| entry.id < first);
            entries[start..].iter().take(limit).cloned().collect()
        })
    }

    pub fn next_id(&self) -> u64 {
        self.read(|entries| entries.last().map_or(1, |entry| entry.id + 1))
    }

    pub fn extend(&self, entries: Vec<Entry>) {
        self.0.write().extend(entries);
    }
}

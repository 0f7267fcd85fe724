//! Caches what a session has started between its turns, and drops it after an idle timeout.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

type Slots<K, V> = Mutex<HashMap<K, Slot<V>>>;

pub struct Pool<K, V> {
    slots: Arc<Slots<K, V>>,
    idle: Duration,
}

/// Values that have left a pool. Dropping one may wait for a process to die, so that never happens
/// under the pool's lock, which all tenants take.
#[must_use]
pub struct Removed<V>(Vec<Arc<V>>);

struct Slot<V> {
    value: Arc<V>,
    was_used: bool,
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Send + Sync + 'static> Pool<K, V> {
    pub fn new(idle: Duration) -> Self {
        Self { slots: Arc::default(), idle }
    }

    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        let mut slots = self.slots.lock();
        let slot = slots.get_mut(key)?;
        slot.was_used = true;
        Some(slot.value.clone())
    }

    pub fn put(&self, key: K, value: V) -> Arc<V> {
        let value = Arc::new(value);
        let slot = Slot { value: value.clone(), was_used: true };
        let replaced = self.slots.lock().insert(key.clone(), slot);
        Removed(Vec::from_iter(replaced.map(|slot| slot.value))).end_later();
        tokio::spawn(reap(Arc::downgrade(&self.slots), key, Arc::downgrade(&value), self.idle));
        value
    }

    /// Removes the entries that match, except those that are in use.
    pub fn remove_idle_where(&self, is_unwanted: impl Fn(&K) -> bool) -> Removed<V> {
        self.extract(|key, slot| is_unwanted(key) && Arc::strong_count(&slot.value) == 1)
    }

    pub fn remove_where(&self, is_over: impl Fn(&K) -> bool) -> Removed<V> {
        self.extract(|key, _| is_over(key))
    }

    fn extract(&self, is_wanted: impl FnMut(&K, &mut Slot<V>) -> bool) -> Removed<V> {
        Removed(self.slots.lock().extract_if(is_wanted).map(|(_, slot)| slot.value).collect())
    }
}

impl<V: Send + Sync + 'static> Removed<V> {
    /// Drops the values on a thread that may block.
    pub async fn end(self) {
        if !self.0.is_empty() {
            let _ = tokio::task::spawn_blocking(|| drop(self)).await;
        }
    }

    /// The same, without waiting for it.
    pub fn end_later(self) {
        if !self.0.is_empty() {
            tokio::task::spawn_blocking(|| drop(self));
        }
    }
}

async fn reap<K: Eq + Hash, V: Send + Sync + 'static>(
    slots: Weak<Slots<K, V>>,
    key: K,
    value: Weak<V>,
    idle: Duration,
) -> Option<()> {
    let slot = loop {
        tokio::time::sleep(idle).await;
        let slots = slots.upgrade()?;
        let mut slots = slots.lock();
        let slot = slots.get_mut(&key).filter(|slot| Arc::as_ptr(&slot.value) == value.as_ptr())?;
        let is_in_use = Arc::strong_count(&slot.value) > 1;
        if !std::mem::replace(&mut slot.was_used, is_in_use) && !is_in_use {
            break slots.remove(&key)?;
        }
    };
    Removed(vec![slot.value]).end().await;
    Some(())
}

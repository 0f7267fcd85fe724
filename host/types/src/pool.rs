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
        self.slots.lock().insert(key.clone(), Slot { value: value.clone(), was_used: true });
        tokio::spawn(reap(Arc::downgrade(&self.slots), key, Arc::downgrade(&value), self.idle));
        value
    }

    /// Removes the entries that match, except those that are in use.
    pub fn remove_idle_where(&self, is_unwanted: impl Fn(&K) -> bool) {
        self.slots
            .lock()
            .retain(|key, slot| !is_unwanted(key) || Arc::strong_count(&slot.value) > 1);
    }

    pub fn remove_where(&self, is_over: impl Fn(&K) -> bool) {
        self.slots.lock().retain(|key, _| !is_over(key));
    }
}

async fn reap<K: Eq + Hash, V>(
    slots: Weak<Slots<K, V>>,
    key: K,
    value: Weak<V>,
    idle: Duration,
) -> Option<()> {
    loop {
        tokio::time::sleep(idle).await;
        let slots = slots.upgrade()?;
        let mut slots = slots.lock();
        let slot = slots.get_mut(&key).filter(|slot| Arc::as_ptr(&slot.value) == value.as_ptr())?;
        let is_in_use = Arc::strong_count(&slot.value) > 1;
        if !std::mem::replace(&mut slot.was_used, is_in_use) && !is_in_use {
            return slots.remove(&key).map(drop);
        }
    }
}

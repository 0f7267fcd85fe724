//! Instances of bundled plugins in memory that stays mapped, and is reset between calls.
//!
//! That spares a call about ten system calls. A pool has a fixed size and takes time to set up, so
//! it is a second engine that starts once the host is busy. Whatever does not fit runs on the first.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use crate::cache::CodeCache;
use crate::cpu::Ticker;
use crate::{Code, Guest, link};

/// A short-lived process makes fewer calls than this, and so never sets up the pool.
const CALLS_BEFORE_POOLING: usize = 32;

const SLOTS: u32 = 128;
/// The most of each that an instance may have. A component with more is not pooled.
const CORE_INSTANCES: u32 = 16;
const TABLES: u32 = 4;
/// A call has a stack of its own, and wasmtime may add workers for an async export.
const STACKS: u32 = 4;
/// Up to this much of a slot is reset by copying. The rest goes back to the kernel.
const KEPT_BYTES: usize = 256 << 10;

pub struct LazyPool {
    config: Config,
    calls: AtomicUsize,
    /// `None` inside if the pool could not be set up.
    pool: OnceLock<Option<Pool>>,
}

pub struct Pool {
    linker: Linker<Guest>,
    cache: CodeCache,
    slots: Arc<Semaphore>,
    /// By digest. `None` for a plugin that cannot be pooled.
    loaded: Mutex<HashMap<String, Option<Code>>>,
}

impl LazyPool {
    pub fn new(config: Config) -> Self {
        Self { config, calls: AtomicUsize::new(0), pool: OnceLock::new() }
    }

    /// Counts a call, and returns the pool once there have been enough of them.
    pub fn get(&self, cache: &CodeCache, ticker: &Ticker) -> Option<&Pool> {
        if self.calls.fetch_add(1, Ordering::Relaxed) < CALLS_BEFORE_POOLING {
            return None;
        }
        let start = || {
            let pool = Pool::new(self.config.clone(), cache)
                .inspect_err(|cause| tracing::info!("plugins run without a pool: {cause:#}"))
                .ok()?;
            ticker.add(pool.engine().clone());
            Some(pool)
        };
        self.pool.get_or_init(start).as_ref()
    }
}

impl Pool {
    /// Fails where address space is limited, since each slot reserves 4 GiB of it.
    pub fn new(mut config: Config, cache: &CodeCache) -> anyhow::Result<Self> {
        let mut pool = PoolingAllocationConfig::new();
        pool.total_component_instances(SLOTS)
            .max_memories_per_component(1)
            .total_memories(SLOTS)
            .max_core_instances_per_component(CORE_INSTANCES)
            .total_core_instances(SLOTS * CORE_INSTANCES)
            .max_tables_per_component(TABLES)
            .total_tables(SLOTS * TABLES)
            .total_stacks(SLOTS * STACKS)
            .linear_memory_keep_resident(KEPT_BYTES)
            .table_keep_resident(KEPT_BYTES)
            .pagemap_scan(Enabled::Auto);
        let engine = Engine::new(config.allocation_strategy(pool))?;
        Ok(Self {
            linker: link(&engine)?,
            cache: cache.for_engine(engine),
            slots: Semaphore::new(SLOTS as usize).into(),
            loaded: Mutex::default(),
        })
    }

    pub fn engine(&self) -> &Engine {
        self.linker.engine()
    }

    /// The plugin's code for this pool, and a slot that must outlive its instance. `None` if the
    /// pool is full, or if the code is not in the disk cache.
    pub fn reserve(&self, digest: &str) -> Option<(Code, OwnedSemaphorePermit)> {
        let slot = self.slots.clone().try_acquire_owned().ok()?;
        let load = || self.linker.instantiate_pre(&self.cache.get(digest)?).ok();
        Some((self.loaded.lock().entry(digest.into()).or_insert_with(load).clone()?, slot))
    }
}

#[cfg(test)]
mod tests {
    use headstall_types::limits::Limits;

    use super::*;
    use crate::Sandbox;
    use crate::plugins::Offer;

    #[tokio::test]
    async fn a_busy_host_pools_a_bundled_plugin_until_the_slots_run_out() {
        let (folder, limits) = (tempfile::tempdir().unwrap(), Limits::default());
        let sandbox = Arc::new(Sandbox::new(folder.path().into(), None, &limits).unwrap());
        let mut offers = Offer::bundled().unwrap().into_iter();
        let package = offers.find(|offer| offer.id() == "tool-policy").unwrap().package;
        sandbox.load(package.digest(), package.component(), true, None, &limits).await.unwrap();

        let reserve = |_| sandbox.reserve_pooled(package.digest());
        assert_eq!((0..CALLS_BEFORE_POOLING).filter_map(reserve).count(), 0);
        let mut held = Vec::from_iter((0..2 * SLOTS as usize).filter_map(reserve));
        assert_eq!(held.len(), SLOTS as usize);
        held.pop();
        assert!(reserve(0).is_some());
    }
}

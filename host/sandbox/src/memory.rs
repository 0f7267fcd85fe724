//! Caps a guest's memories and tables in sum; wasmtime's own limiter caps each alone.

use std::sync::Arc;

use headstall_types::limits::{Budget, Limits};
use headstall_types::quota::{Account, Resource, Share};
use wasmtime::ResourceLimiter;

/// A component made by componentize-py, the largest known, has some dozens of core instances.
const MAX_INSTANCES: usize = 500;
/// Each memory reserves 4 GiB of address space, and toolchains make only one.
const MAX_MEMORIES: usize = 16;

/// The least that a memory is charged as, so that a tenant's quota also limits how many memories it
/// has.
const LEAST_SHARE_BYTES: usize = 1 << 20;

pub struct MemoryLimiter {
    /// The most core instances. A store reads this when it is given the limiter.
    pub instances: usize,
    size: usize,
    bytes: Budget,
    table_elements: Budget,
    share: Option<Share>,
}

impl MemoryLimiter {
    pub fn new(limits: &Limits, account: Option<&Arc<Account>>) -> Self {
        let (memory, tables) = (limits.plugin_memory_mib, limits.plugin_table_elements);
        Self {
            instances: MAX_INSTANCES,
            size: 0,
            share: account.map(|account| account.share(Resource::MemoryBytes)),
            bytes: Budget::new(
                memory.bytes(),
                format!("wanted over {memory} of memory"),
                "pluginMemoryMib",
            ),
            table_elements: Budget::new(
                tables.get(),
                format!("wanted over {tables} table elements"),
                "pluginTableElements",
            ),
        }
    }

    /// The bytes of all the memories together.
    pub fn size(&self) -> usize {
        self.size
    }
}

/// Growth past a limit traps with an error that names the limit. Merely refusing it would make the
/// guest abort with no explanation.
impl ResourceLimiter for MemoryLimiter {
    fn memory_growing(
        &mut self,
        now: usize,
        wanted: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let more = wanted.saturating_sub(now);
        self.bytes.spend(more)?;
        self.size += more;
        let counted = if now == 0 { more.max(LEAST_SHARE_BYTES) } else { more };
        self.share.iter_mut().try_for_each(|share| share.grow(counted as u64))?;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        now: usize,
        wanted: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.table_elements.spend(wanted.saturating_sub(now))?;
        Ok(true)
    }

    fn instances(&self) -> usize {
        self.instances
    }

    fn tables(&self) -> usize {
        MAX_INSTANCES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

//! The memory that all tenants hold together, and a handle on one task's part of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Account, Resource, Share};
use crate::{Error, ErrorCode, Result};

pub struct TotalMemory {
    used: AtomicU64,
    cap: AtomicU64,
}

/// Memory that counts against a tenant until this is dropped. The default counts against nobody.
#[derive(Default)]
pub struct Memory(Option<Share>);

impl Default for TotalMemory {
    fn default() -> Self {
        Self { used: 0.into(), cap: u64::MAX.into() }
    }
}

impl TotalMemory {
    pub fn set_cap(&self, bytes: u64) {
        self.cap.store(bytes, Relaxed);
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// Fails if there is no room for a new turn.
    pub fn check(&self) -> Result<()> {
        if self.used() < self.cap.load(Relaxed) { Ok(()) } else { Err(full()) }
    }

    /// One tenant may take half of the cap, whatever its quota, so that it cannot shut others out.
    pub(super) fn most_for_one(&self) -> u64 {
        self.cap.load(Relaxed) / 2
    }

    /// Turns that are running may take half as much again as the cap, so that they can finish.
    pub(super) fn take(&self, bytes: u64) -> Result<()> {
        let most = self.cap.load(Relaxed).saturating_add(self.most_for_one());
        let add = |used: u64| used.checked_add(bytes).filter(|used| *used <= most);
        self.used.fetch_update(Relaxed, Relaxed, add).map(drop).map_err(|_| full())
    }

    pub(super) fn release(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

impl Memory {
    pub fn of(account: Option<&Arc<Account>>) -> Self {
        Self(account.map(|account| account.share(Resource::MemoryBytes)))
    }

    pub fn take(account: Option<&Arc<Account>>, bytes: usize) -> Result<Self> {
        let mut memory = Self::of(account);
        memory.grow(bytes).map(|()| memory)
    }

    /// Call this before the memory is allocated.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), |share| share.grow(bytes as u64))
    }
}

fn full() -> Error {
    let why = "this gateway's tenants hold all the memory that it gives them (tenants.memoryMib); \
               try again soon";
    Error::new(ErrorCode::Unavailable, why)
}

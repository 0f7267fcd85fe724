//! Disk space: what a tenant stores against its quota, and the reserve that the gateway keeps.

use std::fs::{self, File};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use headstall_config::folders::{self, size_of_all};
use headstall_config::{Config, Home};
use headstall_jail::machine::DiskSpace;
use headstall_store::Storage;
use headstall_types::quota::{Account, Measuring};
use headstall_types::{Error, ErrorCode, Result, TenantId};
use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate};
use tokio::task::spawn_blocking;

/// Enough for the database's log while rows are deleted.
const BALLAST_BYTES: u64 = 8 << 20;
/// A disk that had room is not asked again for this long, since it may be on the network.
const ROOM_LASTS: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(30);

pub struct Space {
    home: Home,
    storage: Storage,
    had_room_at: Mutex<Option<Instant>>,
    is_full: AtomicBool,
}

impl Space {
    pub fn new(home: Home, storage: Storage) -> Self {
        Self { home, storage, had_room_at: Mutex::default(), is_full: false.into() }
    }

    /// Like [`Self::check_reserve`], but trusts a recent answer.
    pub async fn require_reserve(&self, config: &Config) -> Result<()> {
        let is_known = self.had_room_at.lock().is_some_and(|at| at.elapsed() < ROOM_LASTS);
        if is_known { Ok(()) } else { self.check_reserve(config).await }
    }

    /// Fails if the home or the volume has less than its reserve free.
    pub async fn check_reserve(&self, config: &Config) -> Result<()> {
        let (home, reserve_mib) = (self.home.clone(), config.sections.tenants.disk_reserve_mib);
        let look = move || {
            let disks = [home.path(), &home.volume].map(|one| DiskSpace::of(one, reserve_mib).ok());
            disks[0].inspect(|disk| keep_ballast(&home, disk));
            disks.iter().flatten().all(DiskSpace::has_room_for_turns)
        };
        let has_room = spawn_blocking(look).await?;
        *self.had_room_at.lock() = has_room.then(Instant::now);
        if !self.is_full.swap(!has_room, Ordering::Relaxed) && !has_room {
            tracing::error!("refusing new turns, since the disk is down to tenants.diskReserveMib");
        }
        has_room.then_some(()).ok_or_else(|| {
            let why = "this gateway's disk is nearly full (tenants.diskReserveMib); delete sessions \
                       or files, or tell the operator";
            Error::new(ErrorCode::Unavailable, why).with_retry_after(Some(RETRY_AFTER))
        })
    }

    /// Call this before deleting rows, which takes some space before it frees any.
    pub async fn prepare_to_delete(&self) -> Result<()> {
        let home = self.home.clone();
        spawn_blocking(move || release_ballast_if_full(&home)).await?;
        Ok(())
    }

    /// Fails unless the tenant can store `more` bytes. Only the gateway's tenants have a quota.
    pub async fn require_room(self: &Arc<Self>, tenant: &TenantId, more: usize) -> Result<()> {
        let Some(account) = self.storage.accounts.find(tenant) else { return Ok(()) };
        let measure = || tokio::spawn(self.clone().measure(tenant.clone(), account.clone(), more));
        match account.stored.measuring_for(more) {
            Measuring::Now => measure().await??,
            Measuring::Soon if account.stored.measuring.try_lock().is_ok() => drop(measure()),
            Measuring::Soon | Measuring::NotNeeded => {}
        }
        account.stored.check(more)
    }

    /// Like [`Self::require_room`], but first gives up the package caches of a tenant that is over
    /// its quota. They can be fetched again, and the tenant has no other way to remove them.
    pub async fn make_room_for_a_turn(self: &Arc<Self>, tenant: &TenantId) -> Result<()> {
        let Err(refusal) = self.require_room(tenant, 0).await else { return Ok(()) };
        let caches = self.home.package_caches(tenant);
        let remove = move || caches.exists() && folders::remove(&caches).is_ok();
        if *refusal.code() != ErrorCode::QuotaExceeded || !spawn_blocking(remove).await? {
            return Err(refusal);
        }
        self.storage.accounts.invalidate_stored(tenant);
        self.require_room(tenant, 0).await
    }

    async fn measure(
        self: Arc<Self>,
        tenant: TenantId,
        account: Arc<Account>,
        more: usize,
    ) -> Result<()> {
        let stored = &account.stored;
        let _alone = stored.measuring.lock().await;
        if stored.measuring_for(more) == Measuring::NotNeeded {
            return Ok(());
        }
        let (folders, quota) = (self.home.folders_of_tenant(&tenant), stored.quota());
        let (start, _stopwatch) = (Instant::now(), account.stopwatch());
        let files = spawn_blocking(move || size_of_all(&folders, quota)).await?;
        stored.set(self.storage.stored_bytes(&tenant).await?, files, start.elapsed());
        Ok(())
    }
}

/// Returns whether it has freed anything. This blocks.
pub fn release_ballast_if_full(home: &Home) -> bool {
    DiskSpace::of(home.path(), None).is_ok_and(|disk| disk.free < BALLAST_BYTES)
        && fs::remove_file(home.ballast()).is_ok()
}

/// Makes the ballast if it is missing and the disk has room. A gateway works without one too.
fn keep_ballast(home: &Home, disk: &DiskSpace) {
    let bytes = BALLAST_BYTES.min(disk.reserve);
    if bytes > 0
        && disk.room_for_files() > bytes
        && let Ok(file) = File::create_new(home.ballast())
    {
        let _ = fallocate(file, FallocateFlags::empty(), 0, bytes);
    }
}

//! How much disk space and memory the machine has for tenants. Everything here blocks.

use std::fs;
use std::io;
use std::path::Path;

use procfs_core::{FromRead, Meminfo};

use crate::cgroup;

/// Enough for the log of a busy database, and for the turns that are running to end.
const USUAL_RESERVE: u64 = 256 << 20;
/// A free inode counts as this much space, which is ext4's usual ratio.
const INODE_BYTES: u64 = 16 << 10;

/// The state of one file system.
#[derive(Clone, Copy)]
pub struct DiskSpace {
    pub free: u64,
    /// What tenants may not use.
    pub reserve: u64,
    /// The bytes that its files take.
    pub used: u64,
    pub size: u64,
}

impl DiskSpace {
    /// `reserve_mib` is the config's `tenants.diskReserveMib`.
    pub fn of(folder: &Path, reserve_mib: Option<u32>) -> io::Result<Self> {
        let disk = rustix::fs::statvfs(folder)?;
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        // Some file systems make inodes as they need them, and report none.
        let by_inodes = (disk.f_files > 0).then(|| disk.f_favail.saturating_mul(INODE_BYTES));
        let size = bytes(disk.f_blocks);
        Ok(Self {
            free: bytes(disk.f_bavail).min(by_inodes.unwrap_or(u64::MAX)),
            reserve: reserve_mib.map_or(USUAL_RESERVE.min(size / 16), |mib| u64::from(mib) << 20),
            used: size.saturating_sub(bytes(disk.f_bfree)),
            size,
        })
    }

    pub fn has_room_for_turns(&self) -> bool {
        self.free >= self.reserve
    }

    /// Files stop growing first, so that conversations can go on.
    pub fn room_for_files(&self) -> u64 {
        self.free.saturating_sub(2 * self.reserve)
    }
}

/// The machine's memory, or the limit of this process's cgroup if that is lower.
pub fn memory_bytes() -> Option<u64> {
    let machine = Meminfo::from_file("/proc/meminfo").ok().map(|memory| memory.mem_total);
    let groups = cgroup::own_groups(&["", "memory"]);
    let limits = groups.iter().flat_map(|group| group.ancestors()).flat_map(|group| {
        let read = |name| fs::read_to_string(group.join(name)).ok()?.trim().parse().ok();
        cgroup::MEMORY_LIMIT.map(read)
    });
    limits.chain([machine]).flatten().min()
}

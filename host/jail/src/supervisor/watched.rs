//! One jail under supervision: what its processes use, and the ways to hold them back.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use headstall_types::cpu::run_when_idle;
use procfs_core::FromRead;
use procfs_core::process::{Stat, StatM};
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Pid, Signal, kill_process};

use super::process_table::ProcessTable;
use crate::machine::DiskSpace;
use crate::mounts::TEMPORARY;

/// A jail that has done nothing for this long is sampled only this often.
const IDLE: Duration = Duration::from_secs(1);
/// `SCHED_IDLE`, as `/proc` reports it.
const IDLE_POLICY: u32 = 5;

/// What the supervisor has done to a jail, and why.
#[derive(Default)]
pub struct Sanctions {
    pub killed: OnceLock<String>,
    pub throttled: OnceLock<String>,
}

pub struct Watched {
    /// This is gone once the jail is.
    sanctions: Weak<Sanctions>,
    /// Its bubblewrap, which is outside the jail.
    root: Stat,
    /// The size of each of its temporary folders.
    temporary_bytes: u64,
    idle_switch: Option<PathBuf>,
    /// As last sampled, each parent before its children.
    processes: Vec<Stat>,
    sampled_at: Instant,
    pub active_at: Instant,
    is_paused: bool,
    is_group_idle: bool,
    lowered_sessions: HashSet<i32>,
}

impl Watched {
    pub fn new(
        sanctions: &Arc<Sanctions>,
        root: Stat,
        temporary_bytes: u64,
        idle_switch: Option<PathBuf>,
    ) -> Self {
        Self {
            sanctions: Arc::downgrade(sanctions),
            processes: Vec::new(),
            sampled_at: Instant::now(),
            active_at: Instant::now(),
            is_paused: false,
            is_group_idle: false,
            lowered_sessions: HashSet::new(),
            root,
            temporary_bytes,
            idle_switch,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.sanctions.strong_count() == 0
    }

    pub fn is_due(&self) -> bool {
        self.is_paused || self.active_at.elapsed() < IDLE || self.sampled_at.elapsed() >= IDLE
    }

    /// Returns the processor time that it has used since the last sample.
    pub fn sample(&mut self, table: &ProcessTable) -> Duration {
        let before = std::mem::replace(&mut self.processes, table.family(&self.root));
        let own = |process: &Stat| process.utime + process.stime;
        let with_children = |one: &Stat| own(one) + (one.cutime + one.cstime).unsigned_abs();
        let [now, then] =
            [&self.processes, &before].map(|all| all.iter().map(with_children).sum::<u64>());
        // The time of a child that nobody waits for is lost from that sum, so also count each alone.
        let earlier: HashMap<_, _> = before.iter().map(|one| (one.pid, own(one))).collect();
        let since = |one: &Stat| own(one).saturating_sub(*earlier.get(&one.pid).unwrap_or(&0));
        let ticks = self.processes.iter().map(since).sum::<u64>().max(now.saturating_sub(then));
        self.sampled_at = Instant::now();
        if ticks > 0 {
            self.active_at = self.sampled_at;
        }
        Duration::from_millis(ticks.saturating_mul(1_000) / clock_ticks_per_second())
    }

    /// Call this after each sample, since a paused jail may have started a process just before.
    pub fn set_paused(&mut self, is_paused: bool) {
        // In this order no parent sees its child stopped, which a shell would report.
        match (is_paused, std::mem::replace(&mut self.is_paused, is_paused)) {
            (true, _) => self.processes.iter().skip(1).for_each(|one| signal(one, Signal::STOP)),
            (false, true) => self.processes.iter().rev().for_each(|one| signal(one, Signal::CONT)),
            (false, false) => {}
        }
    }

    /// For a jail that has not been sampled yet. Its processes inherit the priority.
    pub fn start_with_low_priority(&mut self) {
        match self.idle_switch {
            Some(_) => self.set_low_priority(true),
            None => run_when_idle(self.root.pid),
        }
    }

    /// Makes it give way to everything else. Without a cgroup, that cannot be undone.
    pub fn set_low_priority(&mut self, is_low: bool) {
        if let Some(switch) = &self.idle_switch {
            if std::mem::replace(&mut self.is_group_idle, is_low) != is_low {
                let _ = fs::write(switch, if is_low { "1" } else { "0" });
            }
            return;
        }
        let is_busy = is_low && self.active_at == self.sampled_at;
        for process in self.processes.iter().skip(1).filter(|_| is_busy) {
            if process.policy != Some(IDLE_POLICY) {
                let threads = entries_of(process, "task");
                let ids = threads.filter_map(|thread| thread.file_name().to_str()?.parse().ok());
                ids.for_each(run_when_idle);
            }
            // Linux may first share the processor among sessions. It takes ten such writes a second.
            let session = process.session;
            if session != self.root.session
                && !self.lowered_sessions.contains(&session)
                && fs::write(file_of(process, "autogroup"), "19").is_ok()
            {
                self.lowered_sessions.insert(session);
            }
        }
    }

    pub fn note_throttling(&self, why: &str) {
        if let Some(sanctions) = self.sanctions.upgrade() {
            sanctions.throttled.get_or_init(|| why.into());
        }
    }

    pub fn kill(&self, why: &str) {
        if let Some(sanctions) = self.sanctions.upgrade() {
            sanctions.killed.get_or_init(|| why.into());
        }
        // The jail's first process takes all the others with it.
        self.processes.iter().take(2).for_each(|one| signal(one, Signal::KILL));
    }

    /// Its resident memory, with files that other processes have mapped too. This costs nothing.
    pub fn memory_at_most(&self) -> u64 {
        self.processes.iter().map(|one| one.rss).sum::<u64>() * page_size() as u64
    }

    pub fn private_memory(&self) -> u64 {
        let pages =
            self.processes.iter().filter_map(|one| StatM::from_file(file_of(one, "statm")).ok());
        pages.map(|pages| pages.resident.saturating_sub(pages.shared)).sum::<u64>()
            * page_size() as u64
    }

    /// What its temporary folders hold.
    pub fn temporary_files(&self) -> u64 {
        let Some(first) = self.processes.get(1) else { return 0 };
        let folders = TEMPORARY.map(|folder| file_of(first, &format!("root{folder}")));
        let disks = folders.iter().filter_map(|folder| DiskSpace::of(folder, None).ok());
        // Until the jail is set up, those paths lead to the host's folders.
        disks.filter(|disk| disk.size == self.temporary_bytes).map(|disk| disk.used).sum()
    }

    /// The size of the deleted files on the disk of `folder` that it still has open.
    pub fn deleted_files(&self, folder: &Path) -> u64 {
        let disk = fs::metadata(folder).map(|found| found.dev()).ok();
        let open = self.processes.iter().skip(1).flat_map(|one| entries_of(one, "fd"));
        let open = open.filter_map(|entry| fs::metadata(entry.path()).ok());
        let deleted = open.filter(|file| file.nlink() == 0 && Some(file.dev()) == disk);
        HashMap::<_, _>::from_iter(deleted.map(|file| (file.ino(), file.blocks() * 512)))
            .values()
            .sum()
    }
}

fn signal(process: &Stat, signal: Signal) {
    // It may have ended since it was sampled.
    let _ = Pid::from_raw(process.pid).map(|id| kill_process(id, signal));
}

fn file_of(process: &Stat, name: &str) -> PathBuf {
    format!("/proc/{}/{name}", process.pid).into()
}

fn entries_of(process: &Stat, folder: &str) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(file_of(process, folder)).into_iter().flatten().flatten()
}

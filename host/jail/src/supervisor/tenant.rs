//! Holds one tenant's jails to its quotas.
//!
//! Listing a tenant's files is slow, and the disk's free space is not. So whatever the disk loses is
//! suspected of every tenant with a jail. Once that could put one over its quota, its jails are
//! paused while its files are measured.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use headstall_config::folders::size_of_all;
use headstall_types::quota::Account;
use tokio::sync::oneshot;

use super::process_table::ProcessTable;
use super::watched::Watched;
use crate::machine::DiskSpace;
use crate::workspace::TenantFolders;

/// Faster than any command writes.
const BYTES_A_SECOND: f64 = 4e9;
/// Less than this is not worth a measurement.
const LEAST_SUSPICION: u64 = 1 << 20;

pub struct Tenant {
    pub account: Arc<Account>,
    pub folders: Arc<TenantFolders>,
    pub jails: Vec<Watched>,
    /// Those who wait until all that was written so far has been judged.
    pub waiting: Vec<oneshot::Sender<()>>,
    /// The disk's free space at the last look.
    free: u64,
    /// How much more the tenant may write, at the least.
    room: u64,
    /// What the jails hold in temporary and deleted files, which go when they end.
    transient: u64,
    measured_at: Option<Instant>,
    measurement: Option<Measurement>,
}

struct Measurement {
    files: JoinHandle<u64>,
    /// The size of its files, and of the transient ones, before.
    before: u64,
}

impl Tenant {
    pub fn new(account: Arc<Account>, folders: Arc<TenantFolders>, free: u64) -> Self {
        let (jails, waiting, room, transient, measured_at, measurement) = Default::default();
        Self { account, folders, jails, waiting, free, room, transient, measured_at, measurement }
    }

    /// How long the tenant's jails may go unwatched before they could be over the quota.
    pub fn time_to_fill(&self) -> Duration {
        Duration::from_secs_f64(self.room as f64 / BYTES_A_SECOND)
    }

    /// Counts the jails' processor time and memory, and holds them back if they use too much.
    pub fn sample(&mut self, table: &ProcessTable, is_forced: bool) {
        for jail in self.jails.iter_mut().filter(|jail| is_forced || jail.is_due()) {
            self.account.cpu.count_command(jail.sample(table));
        }
        let is_busy = self.account.cpu.has_busy_commands();
        self.jails.iter_mut().for_each(|jail| jail.set_low_priority(is_busy));
        self.pause_or_resume();

        let mib = self.account.quotas().command_memory_mib;
        let is_over =
            |memory: fn(&Watched) -> u64| self.jails.iter().map(memory).sum::<u64>() >> 20 >= mib;
        if is_over(Watched::memory_at_most)
            && is_over(Watched::private_memory)
            && let Some(largest) = self.jails.iter().max_by_key(|jail| jail.private_memory())
        {
            largest.kill(&format!("the tenant reached its quota of {mib} for commandMemoryMib"));
        }
    }

    pub fn check_disk(&mut self, disk: DiskSpace, table: &mut ProcessTable) {
        let account = self.account.clone();
        let stored = &account.stored;
        stored.suspect(std::mem::replace(&mut self.free, disk.free).saturating_sub(disk.free));
        if let Some(done) = self.measurement.take_if(|one| one.files.is_finished()) {
            self.judge(done, disk);
        }
        let known = stored.bytes().saturating_add(self.transient);
        let within_quota = stored.quota().saturating_sub(known);
        let suspected = stored.suspected();
        self.room = within_quota.saturating_sub(suspected).min(disk.room_for_files());
        if self.measurement.is_some() {
            return;
        }
        let temporary =
            self.jails.iter().filter(|jail| jail.is_due()).map(Watched::temporary_files);
        let added = temporary.sum::<u64>().saturating_sub(self.transient);
        let may_be_over =
            added >= self.room && suspected + added >= LEAST_SUSPICION.min(stored.quota() / 2);
        if may_be_over {
            table.refresh();
            self.sample(table, true);
            self.measure();
        }
        if self.measurement.is_none() {
            self.waiting.clear();
            self.jails.retain(|jail| !jail.has_ended());
        }
    }

    fn measure(&mut self) {
        let stored = &self.account.stored;
        stored.clear_suspicion();
        // A jail that has not run has not written. One that has ended can no longer be sampled.
        let has_run = |jail: &Watched| Some(jail.active_at) >= self.measured_at || jail.has_ended();
        if !self.jails.iter().any(has_run) && self.waiting.is_empty() {
            // Processor time is counted in steps, so leave a measurement to the next turn.
            return stored.invalidate();
        }
        let (folders, quota) = (self.folders.clone(), stored.quota());
        let files = move || size_of_all(&folders.all, quota);
        let before = stored.files().saturating_add(self.transient);
        let files = thread::Builder::new().name("headstall-measure".into()).spawn(files);
        self.measurement = files.ok().map(|files| Measurement { files, before });
        self.measured_at = Some(Instant::now());
        self.pause_or_resume();
    }

    /// A tenant that is over its quota may still run commands that add nothing, such as `rm`.
    fn judge(&mut self, Measurement { files, before }: Measurement, disk: DiskSpace) {
        let (stored, volume) = (&self.account.stored, &self.folders.volume);
        stored.set_files(files.join().unwrap_or(before));
        let held = |jail: &Watched| jail.temporary_files() + jail.deleted_files(volume);
        self.transient = self.jails.iter().map(held).sum();
        let has_grown = stored.files().saturating_add(self.transient) > before;
        let why = if has_grown && stored.check(self.transient as usize).is_err() {
            Some(format!("the tenant reached its quota of {} for storedMib", stored.quota() >> 20))
        // A process can hide a deleted file, so close to the end every jail that runs is stopped.
        } else if has_grown && disk.room_for_files() == 0 || disk.free < disk.reserve / 2 {
            Some("the gateway's disk is nearly full".into())
        } else {
            None
        };
        why.iter().for_each(|why| self.jails.iter().for_each(|jail| jail.kill(why)));
        self.pause_or_resume();
    }

    fn pause_or_resume(&mut self) {
        let is_throttled = self.account.cpu.command_wait().is_some();
        if is_throttled {
            let quota = self.account.quotas().command_cpu_ms_per_minute;
            let why = format!("the tenant reached its quota of {quota} for commandCpuMsPerMinute");
            self.jails.iter().for_each(|jail| jail.note_throttling(&why));
        }
        let is_paused = self.measurement.is_some() || is_throttled;
        self.jails.iter_mut().for_each(|jail| jail.set_paused(is_paused));
    }
}

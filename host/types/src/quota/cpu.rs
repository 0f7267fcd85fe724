//! The processor time that a tenant has used lately.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::bucket::{Bucket, MINUTE, Rate};
use super::{Quotas, exceeded};
use crate::Result;

/// Past this rate, 5% of a core, a tenant's plugins wait for those of other tenants.
const FAIR_GUEST_MS: Rate = Rate { size: 100.0, period: Duration::from_secs(2) };
/// The same for its commands, at a quarter of a core. Starting a backend takes less.
const FAIR_COMMAND_MS: Rate = Rate { size: 500.0, period: Duration::from_secs(2) };
/// The period is long, since a step can be moved only before it starts.
const FAIR_LONG_STEPS_MS: Rate = Rate { size: 50.0, period: MINUTE };

#[derive(Default)]
pub struct CpuUsage(Mutex<State>);

#[derive(Default)]
struct State {
    quotas: Quotas,
    guests: Bucket,
    recent_guests: Bucket,
    commands: Bucket,
    recent_commands: Bucket,
    long_steps: Bucket,
}

impl CpuUsage {
    pub(super) fn set_quotas(&self, quotas: Quotas) {
        self.0.lock().quotas = quotas;
    }

    pub fn count_guest(&self, time: Duration) {
        self.count_host_work(time);
        self.0.lock().recent_guests.add(millis(time), FAIR_GUEST_MS, Instant::now());
    }

    /// Work such as compiling a plugin counts against the plugins' quota, but slows none of them.
    pub fn count_host_work(&self, time: Duration) {
        let mut state = self.0.lock();
        let rate = Rate::per_minute(state.quotas.guest_cpu_ms_per_minute);
        state.guests.add(millis(time), rate, Instant::now());
    }

    pub fn check_guests(&self) -> Result<()> {
        let state = self.0.lock();
        let limit = state.quotas.guest_cpu_ms_per_minute;
        let wait = wait_for_quota(&state.guests, limit);
        wait.map_or(Ok(()), |wait| Err(exceeded("guestCpuMsPerMinute", limit, wait)))
    }

    pub fn has_busy_guests(&self) -> bool {
        self.0.lock().recent_guests.wait_for(0.0, FAIR_GUEST_MS, Instant::now()).is_some()
    }

    /// Counts the time of a command, a program or a file tool.
    pub fn count_command(&self, time: Duration) {
        let (mut state, now) = (self.0.lock(), Instant::now());
        let rate = Rate::per_minute(state.quotas.command_cpu_ms_per_minute);
        state.commands.add(millis(time), rate, now);
        state.recent_commands.add(millis(time), FAIR_COMMAND_MS, now);
    }

    /// How long the tenant's commands must wait until they are back within their quota.
    pub fn command_wait(&self) -> Option<Duration> {
        let state = self.0.lock();
        wait_for_quota(&state.commands, state.quotas.command_cpu_ms_per_minute)
    }

    pub fn has_busy_commands(&self) -> bool {
        self.0.lock().recent_commands.wait_for(0.0, FAIR_COMMAND_MS, Instant::now()).is_some()
    }

    pub(super) fn count_long_step(&self, time: Duration) {
        self.0.lock().long_steps.add(millis(time), FAIR_LONG_STEPS_MS, Instant::now());
    }

    pub(super) fn has_long_steps(&self) -> bool {
        self.0.lock().long_steps.wait_for(0.0, FAIR_LONG_STEPS_MS, Instant::now()).is_some()
    }
}

fn wait_for_quota(used: &Bucket, limit: u64) -> Option<Duration> {
    used.wait_for(0.0, Rate::per_minute(limit), Instant::now()).or((limit == 0).then_some(MINUTE))
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

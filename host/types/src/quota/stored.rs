//! How much a tenant stores. Measuring that is slow, so between measurements it is estimated.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::bucket::MINUTE;
use super::exceeded;
use crate::Result;

/// How stale a measurement may get while the tenant is active.
const MEASURE_EVERY: Duration = Duration::from_secs(30);
/// A slow measurement lasts this many times as long as it took, so measuring takes 1% of a core.
const LASTS_FOR_ITS_COST: u32 = 100;

#[derive(Default)]
pub struct Stored {
    state: Mutex<State>,
    /// Held while measuring, so that only one task does.
    pub measuring: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    quota_mib: u64,
    rows: u64,
    files: u64,
    /// How much the disk has filled up while the tenant's commands ran. Others may have written it.
    suspected: u64,
    /// Nothing has been added or removed since the last measurement, as far as is known.
    is_exact: bool,
    /// `None` before the first measurement, and after a deletion.
    stale_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Measuring {
    NotNeeded,
    /// The estimate will do for now.
    Soon,
    Now,
}

impl Stored {
    pub(super) fn set_quota(&self, mib: u64) {
        self.state.lock().quota_mib = mib;
    }

    pub fn quota(&self) -> u64 {
        self.state.lock().quota()
    }

    pub fn bytes(&self) -> u64 {
        self.state.lock().bytes()
    }

    pub fn files(&self) -> u64 {
        self.state.lock().files
    }

    pub fn suspected(&self) -> u64 {
        self.state.lock().suspected
    }

    pub fn add_rows(&self, bytes: u64) {
        let mut state = self.state.lock();
        (state.rows, state.is_exact) = (state.rows.saturating_add(bytes), false);
    }

    pub fn add_files(&self, bytes: u64) {
        let mut state = self.state.lock();
        (state.files, state.is_exact) = (state.files.saturating_add(bytes), false);
    }

    pub fn suspect(&self, bytes: u64) {
        let mut state = self.state.lock();
        state.suspected = state.suspected.saturating_add(bytes);
    }

    pub fn clear_suspicion(&self) {
        self.state.lock().suspected = 0;
    }

    pub fn set_files(&self, bytes: u64) {
        self.state.lock().files = bytes;
    }

    /// Records a whole measurement, which `took` this long.
    pub fn set(&self, rows: u64, files: u64, took: Duration) {
        let stale_at = Some(Instant::now() + MEASURE_EVERY.max(took * LASTS_FOR_ITS_COST));
        let mut state = self.state.lock();
        *state = State { rows, files, suspected: 0, is_exact: true, stale_at, ..*state };
    }

    /// Call this after a deletion, which may have made room.
    pub fn invalidate(&self) {
        self.state.lock().stale_at = None;
    }

    /// Whether to measure before deciding if `more` bytes fit. No refusal rests on an estimate.
    pub fn measuring_for(&self, more: usize) -> Measuring {
        let state = self.state.lock();
        let Some(stale_at) = state.stale_at else { return Measuring::Now };
        let is_stale = stale_at <= Instant::now();
        let is_known = state.is_exact && state.suspected == 0 && !is_stale;
        match state.has_room_for(state.suspected.saturating_add(more as u64)) {
            false if !is_known => Measuring::Now,
            true if is_stale => Measuring::Soon,
            _ => Measuring::NotNeeded,
        }
    }

    /// Fails unless `more` bytes fit, going by the estimate.
    pub fn check(&self, more: usize) -> Result<()> {
        let state = self.state.lock();
        if state.has_room_for(more as u64) {
            return Ok(());
        }
        Err(exceeded("storedMib", state.quota_mib, MINUTE).map_message(|_| {
            format!(
                "reached the tenant's quota of {} for storedMib, with {} MiB in sessions and plugins \
                 and {} in files; delete sessions, which takes their commands' homes too, or files \
                 with DELETE /v1/workspace?path=PATH, or ask the operator for more",
                state.quota_mib,
                state.rows >> 20,
                state.files >> 20
            )
        }))
    }
}

impl State {
    fn quota(&self) -> u64 {
        self.quota_mib.saturating_mul(1 << 20)
    }

    fn bytes(&self) -> u64 {
        self.rows.saturating_add(self.files)
    }

    fn has_room_for(&self, more: u64) -> bool {
        self.bytes().saturating_add(more) < self.quota()
    }
}

//! The thread that sweeps a workspace while a jail runs in it.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::{Depth, Guard};

/// Full sweeps are needed because the kernel reports no write to a mapped file, and none in a
/// folder that has no watch.
const FULL_SWEEP_EVERY: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);

/// Starts the thread, which ends with the guard. `reports` is readable when something has changed.
pub fn start(guard: Weak<Guard>, reports: Option<Arc<OwnedFd>>) -> io::Result<()> {
    let watch = move || {
        let mut next_full_sweep = Instant::now() + FULL_SWEEP_EVERY;
        loop {
            let wait = next_full_sweep.saturating_duration_since(Instant::now());
            let mut handles = Vec::from_iter(
                reports.iter().map(|own| PollFd::new(own.as_fd(), PollFlags::POLLIN)),
            );
            let timeout = PollTimeout::try_from(wait).unwrap_or(PollTimeout::MAX);
            let has_reports = poll(&mut handles, timeout).is_ok_and(|ready| ready > 0);
            let depth = if has_reports && !wait.is_zero() { Depth::Reported } else { Depth::Full };

            let (Some(guard), start) = (guard.upgrade(), Instant::now()) else { return };
            guard.sweep(depth);
            drop(guard);
            // The pauses grow with the work, so a large or busy tree never takes a whole core.
            match depth {
                Depth::Reported => thread::sleep(SHORTEST_PAUSE.max(4 * start.elapsed())),
                Depth::Full => {
                    next_full_sweep = Instant::now() + FULL_SWEEP_EVERY.max(20 * start.elapsed());
                }
            }
        }
    };
    thread::Builder::new().name("workspace-guard".into()).spawn(watch).map(drop)
}

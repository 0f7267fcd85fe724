//! Measures a thread's processor time, and lowers its priority.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// The thread's own clock takes a system call, so work this short is charged its wall time.
const SHORT_WORK: Duration = Duration::from_micros(500);
/// Work may be charged for up to this much of its thread's earlier work, if it was preempted.
const SAMPLE_LASTS: Duration = Duration::from_millis(5);

thread_local! {
    /// When this thread's processor time was last read, and what it was.
    static SAMPLE: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
}

/// Measures the processor time of the thread that started it, or a little more.
#[derive(Clone, Copy)]
pub struct ThreadTimer {
    start: Instant,
    before: Duration,
}

impl ThreadTimer {
    pub fn start() -> Self {
        let before = match SAMPLE.get() {
            Some((at, time)) if at.elapsed() < SAMPLE_LASTS => time,
            _ => sample(),
        };
        Self { start: Instant::now(), before }
    }

    pub fn wall_time(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn cpu_time(&self) -> Duration {
        let wall = self.wall_time();
        if wall < SHORT_WORK { wall } else { wall.min(sample().saturating_sub(self.before)) }
    }
}

/// Runs `work`, and also returns the processor time that it took.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let timer = ThreadTimer::start();
    (work(), timer.cpu_time())
}

fn sample() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default();
    SAMPLE.set(Some((Instant::now(), time)));
    time
}

/// Lets a thread run only when no other wants the core. `0` is the calling thread. Only root can
/// undo this.
///
/// Any other thread preempts a `SCHED_IDLE` thread at once, whereas a merely nice thread would
/// finish its time slice. Only Linux has a scheduling policy for each thread.
pub fn run_when_idle(thread: i32) {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "rustix lacks this call")]
    // SAFETY: it only reads the parameter, which outlives it.
    unsafe {
        libc::sched_setscheduler(thread, libc::SCHED_IDLE, &std::mem::zeroed());
    }
    let _ = thread;
}

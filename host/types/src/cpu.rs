//! Measures a thread's processor time, and lowers its priority.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

/// The thread's own clock takes a system call, so work this short is charged its wall time.
const SHORT_WORK: Duration = Duration::from_micros(500);
/// Work may be charged for up to this much of its thread's earlier work, if it was preempted.
const SAMPLE_LASTS: Duration = Duration::from_millis(5);

thread_local! {
    /// When this thread's processor time was last read, and what it was.
    static SAMPLE: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
    static IS_IDLE: Cell<bool> = const { Cell::new(false) };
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

/// The most threads that one kind of a tenant's long work gets. Priorities count for little against
/// other processes, such as a database on this machine, so half of the cores stay free.
pub fn half_the_cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    (*CORES / 2).max(1)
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
    IS_IDLE.set(IS_IDLE.get() || thread == 0);
}

/// Whether this thread has called [`run_when_idle`] on itself. It may then be kept waiting for any
/// time, so it must not take a lock that other tenants need.
pub fn is_idle_thread() -> bool {
    IS_IDLE.get()
}

/// Runs `work`, in a task of its own if this thread is idle. Use it for work that starts with
/// `spawn_blocking`: a new thread inherits the priority, and goes on to serve all tenants.
pub async fn at_usual_priority<T: Send + 'static, E: From<JoinError> + Send + 'static>(
    work: impl Future<Output = Result<T, E>> + Send + 'static,
) -> Result<T, E> {
    match is_idle_thread() {
        true => AbortOnDropHandle::new(tokio::spawn(work)).await?,
        false => work.await,
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use tokio::runtime::Handle;
    use tokio::task::spawn_blocking;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn an_idle_thread_does_not_pass_its_priority_to_the_blocking_pool() {
        let policy = || {
            let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
            stat.rsplit_once(") ").unwrap().1.split(' ').nth(38).unwrap().parse::<i32>().unwrap()
        };
        let runtime = Handle::current();
        let idle = std::thread::spawn(move || {
            run_when_idle(0);
            let work = at_usual_priority(async move { spawn_blocking(policy).await });
            (policy(), runtime.block_on(work).unwrap())
        });
        assert_eq!(idle.join().unwrap(), (libc::SCHED_IDLE, libc::SCHED_OTHER));
    }
}

//! Makes running guests yield, and caps the processor time that they use.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Poll;
use std::thread::{self, Thread};
use std::time::Duration;

use headstall_types::Error;
use headstall_types::cpu::timed;
use headstall_types::limits::Millis;
use headstall_types::quota::Account;
use parking_lot::Mutex;
use wasmtime::{Engine, UpdateDeadline};

/// How long a guest may hold a thread before other tasks get their turn.
const TICK: Duration = Duration::from_millis(1);
/// The tick while no guest has had to yield recently. Most guests finish long before a tick.
const RELAXED_TICK: Duration = Duration::from_millis(5);
/// How many short ticks follow after a guest has had to yield.
const TICKS_AFTER_A_YIELD: u32 = 2_000;

/// A call that has used less CPU than this may finish even if its tenant is over quota, since it is
/// not the cause.
const SHORT_CALL: Duration = Duration::from_millis(100);

static HAS_YIELDED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether the guest on this thread has been waiting, and has not checked the epoch since.
    static HAS_WAITED: Cell<bool> = const { Cell::new(false) };
    /// Whether a guest on this thread has yielded since [`take_yield`] was last called.
    static WAS_PREEMPTED: Cell<bool> = const { Cell::new(false) };
}

/// Advances the engines' epochs, but only while a guest runs, so that an idle host sleeps.
pub struct Ticker {
    state: Arc<State>,
    thread: Thread,
}

#[derive(Default)]
struct State {
    engines: Mutex<Vec<Engine>>,
    running_guests: AtomicUsize,
    stopped: AtomicBool,
}

impl Ticker {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let state = Arc::new(State { engines: vec![engine].into(), ..State::default() });
        let watched = state.clone();
        let ticker = thread::Builder::new().name("headstall-epoch".into()).spawn(move || {
            let mut short_ticks = 0;
            while !watched.stopped.load(Ordering::SeqCst) {
                if watched.running_guests.load(Ordering::SeqCst) == 0 {
                    thread::park();
                }
                if HAS_YIELDED.swap(false, Ordering::Relaxed) {
                    short_ticks = TICKS_AFTER_A_YIELD;
                }
                thread::sleep(if short_ticks > 0 { TICK } else { RELAXED_TICK });
                short_ticks = short_ticks.saturating_sub(1);
                watched.engines.lock().iter().for_each(Engine::increment_epoch);
            }
        })?;
        Ok(Self { state, thread: ticker.thread().clone() })
    }

    pub fn add(&self, engine: Engine) {
        self.state.engines.lock().push(engine);
    }

    /// Runs `guest`, and fails once polling it has taken more processor time than `limit`.
    ///
    /// That includes the imports that it calls, so a guest cannot spin through the host either.
    pub async fn meter<T>(
        &self,
        guest: impl Future<Output = wasmtime::Result<T>>,
        limit: Millis,
        account: Option<&Account>,
    ) -> wasmtime::Result<T> {
        let mut guest = pin!(guest);
        let mut used = Duration::ZERO;
        poll_fn(|context| {
            self.state.running_guests.fetch_add(1, Ordering::SeqCst);
            self.thread.unpark();
            HAS_WAITED.set(true);
            let (poll, spent) = timed(|| guest.as_mut().poll(context));
            used += spent;
            account.inspect(|account| account.cpu.count_guest(spent));
            self.state.running_guests.fetch_sub(1, Ordering::SeqCst);
            if poll.is_pending() && used > limit.duration() {
                let error = Error::limit(format!("used over {limit} of CPU time"), "pluginCpuMs");
                return Poll::Ready(Err(error.into()));
            }
            match account
                .filter(|_| poll.is_pending() && used > SHORT_CALL)
                .map(|account| account.cpu.check_guests())
            {
                Some(Err(error)) => Poll::Ready(Err(error.into())),
                _ => poll,
            }
        })
        .await
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::SeqCst);
        self.thread.unpark();
    }
}

/// Makes a guest yield when its tick is over. A guest that spent the tick waiting gets another.
pub fn share_the_thread() -> UpdateDeadline {
    if HAS_WAITED.replace(false) {
        return UpdateDeadline::Continue(1);
    }
    HAS_YIELDED.store(true, Ordering::Relaxed);
    WAS_PREEMPTED.set(true);
    let pause = async {
        // Tokio's own yield also lets its timers and sockets run, which a plain wake-up does not.
        tokio::task::yield_now().await;
        HAS_WAITED.set(false);
    };
    UpdateDeadline::YieldCustom(1, Box::pin(pause))
}

/// Whether the guest that this thread has just polled was made to yield, and so wants to go on.
pub fn take_yield() -> bool {
    WAS_PREEMPTED.replace(false)
}

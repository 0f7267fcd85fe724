//! What one tenant is using in this process, against its quotas.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::bucket::{Bucket, Rate};
use super::users::Users;
use super::{CpuUsage, Quotas, Stored, TotalMemory};
use crate::{Error, ErrorCode, Result};

const SECONDS_IN_A_DAY: u64 = 24 * 60 * 60;
/// The retry delay to suggest when a resource is fully in use.
const SOON: Duration = Duration::from_secs(1);

/// What a tenant may write to the database without waiting, since SQLite has one writer for all.
const FAIR_WRITTEN_BYTES: Rate = Rate { size: (8 << 20) as f64, period: Duration::from_secs(4) };
/// Added to each write, so that empty ones count too.
const WRITE_OVERHEAD_BYTES: usize = 1 << 10;

/// More would only share the same few cores.
const FILE_JOBS_AT_ONCE: usize = 4;
const WEBHOOKS_AT_ONCE: usize = 16;
const LOOKS_AT_ONCE: usize = 2;

/// Shared by all tenants, since the largest picture takes some 300 MB to decode.
static HEAVY_JOB_SLOTS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(2);

/// A resource that a tenant acquires and later releases.
#[derive(Clone, Copy)]
pub enum Resource {
    Turns,
    Requests,
    Processes,
    MemoryBytes,
    /// Limited to one at a time, so that no tenant can occupy all the compilers.
    Installs,
}

pub struct Account {
    pub cpu: CpuUsage,
    pub stored: Stored,
    /// Held during a long query or a step of a large deletion, so that those run one at a time.
    pub database: Arc<tokio::sync::Mutex<()>>,
    /// Each running file tool holds a permit, so that no tenant takes all the threads for those.
    pub file_jobs: Arc<tokio::sync::Semaphore>,
    /// A file tool that searches holds one of these too.
    pub searches: Arc<tokio::sync::Semaphore>,
    /// Each of `/v1/events`'s looks at the database holds a permit, however many streams are open.
    pub looks: tokio::sync::Semaphore,
    /// Each webhook that is being sent holds a permit, so that slow receivers take few sockets.
    pub webhooks: tokio::sync::Semaphore,
    pub(super) users: Mutex<Users>,
    state: Mutex<State>,
    total_memory: Arc<TotalMemory>,
    heavy_job: Arc<tokio::sync::Mutex<()>>,
    /// Held while one of its PDFs or web pages is read.
    pub documents: tokio::sync::Mutex<()>,
    writing: tokio::sync::Mutex<()>,
    /// Turns that no client waits for take their places in the order that they asked.
    background_queue: tokio::sync::Mutex<()>,
    turn_ended: tokio::sync::Notify,
}

/// Charges the tenant for the time until it is dropped, for work that the host does outside any
/// plugin.
pub struct Stopwatch(Arc<Account>, Instant);

#[derive(Default)]
struct State {
    quotas: Quotas,
    in_use: [u64; 5],
    requests: Bucket,
    written_bytes: Bucket,
    /// The day's number, and the tokens used on that day.
    tokens: (u64, u64),
}

/// An acquired amount of a resource, which is released when this is dropped.
pub struct Share {
    account: Arc<Account>,
    resource: Resource,
    amount: u64,
}

impl Default for Account {
    fn default() -> Self {
        Self::new(Arc::default())
    }
}

impl Account {
    pub(super) fn new(total_memory: Arc<TotalMemory>) -> Self {
        let (cpu, stored, database, state, heavy_job, documents, writing) = Default::default();
        let (background_queue, turn_ended, users) = Default::default();
        let file_jobs = tokio::sync::Semaphore::new(FILE_JOBS_AT_ONCE).into();
        let searches = tokio::sync::Semaphore::new(crate::cpu::half_the_cores()).into();
        let account = Self {
            cpu,
            stored,
            database,
            file_jobs,
            searches,
            state,
            total_memory,
            heavy_job,
            documents,
            writing,
            background_queue,
            turn_ended,
            users,
            looks: tokio::sync::Semaphore::new(LOOKS_AT_ONCE),
            webhooks: tokio::sync::Semaphore::new(WEBHOOKS_AT_ONCE),
        };
        account.update(Quotas::default(), 0);
        account
    }

    pub fn update(&self, quotas: Quotas, tokens_today: u64) {
        self.cpu.set_quotas(quotas);
        self.stored.set_quota(quotas.stored_mib);
        let mut state = self.state.lock();
        (state.quotas, state.tokens) = (quotas, (seconds() / SECONDS_IN_A_DAY, tokens_today));
    }

    pub fn quotas(&self) -> Quotas {
        self.state.lock().quotas
    }

    /// An empty share of `resource`, to be grown later.
    pub fn share(self: &Arc<Self>, resource: Resource) -> Share {
        Share { account: self.clone(), resource, amount: 0 }
    }

    pub fn take(self: &Arc<Self>, resource: Resource, amount: u64) -> Result<Share> {
        let mut share = self.share(resource);
        share.grow(amount).map(|()| share)
    }

    /// Waits for a place for a turn that no client waits for. Such turns leave a quarter of the
    /// places free, so that a backlog of them never locks the tenant's clients out.
    pub async fn take_background_turn(self: &Arc<Self>) -> Result<Share> {
        let _first_in_line = self.background_queue.lock().await;
        loop {
            let ended = self.turn_ended.notified();
            let (running, limit) = {
                let state = self.state.lock();
                (state.in_use[Resource::Turns as usize], state.quotas.concurrent_turns)
            };
            if limit == 0 || running < limit - limit / 4 {
                let place = self.take(Resource::Turns, 1);
                if limit == 0 || place.is_ok() {
                    return place;
                }
            }
            ended.await;
        }
    }

    pub fn has_room(self: &Arc<Self>, resource: Resource) -> Result<()> {
        self.fits(&self.state.lock(), resource, 1)
    }

    pub fn count_request(&self) -> Result<()> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let limit = state.quotas.requests_per_minute;
        if let Some(wait) = state.requests.wait_for(1.0, Rate::per_minute(limit), now) {
            return Err(exceeded("requestsPerMinute", limit, wait));
        }
        state.requests.add(1.0, Rate::per_minute(limit), now);
        Ok(())
    }

    pub fn stopwatch(self: &Arc<Self>) -> Stopwatch {
        Stopwatch(self.clone(), Instant::now())
    }

    /// Runs a job that takes much time or memory, such as decoding pictures. A tenant's jobs run
    /// one at a time.
    pub async fn run_heavy_job<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let place = self.heavy_job.clone().lock_owned().await;
        self.cpu.check_guests()?;
        let place = (place, HEAVY_JOB_SLOTS.acquire().await);
        let stopwatch = self.stopwatch();
        // A blocking thread keeps running after its caller has gone, so a separate task holds the
        // slot until the job ends.
        let job = async move {
            let _held = (place, stopwatch);
            job.await
        };
        tokio::spawn(job).await?
    }

    /// Waits until the tenant's rate limit on database writes has room, then counts `bytes`.
    pub async fn pace_writing(&self, bytes: usize) {
        let take_turn = || {
            let (written, now) = (&mut self.state.lock().written_bytes, Instant::now());
            let wait = written.wait_for(0.0, FAIR_WRITTEN_BYTES, now);
            if wait.is_none() {
                written.add((bytes + WRITE_OVERHEAD_BYTES) as f64, FAIR_WRITTEN_BYTES, now);
            }
            wait
        };
        let _place = self.writing.lock().await;
        while let Some(wait) = take_turn() {
            tokio::time::sleep(wait).await;
        }
    }

    pub fn count_tokens(&self, today: u64) {
        self.state.lock().tokens = (seconds() / SECONDS_IN_A_DAY, today);
    }

    pub fn check_tokens(&self) -> Result<()> {
        let (state, now) = (self.state.lock(), seconds());
        let (limit, (day, tokens)) = (state.quotas.tokens_per_day, state.tokens);
        let until_midnight = Duration::from_secs(SECONDS_IN_A_DAY - now % SECONDS_IN_A_DAY);
        match day == now / SECONDS_IN_A_DAY && tokens >= limit {
            true => Err(exceeded("tokensPerDay", limit, until_midnight)),
            false => Ok(()),
        }
    }

    fn fits(&self, state: &State, resource: Resource, more: u64) -> Result<()> {
        let quotas = &state.quotas;
        let half_of_all = self.total_memory.most_for_one() >> 20;
        let (name, limit, unit) = match resource {
            Resource::Turns => ("concurrentTurns", quotas.concurrent_turns, 1),
            Resource::Requests => ("openRequests", quotas.open_requests, 1),
            Resource::Processes => ("processes", quotas.processes, 1),
            Resource::MemoryBytes if half_of_all < quotas.guest_memory_mib => {
                ("guestMemoryMib, which is at most half of tenants.memoryMib", half_of_all, 1 << 20)
            }
            Resource::MemoryBytes => ("guestMemoryMib", quotas.guest_memory_mib, 1 << 20),
            Resource::Installs => ("installs at once", 1, 1),
        };
        match state.in_use[resource as usize].saturating_add(more) <= limit.saturating_mul(unit) {
            true => Ok(()),
            false => Err(exceeded(name, limit, SOON)),
        }
    }
}

impl Share {
    pub fn grow(&mut self, more: u64) -> Result<()> {
        let mut state = self.account.state.lock();
        self.account.fits(&state, self.resource, more)?;
        if let Resource::MemoryBytes = self.resource {
            self.account.total_memory.take(more)?;
        }
        state.in_use[self.resource as usize] += more;
        self.amount += more;
        Ok(())
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        self.0.cpu.count_host_work(self.1.elapsed());
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.account.state.lock().in_use[self.resource as usize] -= self.amount;
        match self.resource {
            Resource::MemoryBytes => self.account.total_memory.release(self.amount),
            Resource::Turns if self.amount > 0 => self.account.turn_ended.notify_waiters(),
            _ => {}
        }
    }
}

fn seconds() -> u64 {
    Timestamp::now().as_second().unsigned_abs()
}

pub fn exceeded(quota: &str, limit: u64, wait: Duration) -> Error {
    let message = format!(
        "reached the tenant's quota of {limit} for {quota}; try later, or ask the operator for more"
    );
    Error::new(ErrorCode::QuotaExceeded, message).with_retry_after(Some(wait))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn background_turns_wait_and_leave_room_for_clients() {
        let account = Arc::<Account>::default();
        account.update(Quotas { concurrent_turns: 4, ..Quotas::default() }, 0);
        let running = account.take(Resource::Turns, 3);
        let mut waiting = Box::pin(account.take_background_turn());
        assert!((&mut waiting).now_or_never().is_none());
        assert!(account.take(Resource::Turns, 1).is_ok());
        assert!((&mut waiting).now_or_never().is_none());
        drop(running);
        assert!(waiting.await.is_ok());
    }

    #[tokio::test]
    async fn only_the_tenant_that_has_written_much_waits() {
        let (heavy, light) = (Account::default(), Account::default());
        let goes_at_once =
            |account: &Account, bytes| account.pace_writing(bytes).now_or_never().is_some();
        assert!(goes_at_once(&heavy, 32 << 20));
        assert!(!goes_at_once(&heavy, 0));
        assert!((0..100).all(|_| goes_at_once(&light, 50 << 10)));
    }
}

//! What each of a tenant's users is using, so that none can take all of the tenant's quotas.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Account;
use super::bucket::{Bucket, MINUTE, Rate};
use crate::{Error, ErrorCode, Result, UserId};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Default)]
pub(super) struct Users {
    by_id: HashMap<UserId, Usage>,
    swept_at: Option<Instant>,
}

#[derive(Default)]
struct Usage {
    in_use: [u64; 2],
    requests: Bucket,
    uploads: Bucket,
    /// When both buckets have drained.
    drained_at: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Kind {
    Turn,
    Request,
}

/// One of a user's turns or requests, which counts until this is dropped.
pub struct UserShare(Arc<Account>, UserId, Kind);

impl Account {
    pub fn take_turn_for(self: &Arc<Self>, user: &UserId) -> Result<UserShare> {
        self.take_for(user, Kind::Turn, "userConcurrentTurns", self.quotas().user_concurrent_turns)
    }

    pub fn take_request_for(self: &Arc<Self>, user: &UserId) -> Result<UserShare> {
        let (quotas, now) = (self.quotas(), Instant::now());
        let share =
            self.take_for(user, Kind::Request, "userOpenRequests", quotas.user_open_requests)?;
        let limit = quotas.user_requests_per_minute;
        let rate = Rate::per_minute(limit);
        let wait = self.users.lock().count(user, |usage| &mut usage.requests, 1, rate, now);
        wait.map_or(Ok(share), |wait| Err(exceeded_by_user("userRequestsPerMinute", limit, wait)))
    }

    /// Counts `bytes` that a user's own token adds to what the tenant stores.
    pub fn count_upload(&self, user: &UserId, bytes: u64) -> Result<()> {
        let (limit, now) = (self.quotas().user_upload_mib_per_day, Instant::now());
        let rate = Rate { size: limit.saturating_mul(1 << 20) as f64, period: DAY };
        let wait = self.users.lock().count(user, |usage| &mut usage.uploads, bytes, rate, now);
        wait.map_or(Ok(()), |wait| Err(exceeded_by_user("userUploadMibPerDay", limit, wait)))
    }

    fn take_for(
        self: &Arc<Self>,
        user: &UserId,
        kind: Kind,
        quota: &str,
        limit: u64,
    ) -> Result<UserShare> {
        let mut users = self.users.lock();
        users.sweep(Instant::now());
        let in_use = &mut users.by_id.entry(user.clone()).or_default().in_use[kind as usize];
        if *in_use >= limit {
            return Err(exceeded_by_user(quota, limit, Duration::from_secs(1)));
        }
        *in_use += 1;
        Ok(UserShare(self.clone(), user.clone(), kind))
    }
}

impl Users {
    /// How long to wait, if `amount` does not fit.
    fn count(
        &mut self,
        user: &UserId,
        bucket_of: fn(&mut Usage) -> &mut Bucket,
        amount: u64,
        rate: Rate,
        now: Instant,
    ) -> Option<Duration> {
        let usage = self.by_id.entry(user.clone()).or_default();
        let wait = bucket_of(usage).wait_for(amount as f64, rate, now);
        if wait.is_none() {
            bucket_of(usage).add(amount as f64, rate, now);
            let drained_at = bucket_of(usage).drained_at(rate, now);
            usage.drained_at = usage.drained_at.max(Some(drained_at));
        }
        wait
    }

    /// Forgets those who use nothing, and whose buckets have drained.
    fn sweep(&mut self, now: Instant) {
        if self.swept_at.is_none_or(|at| now.duration_since(at) >= MINUTE) {
            self.by_id.retain(|_, usage| usage.in_use != [0; 2] || usage.drained_at > Some(now));
            self.swept_at = Some(now);
        }
    }
}

impl Drop for UserShare {
    fn drop(&mut self) {
        let Self(account, user, kind) = self;
        if let Some(usage) = account.users.lock().by_id.get_mut(user) {
            usage.in_use[*kind as usize] -= 1;
        }
    }
}

pub fn exceeded_by_user(quota: &str, limit: u64, wait: Duration) -> Error {
    let message = format!("reached this user's quota of {limit} for {quota}; try again later");
    Error::new(ErrorCode::QuotaExceeded, message).with_retry_after(Some(wait))
}

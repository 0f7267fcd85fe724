//! What each of a tenant's users is using, so that none can take all of the tenant's quotas.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Account;
use super::bucket::{Bucket, MINUTE, Rate};
use crate::{Error, ErrorCode, Result, UserId};

#[derive(Default)]
pub(super) struct Users {
    by_id: HashMap<UserId, Usage>,
    swept_at: Option<Instant>,
}

#[derive(Default)]
struct Usage {
    in_use: [u64; 2],
    requests: Bucket,
    last_request: Option<Instant>,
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
        let wait = self.users.lock().count_request(user, Rate::per_minute(limit), now);
        wait.map_or(Ok(share), |wait| Err(exceeded_by_user("userRequestsPerMinute", limit, wait)))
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
    /// How long to wait, if the request does not fit.
    fn count_request(&mut self, user: &UserId, rate: Rate, now: Instant) -> Option<Duration> {
        let usage = self.by_id.get_mut(user)?;
        let wait = usage.requests.wait_for(1.0, rate, now);
        if wait.is_none() {
            usage.requests.add(1.0, rate, now);
            usage.last_request = Some(now);
        }
        wait
    }

    /// Forgets those who use nothing, and whose bucket has drained.
    fn sweep(&mut self, now: Instant) {
        let is_recent = |at: Option<Instant>| at.is_some_and(|at| now.duration_since(at) < MINUTE);
        if !is_recent(self.swept_at) {
            self.by_id.retain(|_, usage| usage.in_use != [0; 2] || is_recent(usage.last_request));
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
    let message = format!("reached this user's quota of {limit} for {quota}; try again soon");
    Error::new(ErrorCode::QuotaExceeded, message).with_retry_after(Some(wait))
}

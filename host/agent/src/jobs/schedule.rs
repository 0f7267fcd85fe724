//! Fires tenants' heartbeats as they come due. Each replica does, and the database picks one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use headstall_config::{Config, Heartbeat};
use headstall_types::{Result, TenantId};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Host, Tenant, TurnResult};

/// How soon a change of config is noticed.
const LONGEST_NAP: Duration = Duration::from_secs(5);
/// Tenants who were added together come due together, and must not crowd out users' turns.
const AT_ONCE: usize = 16;
/// After this, a slow one no longer counts against that.
const HEAD_START: Duration = Duration::from_secs(10);
/// For a tenant whose last heartbeat is still under way.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// For a turn that a stopping gateway has interrupted to give up its session.
const LAST_WAIT: Duration = Duration::from_secs(3);

struct Schedule {
    /// Of the operator's config, and of the tenant's set-up.
    revisions: (u64, Option<i64>),
    due: Vec<(Heartbeat, Instant)>,
    /// A tenant has one under way at most.
    floor: Arc<Mutex<()>>,
}

/// Runs the work that comes due, for a front end that stays up.
#[derive(Clone)]
#[doc(hidden)]
pub struct Worker {
    pub host: Host,
    /// The front end waits for these before it stops.
    pub turns: TaskTracker,
    /// Interrupts those that are running.
    pub interrupt: CancellationToken,
    pub on_result: Arc<dyn Fn(&TurnResult, Duration) + Send + Sync>,
}

impl Worker {
    /// Never returns.
    pub async fn run(&self) {
        let (mut schedules, slots) = (HashMap::new(), Arc::new(Semaphore::new(AT_ONCE)));
        loop {
            if let Err(error) = self.fire_due(&mut schedules, &slots).await {
                tracing::error!("cannot fire heartbeats: {error}");
                tokio::time::sleep(LONGEST_NAP).await;
            }
            let due = schedules.values().flat_map(|schedule| &schedule.due).map(|(_, at)| *at);
            let now = Instant::now();
            let due = due.map(|at| if at > now { at } else { now + RETRY_PAUSE });
            tokio::time::sleep_until(due.fold(now + LONGEST_NAP, Instant::min)).await;
        }
    }

    async fn fire_due(
        &self,
        schedules: &mut HashMap<TenantId, Schedule>,
        slots: &Arc<Semaphore>,
    ) -> Result<()> {
        let base = &self.host.base;
        let (config, revision) = base.config.read().clone();
        let mut known = std::mem::take(schedules);
        for (tenant, own) in base.storage.active_tenants().await? {
            let mut schedule = match known.remove(&tenant) {
                Some(schedule) if schedule.revisions == (revision, own) => schedule,
                stale => {
                    let heartbeats = self.heartbeats_of(&tenant, &config, own.is_some()).await?;
                    let due = heartbeats.into_iter().map(|one| (one, Instant::now())).collect();
                    Schedule {
                        revisions: (revision, own),
                        due,
                        floor: stale.map(|old| old.floor).unwrap_or_default(),
                    }
                }
            };
            // The one that has waited longest goes first.
            schedule.due.sort_by_key(|(_, at)| *at);
            for (heartbeat, at) in schedule.due.iter_mut().filter(|(_, at)| *at <= Instant::now()) {
                let Heartbeat { agent, every, .. } = &*heartbeat;
                let Ok(floor) = schedule.floor.clone().try_lock_owned() else { break };
                let Ok(slot) = slots.clone().acquire_owned().await else { break };
                if base.storage.claim_heartbeat(&tenant, agent, *every).await? {
                    let (worker, tenant, heartbeat) =
                        (self.clone(), tenant.clone(), heartbeat.clone());
                    self.turns.spawn(async move {
                        worker.fire(tenant, &heartbeat, slot).await;
                        drop(floor);
                    });
                }
                let since = Timestamp::now()
                    .duration_since(base.storage.last_heartbeat(&tenant, agent).await?);
                *at = Instant::now() + every.saturating_sub(since.try_into().unwrap_or_default());
            }
            schedules.insert(tenant, schedule);
        }
        Ok(())
    }

    async fn heartbeats_of(
        &self,
        tenant: &TenantId,
        config: &Config,
        has_own: bool,
    ) -> Result<Vec<Heartbeat>> {
        let of = |config: &Config| config.agents().filter_map(|agent| agent.heartbeat()).collect();
        if !has_own {
            return Ok(of(config));
        }
        let text = self.host.base.storage.tenant_config(tenant).await?;
        // A tenant whose config has gone bad can run no turn either.
        Ok(config.for_tenant(&text, Default::default()).as_ref().map(of).unwrap_or_default())
    }

    async fn fire(&self, id: TenantId, heartbeat: &Heartbeat, slot: OwnedSemaphorePermit) {
        let start = std::time::Instant::now();
        let tenant = Tenant { id, base: self.host.base.clone(), is_hosted: true };
        let beat = async {
            let Some(result) = tenant.beat(heartbeat, self.interrupt.clone()).await? else {
                return Ok(());
            };
            (self.on_result)(&result, start.elapsed());
            let patience = self.interrupt.cancelled().then(|()| tokio::time::sleep(LAST_WAIT));
            tenant.notify(&heartbeat.agent, &result, patience).await
        };
        let make_room = async {
            tokio::time::sleep(HEAD_START).await;
            drop(slot);
            std::future::pending().await
        };
        let outcome = tokio::select! { outcome = beat => outcome, never = make_room => never };
        if let Err(error) = outcome {
            let detail = json!({ "agent": heartbeat.agent, "error": error.for_a_tenant() });
            tenant.base.storage.audit(&tenant.id, "heartbeat.fail", detail).await;
        }
    }
}

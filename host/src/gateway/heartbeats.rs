//! Fires tenants' heartbeats as they come due. Each replica does, and the database picks one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::Gateway;
use crate::config::Heartbeat;
use crate::{Config, Outcome, Result, Tenant, TenantId};

/// How soon a change of config is noticed.
const LONGEST_NAP: Duration = Duration::from_secs(5);
/// Tenants who were added together come due together, and must not crowd out users' turns.
const AT_ONCE: usize = 16;

struct Schedule {
    /// Of the operator's config, and of the tenant's set-up.
    revisions: (u64, Option<i64>),
    due: Vec<(Heartbeat, Instant)>,
}

impl Gateway {
    /// Never returns.
    pub(super) async fn keep_heartbeats(&self) {
        let (mut schedules, slots) = (HashMap::new(), Arc::new(Semaphore::new(AT_ONCE)));
        loop {
            if let Err(error) = self.fire_due(&mut schedules, &slots).await {
                tracing::error!("cannot fire heartbeats: {error}");
                tokio::time::sleep(LONGEST_NAP).await;
            }
            let due = schedules.values().flat_map(|schedule| &schedule.due).map(|(_, at)| *at);
            tokio::time::sleep_until(due.fold(Instant::now() + LONGEST_NAP, Instant::min)).await;
        }
    }

    async fn fire_due(
        &self,
        schedules: &mut HashMap<TenantId, Schedule>,
        slots: &Arc<Semaphore>,
    ) -> Result<()> {
        let base = &self.0.host.base;
        let (config, revision) = base.config.read().clone();
        let mut known = std::mem::take(schedules);
        for (tenant, own) in base.storage.active_tenants().await? {
            let mut schedule =
                match known.remove(&tenant).filter(|known| known.revisions == (revision, own)) {
                    Some(schedule) => schedule,
                    None => {
                        let heartbeats =
                            self.heartbeats_of(&tenant, &config, own.is_some()).await?;
                        let due = heartbeats.into_iter().map(|one| (one, Instant::now())).collect();
                        Schedule { revisions: (revision, own), due }
                    }
                };
            for (heartbeat, at) in schedule.due.iter_mut().filter(|(_, at)| *at <= Instant::now()) {
                let Heartbeat { agent, every, .. } = &*heartbeat;
                let Ok(slot) = slots.clone().acquire_owned().await else { break };
                if base.storage.claim_heartbeat(&tenant, agent, *every).await? {
                    let (gateway, tenant, heartbeat) =
                        (self.clone(), tenant.clone(), heartbeat.clone());
                    self.0.turns.spawn(async move {
                        gateway.fire(tenant, &heartbeat).await;
                        drop(slot);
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
        let text = self.0.host.base.storage.tenant_config(tenant).await?;
        // A tenant whose config has gone bad can run no turn either.
        Ok(config.for_tenant(&text, Default::default()).as_ref().map(of).unwrap_or_default())
    }

    async fn fire(&self, id: TenantId, heartbeat: &Heartbeat) {
        let (shared, start) = (&self.0, std::time::Instant::now());
        let tenant = Tenant { id, base: shared.host.base.clone(), is_hosted: true };
        let error = match tenant.beat(heartbeat, shared.interrupting.clone()).await {
            Ok(None) => return,
            Ok(Some(result)) => {
                shared.metrics.count_turn(&result, start.elapsed());
                let Outcome::Failed { error } = result.outcome else { return };
                error
            }
            Err(error) => error,
        };
        let detail = json!({ "agent": heartbeat.agent, "error": error.for_a_tenant() });
        tenant.base.storage.audit(&tenant.id, "heartbeat.fail", detail).await;
    }
}

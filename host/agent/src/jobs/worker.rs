//! Claims jobs as they come due, and runs them. Each replica has a worker, and the database gives
//! each job to one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use headstall_store::{Job, JobKind, NextJob, Storage};
use headstall_types::ids::SessionKey;
use headstall_types::{Error, Result, TenantId};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::heartbeat::Settings;
use crate::services::Services;
use crate::session::ActiveSession;
use crate::session::orphans::fail_submissions;
use crate::{Channel, Host, Tenant, TurnResult};

/// How often to check for a new config, and for dead processes that this one is not monitoring.
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// How often a process insists on its own config's heartbeats. While replicas' configs differ, as in
/// a rolling change, each plan undoes the last.
const REPLAN_EVERY: Duration = Duration::from_secs(60);
/// How many jobs may start at once. Tenants that were added together come due together, and their
/// jobs must not crowd out users' turns.
const STARTING_AT_ONCE: usize = 16;
/// After this long, a running heartbeat no longer counts against `STARTING_AT_ONCE`.
const HEARTBEAT_START: Duration = Duration::from_secs(10);
/// The same for other jobs. One that takes longer is waiting for its session or for a model.
const OTHER_START: Duration = Duration::from_millis(250);
/// A restart has all bots come due at once, and replies must not wait behind them for long.
const BOT_START: Duration = Duration::from_millis(10);
/// The backoff doubles from one second, so these retries take about a quarter of an hour.
const MAX_FAILURES: i64 = 10;
/// How long a job still waits at shutdown for an interrupted turn to release its session.
const LAST_WAIT: Duration = Duration::from_secs(3);

/// Runs jobs as they come due, for a long-running front end.
#[derive(Clone)]
#[doc(hidden)]
pub struct Worker {
    pub host: Host,
    /// The front end waits for these before it stops.
    pub tasks: TaskTracker,
    /// Ends the jobs that would never end by themselves.
    pub draining: CancellationToken,
    /// Interrupts the jobs that are running. Another process then runs them again.
    pub interrupt: CancellationToken,
    pub on_turn: OnTurn,
}

/// What work needs that outlasts its request, in a process that has a worker.
#[derive(Clone)]
pub struct Background {
    pub tasks: TaskTracker,
    pub interrupt: CancellationToken,
    /// When the worker started.
    pub since: Timestamp,
    draining: CancellationToken,
}

impl Background {
    pub fn of(host: &Host) -> Option<Self> {
        host.resources.background.lock().clone().filter(|own| !own.draining.is_cancelled())
    }
}

/// Called with the result and the duration of each turn that a job has run.
type OnTurn = Arc<dyn Fn(&TurnResult, Duration) + Send + Sync>;

#[doc(hidden)]
impl Worker {
    /// The future never ends. Turns leave work to it from this call on, even before it is polled.
    pub fn run(&self) -> impl Future<Output = ((), ())> {
        let Self { tasks, interrupt, draining, .. } = self.clone();
        *self.host.resources.background.lock() =
            Some(Background { tasks, interrupt, since: Timestamp::now(), draining });
        futures_util::future::join(self.claim_jobs(), self.take_over_from_dead_processes())
    }

    async fn claim_jobs(&self) {
        let (mut watch, slots) =
            (self.storage().watch_jobs(), Arc::new(Semaphore::new(STARTING_AT_ONCE)));
        let mut settings = Settings::of(self.host.config());
        let mut planned: Option<(String, Instant)> = None;
        while let Ok(slot) = slots.clone().acquire_owned().await {
            settings = settings.updated(self.host.config());
            let next = async {
                let is_current = |(digest, at): &(String, Instant)| {
                    *digest == settings.digest && at.elapsed() < REPLAN_EVERY
                };
                if !planned.as_ref().is_some_and(is_current) {
                    self.storage().plan_heartbeats(&settings.digest).await?;
                    self.plan(&self.tenant(TenantId::local()), &settings).await?;
                    planned = Some((settings.digest.clone(), Instant::now()));
                }
                self.storage().claim_job(&settings.digest).await
            };
            match next.await {
                Ok(NextJob::Claimed(job)) => {
                    self.tasks.spawn(self.clone().start(job, settings.clone(), slot).boxed());
                }
                Ok(NextJob::DueAt(due)) => {
                    let wait = due.duration_since(Timestamp::now()).try_into().unwrap_or_default();
                    watch.changed_within(SWEEP_EVERY.min(wait)).await;
                }
                Ok(NextJob::None) => watch.changed_within(SWEEP_EVERY).await,
                Err(error) => {
                    tracing::error!("cannot look for jobs: {error}");
                    sleep(SWEEP_EVERY).await;
                }
            }
        }
    }

    /// Frees what dead processes held. A process must be found dead in two sweeps in a row, so that
    /// a replica that has only lost its connection can come back.
    async fn take_over_from_dead_processes(&self) {
        let mut suspects = Vec::new();
        loop {
            let sweep = async {
                let dead = self.storage().dead_holders().await?;
                for holder in dead.iter().filter(|holder| suspects.contains(*holder)) {
                    self.storage().take_over_from(*holder).await?;
                }
                Ok::<_, Error>(dead)
            };
            suspects = sweep.await.unwrap_or_else(|error| {
                tracing::error!("cannot look for dead processes: {error}");
                Vec::new()
            });
            sleep(SWEEP_EVERY).await;
        }
    }

    async fn start(self, job: Job, settings: Arc<Settings>, slot: OwnedSemaphorePermit) {
        let (kind, tenant) = (job.kind, job.tenant.clone());
        let free_slot = async {
            sleep(match kind {
                JobKind::Heartbeat => HEARTBEAT_START,
                JobKind::Bot => BOT_START,
                _ => OTHER_START,
            })
            .await;
            drop(slot);
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = self.run_job(job, &settings) => outcome,
            never = free_slot => never,
        };
        if let Err(error) = outcome {
            tracing::warn!(%tenant, %kind, "a job will run again: {error}");
        }
    }

    /// If this returns an error, the job has been dropped, and so it runs again.
    async fn run_job(&self, job: Job, settings: &Settings) -> Result<()> {
        let tenant = self.tenant(job.tenant.clone());
        match job.kind {
            JobKind::Bot => self.hold_bot(&tenant, job).await,
            // Boxed, since a bot keeps this future for as long as it is connected.
            _ => Box::pin(self.perform(tenant, job, settings)).await,
        }
    }

    async fn perform(&self, tenant: Tenant, mut job: Job, settings: &Settings) -> Result<()> {
        let outcome = match job.kind {
            JobKind::Heartbeat => return self.beat(&tenant, job, settings).await,
            JobKind::Generation => {
                return self.unless_interrupted(tenant.poll_generation(job)).await;
            }
            JobKind::Bot => Ok(None),
            JobKind::Plan => self.plan(&tenant, settings).await.map(|()| None),
            JobKind::Recovery => self.recover(&tenant, &job.name).await.map(|()| None),
            JobKind::Delivery => self.deliver(&tenant, &job.name).await.map(|()| None),
            JobKind::Update => self.take_updates(&tenant, &job.name).await,
            JobKind::Reply => self.unless_interrupted(tenant.send_replies(&job)).await,
            JobKind::Webhook => self.unless_interrupted(tenant.send_webhooks(&job.name)).await,
            JobKind::Cron => tenant.run_cron(&job, &self.interrupt).await.map(|(next, turn)| {
                turn.inspect(|(result, took)| (self.on_turn)(result, *took));
                next
            }),
            JobKind::Child => self.wake_parent(&tenant, &job.name).await.map(|()| None),
        };
        match outcome {
            Ok(next) => {
                job.failures = 0;
                job.finish(next).await
            }
            Err(error) if self.interrupt.is_cancelled() => Err(error),
            Err(error) => self.back_off(job, error).await,
        }
    }

    /// Schedules the tenant's heartbeats and bots. The job of one that is gone ends by itself.
    async fn plan(&self, tenant: &Tenant, settings: &Settings) -> Result<()> {
        self.plan_heartbeats(tenant, settings).await?;
        self.storage().schedule_bots(&tenant.id, &tenant.bot_names(settings).await?).await
    }

    async fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.interrupt.run_until_cancelled(work).await.ok_or_else(Error::cancelled)?
    }

    async fn back_off(&self, mut job: Job, error: Error) -> Result<()> {
        tracing::warn!(tenant = %job.tenant, kind = %job.kind, "a job has failed: {error}");
        // These fail only by a fault here, such as a missing key, and must outlast that.
        let never_gives_up =
            matches!(job.kind, JobKind::Webhook | JobKind::Update | JobKind::Reply | JobKind::Cron);
        if job.failures < MAX_FAILURES || never_gives_up {
            let next = Timestamp::now() + Duration::from_secs(1 << job.failures.min(MAX_FAILURES));
            job.failures += 1;
            return job.finish(Some(next)).await;
        }
        let error = error.for_a_tenant();
        let detail = json!({ "kind": job.kind.to_string(), "name": job.name, "error": error });
        self.storage().audit(&job.tenant, "job.fail", detail).await;
        if job.kind == JobKind::Recovery {
            let key = SessionKey::from_stored(&job.tenant, &job.name)?;
            fail_submissions(self.storage(), &key, &error).await?;
        }
        if job.kind != JobKind::Delivery {
            return job.finish(None).await;
        }
        self.storage().give_up_outgoing(&job.tenant, &job.name, error.to_string()).await?;
        job.failures = 0;
        job.finish(Some(Timestamp::now())).await
    }

    /// Waits until the session is free, unless the front end stops first.
    pub(super) async fn acquire(
        &self,
        services: &Arc<Services>,
        key: &SessionKey,
        channel: &Arc<dyn Channel>,
    ) -> Result<ActiveSession> {
        tokio::select! {
            session = ActiveSession::acquire(services, key, channel) => session,
            () = self.interrupt.cancelled().then(|()| sleep(LAST_WAIT)) => Err(Error::cancelled()),
        }
    }

    pub(crate) fn storage(&self) -> &Storage {
        self.host.storage()
    }

    fn tenant(&self, id: TenantId) -> Tenant {
        Tenant { must_exist: !id.is_local(), ..self.host.tenant(id) }
    }
}

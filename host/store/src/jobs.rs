//! Jobs: rows indexed by when they are due. One process holds a job while it runs it, and another
//! takes it over if that one dies.

use std::time::Duration;

use headstall_types::{Result, TenantId};
use jiff::Timestamp;
use strum::{Display, EnumString, VariantNames};
use tokio::runtime::Handle;

use super::feed::Watch;
use super::processes::NOBODY;
use super::sql::{Batch, Row, Statement, sql};
use super::{Storage, run_to_completion};

pub(crate) const TOPIC: &str = "jobs";

/// The due time of a running job, unless it has been scheduled again meanwhile.
pub(crate) const NEVER: i64 = i64::MAX;
/// The delay before a job that was dropped unfinished may run again.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The conflict clause for inserting a job: an existing job keeps the earlier of the two times.
pub(crate) const OR_SOONER: &str = "ON CONFLICT (tenant, kind, name) DO UPDATE
    SET due = CASE WHEN excluded.due < jobs.due THEN excluded.due ELSE jobs.due END";

/// The SQL condition for claiming a job. A tenant runs at most one heartbeat at a time, and only on
/// a process whose settings (`?1`) are those that the heartbeats were planned for.
const MAY_START: &str = "holder = 0
    AND (kind NOT IN ('heartbeat', 'plan') OR ?1 = (SELECT digest FROM heartbeat_settings))
    AND (kind <> 'heartbeat' OR NOT EXISTS (SELECT 1 FROM jobs AS other
        WHERE other.tenant = jobs.tenant AND other.kind = 'heartbeat' AND other.holder <> 0))";

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum JobKind {
    /// Makes a job for each of the tenant's heartbeats and bots.
    Plan,
    /// Runs a heartbeat. The job's name is the agent's id.
    Heartbeat,
    /// Cleans up after a process that died, and runs the messages that no process waits for. The
    /// job's name is the session's stored id.
    Recovery,
    /// Empties the outbox of the conversation that it is named after.
    Delivery,
    /// Sends a conversation's deliveries to a webhook. The job's name is the webhook's id, a space
    /// and the conversation.
    Webhook,
    /// Holds the connection of the bot that it is named after, for as long as its process runs.
    Bot,
    /// Deals with what has come in from the conversation that it is named after.
    Update,
    /// Sends what the outbox has for the conversation that it is named after.
    Reply,
    /// Runs the scheduled job whose id is its name.
    Cron,
    /// Held while a child of one of the operator's sessions runs, so that its parent is woken after a
    /// crash. The job's name is the child's id, a space and the parent's stored id.
    Child,
    /// Polls for media that a provider is making, and delivers it.
    Generation,
}

/// A job that this process holds. If it is dropped unfinished, it runs again.
pub struct Job {
    pub tenant: TenantId,
    pub kind: JobKind,
    pub name: String,
    /// When the job last ran, or was created. [`Self::finish`] stores this and `failures`.
    pub since: Timestamp,
    /// How often in a row it has failed.
    pub failures: i64,
    pub(crate) storage: Storage,
    is_finished: bool,
}

pub enum NextJob {
    Claimed(Job),
    /// No job is due. Check again at this time, or when the jobs change.
    DueAt(Timestamp),
    None,
}

impl Storage {
    /// Watches for new jobs, and for processes that die and leave work undone.
    pub fn watch_jobs(&self) -> Watch {
        self.feed.watch(TOPIC).and_deaths()
    }

    /// Takes the job that has been due longest. `settings` is as for [`Self::plan_heartbeats`].
    pub async fn claim_job(&self, settings: &str) -> Result<NextJob> {
        // During an upgrade, a newer replica may schedule kinds that only it can run.
        let select = format!(
            "SELECT tenant, kind, name, due FROM jobs WHERE {MAY_START} AND kind IN ('{}')
             ORDER BY due LIMIT 1",
            JobKind::VARIANTS.join("', '")
        );
        let read = |row: &mut Row| {
            let (tenant, kind) =
                (row.take::<TenantId>()?, row.take::<String>()?.parse::<JobKind>()?);
            Ok((tenant, kind, row.take::<String>()?, row.take::<Timestamp>()?))
        };
        let Some((tenant, kind, name, due)) = self.rows(sql!(select, settings), read).await?.pop()
        else {
            return Ok(NextJob::None);
        };
        let now = Timestamp::now();
        if due > now {
            return Ok(NextJob::DueAt(due));
        }
        let update = format!(
            "UPDATE jobs SET holder = ?5, due = {NEVER}
             WHERE (tenant, kind, name) = (?2, ?3, ?4) AND due <= ?6 AND {MAY_START}
             RETURNING since, failures"
        );
        let update =
            sql!(update, settings, &tenant, kind.to_string(), &name, self.database.process(), now);
        // Another process may have been quicker.
        Ok(self
            .claim_by(update, tenant, kind, name)
            .await?
            .map_or(NextJob::DueAt(now), NextJob::Claimed))
    }

    /// Takes this job whether or not it is due, unless a running process has it.
    pub async fn claim_now(
        &self,
        tenant: &TenantId,
        kind: JobKind,
        name: &str,
    ) -> Result<Option<Job>> {
        let select = "SELECT holder FROM jobs WHERE (tenant, kind, name) = (?1, ?2, ?3)";
        let holder =
            self.value(sql!(select, tenant, kind.to_string(), name)).await?.unwrap_or(NOBODY);
        if self.is_running(holder).await? {
            return Ok(None);
        }
        let upsert = format!(
            "INSERT INTO jobs (tenant, kind, name, due, since, holder) VALUES (?1, ?2, ?3, {NEVER}, ?4, ?5)
             ON CONFLICT (tenant, kind, name) DO UPDATE SET holder = ?5, due = {NEVER} WHERE jobs.holder = ?6
             RETURNING since, failures"
        );
        let upsert = sql!(
            upsert,
            tenant,
            kind.to_string(),
            name,
            Timestamp::now(),
            self.database.process(),
            holder
        );
        self.claim_by(upsert, tenant.clone(), kind, name.into()).await
    }

    /// `claim` gives the job's `since` and `failures` if it has worked.
    async fn claim_by(
        &self,
        claim: Statement,
        tenant: TenantId,
        kind: JobKind,
        name: String,
    ) -> Result<Option<Job>> {
        let storage = self.clone();
        run_to_completion(async move {
            let claimed = storage.rows(claim, |row| Ok((row.take()?, row.take()?))).await?.pop();
            Ok(claimed.map(|(since, failures)| Job {
                tenant,
                kind,
                name,
                since,
                failures,
                storage,
                is_finished: false,
            }))
        })
        .await
    }

    /// Schedules the planning of every tenant's heartbeats, unless they were last planned for these
    /// `settings`, a digest of the operator's config.
    pub async fn plan_heartbeats(&self, settings: &str) -> Result<()> {
        if self.run(sql!("SELECT 1 FROM heartbeat_settings WHERE digest = ?1", settings)).await? {
            return Ok(());
        }
        let update = "UPDATE heartbeat_settings SET digest = ?1 WHERE digest <> ?1 RETURNING 1";
        let batch = Batch::of([sql!(update, settings).guard(), plan(None)]);
        self.run(batch.waking(TOPIC.into())).await.map(drop)
    }

    /// A new heartbeat's interval starts now. An existing one moves up if its interval has shrunk.
    pub async fn schedule_heartbeat(
        &self,
        tenant: &TenantId,
        agent: &str,
        every: Duration,
    ) -> Result<()> {
        let upsert = "INSERT INTO jobs (tenant, kind, name, due, since)
             SELECT ?1, 'heartbeat', ?2, ?3 + ?4, ?3
             WHERE ?1 = 'local' OR EXISTS (SELECT 1 FROM tenants WHERE id = ?1)
             ON CONFLICT (tenant, kind, name) DO UPDATE
             SET due = CASE WHEN jobs.since + ?4 < jobs.due THEN jobs.since + ?4 ELSE jobs.due END";
        let every = i64::try_from(every.as_micros()).unwrap_or(NEVER);
        let upsert = sql!(upsert, tenant, agent, Timestamp::now(), every);
        self.run(Batch::from(upsert).waking(TOPIC.into())).await.map(drop)
    }
}

impl Job {
    /// Releases the job, to run again at `next`, or sooner if it was scheduled again meanwhile.
    pub async fn finish(self, next: Option<Timestamp>) -> Result<()> {
        self.finish_with(next, Vec::new()).await
    }

    /// Nothing is written if another process has taken the job over.
    pub(crate) async fn finish_with(
        mut self,
        next: Option<Timestamp>,
        results: Vec<Statement>,
    ) -> Result<()> {
        let mut release = self.release(", since = ?6, failures = ?7", next);
        release.values.extend([self.since.into(), self.failures.into()]);
        let delete = "DELETE FROM jobs WHERE (tenant, kind, name, due) = (?1, ?2, ?3, ?4)";
        let delete = sql!(delete, &self.tenant, self.kind.to_string(), &self.name, NEVER);
        let batch = Batch::of([release.guard(), delete].into_iter().chain(results));
        self.storage.run(batch.until_done().waking(TOPIC.into())).await?;
        self.is_finished = true;
        Ok(())
    }

    /// Rolls its batch back unless this process still has the job.
    pub(crate) fn fence(&self) -> Statement {
        let update = "UPDATE jobs SET holder = holder WHERE (tenant, kind, name, holder) = (?1, ?2, ?3, ?4) RETURNING 1";
        sql!(
            update,
            &self.tenant,
            self.kind.to_string(),
            &self.name,
            self.storage.database.process()
        )
        .guard()
    }

    fn release(&self, also: &str, next: Option<Timestamp>) -> Statement {
        let update = format!(
            "UPDATE jobs SET holder = 0, due = CASE WHEN ?5 < due THEN ?5 ELSE due END{also}
             WHERE (tenant, kind, name, holder) = (?1, ?2, ?3, ?4) RETURNING 1"
        );
        let (holder, next) =
            (self.storage.database.process(), next.map_or(NEVER, Timestamp::as_microsecond));
        sql!(update, &self.tenant, self.kind.to_string(), &self.name, holder, next)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // With no runtime the process is ending, and its jobs will be taken over.
        let (false, Ok(runtime)) = (self.is_finished, Handle::try_current()) else { return };
        let (storage, release) =
            (self.storage.clone(), self.release("", Some(Timestamp::now() + RETRY_PAUSE)));
        // No other process frees a live process's job, so retry until the release succeeds.
        runtime.spawn(async move {
            while storage.run(Batch::from(release.clone()).waking(TOPIC.into())).await.is_err() {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        });
    }
}

/// The statement that schedules a job to run as soon as possible.
pub(crate) fn schedule(tenant: &TenantId, kind: JobKind, name: &str) -> Statement {
    schedule_at(tenant, kind, name, Timestamp::now())
}

/// The statement that schedules a job to run at `due`, unless it is to run sooner.
pub(crate) fn schedule_at(
    tenant: &TenantId,
    kind: JobKind,
    name: &str,
    due: Timestamp,
) -> Statement {
    let insert = format!(
        "INSERT INTO jobs (tenant, kind, name, due, since) VALUES (?1, ?2, ?3, ?4, ?4) {OR_SOONER}"
    );
    sql!(insert, tenant, kind.to_string(), name, due)
}

/// The statement that schedules heartbeat planning for one gateway tenant, or for all of them.
pub(crate) fn plan(tenant: Option<&TenantId>) -> Statement {
    let only = if tenant.is_some() { "AND id = ?2" } else { "" };
    let insert = format!(
        "INSERT INTO jobs (tenant, kind, name, due, since)
         SELECT id, 'plan', '', ?1, ?1 FROM tenants WHERE id <> 'local' {only} {OR_SOONER}"
    );
    let mut insert = sql!(insert, Timestamp::now());
    insert.values.extend(tenant.map(Into::into));
    insert
}

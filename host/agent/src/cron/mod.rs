//! Scheduled jobs. `input` makes one of what a person or an agent asks, `run` runs it when it is due,
//! and `conclude` stores and delivers what came of that.

mod conclude;
mod input;
mod job;
mod run;
mod schedule;

use std::time::Duration;

use headstall_store::{CronChange, CronWrite, Revised, Storage, TenantRow};
use headstall_types::{Error, ErrorCode, Result, text};
use jiff::Timestamp;
use serde_json::json;

pub(crate) use self::conclude::SILENCE;
use self::input::Edit;
pub use self::input::{Author, AuthorTurn, DeliveryInput, DeliveryMode, JobInput};
pub use self::job::{CronJob, CronRun, Destination, Payload, RunStatus};
use self::job::{StoredJob, own_session};
pub use self::schedule::{Schedule, ScheduleInput, parse_duration};
use crate::Tenant;

/// How long the runs and the session of a job that is gone can still be read.
const AFTERLIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The scheduled jobs of one tenant or user.
pub struct Cron<'a>(&'a Tenant);

#[doc(hidden)]
impl Tenant {
    pub fn cron(&self) -> Cron<'_> {
        Cron(self)
    }
}

impl Cron<'_> {
    pub async fn add(&self, input: JobInput, author: &Author) -> Result<CronJob> {
        let overrides = self.tenant_row().await?.map(|row| row.quotas);
        let (tenant, services) = (self.0, self.0.services().await?);
        if !services.config.sections.cron.is_enabled() {
            return Err(Error::new(
                ErrorCode::Forbidden,
                "scheduled jobs are switched off (cron.enabled)",
            ));
        }
        let stored = Edit { tenant, services: &services, author }.create(input).await?;
        services.space.require_room(&tenant.id, 0).await?;
        let quotas = services
            .config
            .sections
            .tenants
            .quotas
            .with(overrides.as_ref().unwrap_or(&Default::default()))?;
        let is_operator = overrides.is_none() && matches!(author, Author::Tenant);
        let most = if is_operator { u64::MAX } else { quotas.cron_jobs };
        let most_of_a_user =
            if tenant.user.is_some() { quotas.user_cron_jobs.min(most) } else { most };
        let change = CronChange::Add { job: json!(stored), most, most_of_a_user };
        if !self.write(&stored.job.id, change, stored.due()).await? {
            let why = format!(
                "a tenant may have {most} jobs (cronJobs), and a user {} (userCronJobs); remove one",
                quotas.user_cron_jobs
            );
            return Err(Error::new(ErrorCode::QuotaExceeded, why)
                .with_retry_after(Some(Duration::from_secs(60))));
        }
        self.audit("cron.add", &stored.job.id).await;
        Ok(stored.job)
    }

    /// Fails for a tenant that has not been added, since no gateway would run its jobs.
    async fn tenant_row(&self) -> Result<Option<TenantRow>> {
        match self.0.tenant_state().await?.row {
            None if !self.0.id.is_local() => Err(crate::tenancy::not_found(&self.0.id)),
            row => Ok(row),
        }
    }

    /// Up to `limit` whose ids sort behind `after`.
    pub async fn list(&self, with_users: bool, after: &str, limit: usize) -> Result<Vec<CronJob>> {
        self.tenant_row().await?;
        let all: Vec<StoredJob> =
            self.storage().cron_jobs(&self.0.owner(), with_users, after, limit).await?;
        Ok(all.into_iter().map(|stored| stored.job).collect())
    }

    /// Those that a turn of the session `home` has made.
    pub(crate) async fn made_in(
        &self,
        home: &headstall_types::SessionId,
        limit: usize,
    ) -> Result<Vec<CronJob>> {
        let all: Vec<StoredJob> =
            self.storage().cron_jobs(&self.0.owner(), false, "", limit).await?;
        Ok(all
            .into_iter()
            .filter(|stored| stored.rights.home.as_ref() == Some(home))
            .map(|stored| stored.job)
            .collect())
    }

    pub async fn get(&self, id: &str) -> Result<CronJob> {
        Ok(self.stored(id).await?.job.job)
    }

    pub async fn update(&self, id: &str, input: JobInput, author: &Author) -> Result<CronJob> {
        let services = self.0.services().await?;
        loop {
            let Revised { revision, job: mut stored } = self.stored(id).await?;
            Edit { tenant: self.0, services: &services, author }
                .apply(input.clone(), &mut stored)
                .await?;
            if self.replace(revision, &stored).await? {
                self.audit("cron.update", &stored.job.id).await;
                return Ok(stored.job);
            }
        }
    }

    /// Has a gateway run it once as soon as it can, even if it is disabled.
    pub async fn run_soon(&self, id: &str) -> Result<CronJob> {
        loop {
            let Revised { revision, job: stored } = self.stored(id).await?;
            let stored = StoredJob { is_forced: true, ..stored };
            if self.replace(revision, &stored).await? {
                return Ok(stored.job);
            }
        }
    }

    /// A run that has started goes on, and is delivered.
    pub async fn remove(&self, id: &str) -> Result<()> {
        loop {
            let Revised { revision, job: StoredJob { job, .. } } = self.stored(id).await?;
            if self
                .write(&job.id, CronChange::Remove(revision), Some(Timestamp::now() + AFTERLIFE))
                .await?
            {
                self.audit("cron.remove", &job.id).await;
                return Ok(());
            }
        }
    }

    /// The latest first.
    pub async fn runs(&self, id: &str) -> Result<Vec<CronRun>> {
        let runs = self.storage().cron_runs(&self.0.owner(), plain(id)?).await?;
        if runs.is_empty() { self.stored(id).await.map(|_| runs) } else { Ok(runs) }
    }

    async fn stored(&self, id: &str) -> Result<Revised<StoredJob>> {
        self.tenant_row().await?;
        let found: Option<Revised<StoredJob>> =
            self.storage().cron_job(&self.0.id, plain(id)?).await?;
        found.filter(|stored| stored.job.job.user == self.0.user).ok_or_else(not_found)
    }

    async fn replace(&self, revision: i64, stored: &StoredJob) -> Result<bool> {
        self.write(
            &stored.job.id,
            CronChange::Replace(Revised { revision, job: json!(stored) }),
            stored.due(),
        )
        .await
    }

    async fn write(&self, id: &str, change: CronChange, due: Option<Timestamp>) -> Result<bool> {
        let write = CronWrite { change: Some(change), due, ..CronWrite::default() };
        self.storage().write_cron(&self.0.owner(), id, write, None).await
    }

    async fn audit(&self, action: &str, id: &str) {
        self.storage().audit(&self.0.id, action, json!({ "id": id, "user": self.0.user })).await;
    }

    fn storage(&self) -> &Storage {
        self.0.host.storage()
    }
}

fn plain(id: &str) -> Result<&str> {
    Some(id.trim()).filter(|id| text::is_plain_name(id, 64)).ok_or_else(not_found)
}

pub(crate) fn not_found() -> Error {
    Error::new(
        ErrorCode::NotFound,
        "there is no job with that id; list the jobs to see their ids. One that runs once is removed after its run",
    )
}

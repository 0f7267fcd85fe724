//! Scheduled jobs and their runs. A job is JSON with a revision, so that of two writers who have read
//! the same one, only the first succeeds.

use headstall_types::ids::Owner;
use headstall_types::{Result, TenantId};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::chats::ChatItem;
use super::jobs::{self, JobKind};
use super::sql::{Batch, Json, Row, sql};
use super::{Job, Notification, Storage, outbox};

/// How many of a job's runs are kept.
const KEPT_RUNS: usize = 100;

pub struct Revised<T> {
    pub revision: i64,
    pub job: T,
}

pub enum CronChange {
    /// Unless the tenant or the user has this many.
    Add {
        job: Value,
        most: u64,
        most_of_a_user: u64,
    },
    Replace(Revised<Value>),
    /// Holds the revision.
    Remove(i64),
}

/// What one transaction does for a job.
#[derive(Default)]
pub struct CronWrite {
    pub change: Option<CronChange>,
    /// When a worker must look at the job, unless one is to sooner.
    pub due: Option<Timestamp>,
    /// A run that has ended, with its start.
    pub run: Option<(Timestamp, Value)>,
    /// A row for the outbox of the session with this stored id.
    pub for_session: Option<(String, Value)>,
    pub for_chat: Option<ChatItem>,
    pub for_webhooks: Option<Notification>,
}

impl Storage {
    pub async fn cron_job<T: DeserializeOwned>(
        &self,
        tenant: &TenantId,
        id: &str,
    ) -> Result<Option<Revised<T>>> {
        let select =
            sql!("SELECT revision, job FROM cron_jobs WHERE tenant = ?1 AND id = ?2", tenant, id);
        Ok(self
            .rows(select.quick(), |row| Ok(Revised { revision: row.take()?, job: row.json()? }))
            .await?
            .pop())
    }

    /// Up to `limit` of the owner's jobs whose ids sort behind `after`. Those of a tenant's users are
    /// among its own only `with_users`.
    pub async fn cron_jobs<T: DeserializeOwned>(
        &self,
        owner: &Owner,
        with_users: bool,
        after: &str,
        limit: usize,
    ) -> Result<Vec<T>> {
        let own = if with_users && owner.user.is_none() { ">=" } else { "=" };
        let select = format!(
            "SELECT job FROM cron_jobs WHERE tenant = ?1 AND end_user {own} ?2 AND id > ?3 ORDER BY id LIMIT ?4"
        );
        self.report(
            Some(&owner.tenant),
            sql!(select, &owner.tenant, owner.stored_user(), after, limit),
            Row::json,
        )
        .await
    }

    /// The latest first.
    pub async fn cron_runs<T: DeserializeOwned>(&self, owner: &Owner, id: &str) -> Result<Vec<T>> {
        let select = "SELECT run FROM cron_runs WHERE tenant = ?1 AND job = ?2 AND end_user = ?3 ORDER BY started DESC";
        self.report(
            Some(&owner.tenant),
            sql!(select, &owner.tenant, id, owner.stored_user()),
            Row::json,
        )
        .await
    }

    /// Deletes the runs of a job that is gone. Returns the user whose they were, if there were any.
    pub async fn forget_cron_runs(&self, tenant: &TenantId, id: &str) -> Result<Option<String>> {
        self.value(sql!(
            "DELETE FROM cron_runs WHERE tenant = ?1 AND job = ?2 RETURNING end_user",
            tenant,
            id
        ))
        .await
    }

    /// Returns false, and writes nothing, if the change does not apply or another process has taken
    /// `held` over.
    pub async fn write_cron(
        &self,
        owner: &Owner,
        id: &str,
        write: CronWrite,
        held: Option<&Job>,
    ) -> Result<bool> {
        let CronWrite { change, due, run, for_session, for_chat, for_webhooks } = write;
        let (tenant, user) = (&owner.tenant, owner.stored_user());
        let current = "WHERE tenant = ?1 AND id = ?2 AND revision = ?3 RETURNING 1";
        let change = change.map(|change| match change {
            CronChange::Add { job, most, most_of_a_user } => {
                let insert = "INSERT INTO cron_jobs SELECT ?1, ?2, ?3, 0, ?4
                              WHERE ?5 > (SELECT count(*) FROM cron_jobs WHERE tenant = ?1)
                                  AND ?6 > (SELECT count(*) FROM cron_jobs WHERE tenant = ?1 AND end_user = ?3)
                              RETURNING 1";
                sql!(insert, tenant, id, user, Json(job), most, most_of_a_user)
            }
            CronChange::Replace(Revised { revision, job }) => {
                let update = format!("UPDATE cron_jobs SET revision = revision + 1, job = ?4 {current}");
                sql!(update, tenant, id, revision, Json(job))
            }
            CronChange::Remove(revision) => sql!(format!("DELETE FROM cron_jobs {current}"), tenant, id, revision),
        });
        let mut batch =
            Batch::of(held.map(Job::fence).into_iter().chain(change.map(|one| one.guard())));
        batch.statements.extend(due.map(|due| jobs::schedule_at(tenant, JobKind::Cron, id, due)));
        if let Some((started, run)) = run {
            let prune = format!(
                "DELETE FROM cron_runs WHERE tenant = ?1 AND job = ?2 AND started <= (SELECT started FROM cron_runs
                 WHERE tenant = ?1 AND job = ?2 ORDER BY started DESC LIMIT 1 OFFSET {KEPT_RUNS})"
            );
            let insert = "INSERT INTO cron_runs VALUES (?1, ?2, ?3, ?4, ?5)";
            batch.statements.extend([
                sql!(insert, tenant, id, started, user, Json(run)),
                sql!(prune, tenant, id),
            ]);
        }
        if let Some((session, payload)) = for_session {
            batch.statements.extend(outbox::insertion(tenant, &session, &payload));
        }
        if let Some(notification) = for_webhooks {
            batch = notification.add_to(batch, tenant, &owner.qualify(id));
        }
        let mut batch = batch.sending(tenant, for_chat);
        batch.statements.push(sql!("SELECT 1"));
        self.run_paced(tenant, batch.synced().waking(jobs::TOPIC.into())).await
    }
}

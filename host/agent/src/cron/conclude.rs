//! Ends a run: stores it, plans the next, and delivers its answer or an alert, all in one transaction.

use std::time::Duration;

use headstall_store::{CronChange, CronWrite, Notification, Revised, WebhookEvent};
use headstall_types::ids::qualify;
use headstall_types::{Error, Origin, Result, text};
use jiff::Timestamp;
use serde_json::json;

use super::run::Held;
use super::{AFTERLIFE, CronJob, CronRun, Destination, RunStatus, StoredJob};
use crate::connectors::say_with_files;
use crate::jobs::Payload;
use crate::webhooks::notification;
use crate::{Outcome, TurnResult};

/// An answer of only this is not delivered.
pub const SILENCE: &str = "NO_REPLY";
const MAX_KEPT_BYTES: usize = 8 << 10;
/// The least wait after the first failure in a row, the second, and so on.
const BACKOFF_SECONDS: [u64; 5] = [30, 60, 5 * 60, 15 * 60, 60 * 60];
const FAILURES_TO_ALERT: u32 = 2;
const FAILURES_TO_DISABLE: u32 = 10;

pub struct Ended {
    pub status: RunStatus,
    pub result: TurnResult,
    /// It has failed before it could have any effect.
    pub may_retry: bool,
}

impl Held<'_> {
    /// `started` is the job as the run found it. Returns when to look at the job again.
    pub(super) async fn conclude(
        &self,
        started: StoredJob,
        ended: &Ended,
    ) -> Result<Option<Timestamp>> {
        let (tenant, storage) = (&self.tenant, self.tenant.host.storage());
        let run = self.record_of(&started.job, ended);
        loop {
            let current: Option<Revised<StoredJob>> =
                storage.cron_job(&tenant.id, &run.job).await?;
            let (mut write, mut next, mut alert) =
                (CronWrite::default(), Some(run.ended + AFTERLIFE), None);
            let revision = current.as_ref().map(|current| current.revision);
            if let Some(Revised { revision, job: mut stored }) = current {
                alert = plan(&mut stored.job, &run, ended.may_retry);
                let is_done =
                    run.status == RunStatus::Ok && stored.job.enabled && stored.due().is_none();
                write.change = Some(match is_done {
                    true => CronChange::Remove(revision),
                    false => CronChange::Replace(Revised { revision, job: json!(stored) }),
                });
                next = if is_done { next } else { stored.due() };
            }
            match (&ended.result.outcome, &alert) {
                (Outcome::Completed { text }, _) => {
                    self.deliver(&started.job, text, ended, &run, &mut write)
                }
                (_, Some(alert)) => self.alert(&started, alert, ended, &run, &mut write),
                _ => {}
            }
            // The process may die before it has let the job go.
            (write.due, write.run) = (next, Some((run.started, json!(run))));
            if storage.write_cron(&tenant.owner(), &run.job, write, Some(self.lock)).await? {
                if let Some(alert) = alert {
                    storage
                        .audit(
                            &tenant.id,
                            "cron.fail",
                            json!({ "id": run.job, "state": alert, "error": run.error }),
                        )
                        .await;
                }
                return Ok(next);
            }
            // If nobody has edited the job, another process has taken it over.
            if storage.cron_job::<StoredJob>(&tenant.id, &run.job).await?.map(|now| now.revision)
                == revision
            {
                return Err(Error::cancelled());
            }
        }
    }

    fn record_of(&self, job: &CronJob, Ended { status, result, .. }: &Ended) -> CronRun {
        let (text, error) = match &result.outcome {
            Outcome::Completed { text } => (Some(text::clip(text, MAX_KEPT_BYTES).into()), None),
            Outcome::Failed { error } if self.tenant.id.is_local() => (None, Some(error.clone())),
            Outcome::Failed { error } => (None, Some(error.clone().for_a_tenant())),
            Outcome::Interrupted => (None, None),
        };
        CronRun {
            job: job.id.clone(),
            name: job.name.clone(),
            status: *status,
            started: job.running_since.unwrap_or_default(),
            ended: Timestamp::now(),
            session: result.session.clone(),
            usage: result.usage,
            text,
            error,
        }
    }

    fn deliver(
        &self,
        job: &CronJob,
        text: &str,
        ended: &Ended,
        run: &CronRun,
        write: &mut CronWrite,
    ) {
        let text = if text.trim() == SILENCE { "" } else { text };
        if text.is_empty() && ended.result.files.is_empty() {
            return;
        }
        let mut to = job.delivery.clone();
        // That session has the answer already.
        to.session
            .take_if(|session| Some(&*session) == job.session.as_ref() && to.user == job.user);
        self.tell(job, &to, text, &ended.result, write);
        write.for_webhooks = to.webhook.map(|id| Notification {
            only: Some(id).filter(|id| id != "*"),
            ..notification(
                &self.tenant.owner(),
                WebhookEvent::CronCompleted,
                &CronRun { text: Some(text.into()), ..run.clone() },
            )
        });
    }

    /// An alert also reaches whoever made a job that delivers nowhere.
    fn alert(
        &self,
        StoredJob { job, rights, .. }: &StoredJob,
        state: &str,
        ended: &Ended,
        run: &CronRun,
        write: &mut CronWrite,
    ) {
        let makers = Destination {
            chat: rights.by.chat().cloned(),
            session: rights.home.clone(),
            user: job.user.clone(),
            webhook: None,
        };
        let to = if job.delivery.session.is_some() { &job.delivery } else { &makers };
        let is_private = to.chat.is_none()
            || matches!(rights.by, Origin::Chat { .. }) && rights.by.may_see_the_set_up();
        let cause = run.error.as_ref().map(|error| {
            if is_private {
                text::clip_message(&error.to_string())
            } else {
                error.code().to_string()
            }
        });
        let text = format!(
            "The scheduled job {:?} ({}) {state}: {}",
            job.name,
            job.id,
            cause.unwrap_or_default()
        );
        let result = TurnResult::unstarted(
            ended.result.session.clone(),
            Outcome::Completed { text: text.clone() },
        );
        self.tell(job, to, &text, &result, write);
        write.for_webhooks =
            Some(notification(&self.tenant.owner(), WebhookEvent::CronFailed, run));
    }

    fn tell(
        &self,
        job: &CronJob,
        to: &Destination,
        text: &str,
        result: &TurnResult,
        write: &mut CronWrite,
    ) {
        write.for_chat = to
            .chat
            .as_ref()
            .map(|chat| say_with_files(chat, text.into(), result.files.clone(), job.user.clone()));
        write.for_session = to.session.clone().map(|session| {
            let id = qualify(to.user.as_ref(), session.as_str());
            let result = TurnResult {
                session,
                outcome: Outcome::Completed { text: text.into() },
                ..result.clone()
            };
            let news = Payload::Notification {
                agent: job.agent_id.clone(),
                job: Some(job.id.clone()),
                name: Some(job.name.clone()),
                text: text.into(),
                result: result.into(),
            };
            (id, json!(news))
        });
    }
}

/// Updates `job` for a run that has ended. Returns the alert that is due, if any.
fn plan(job: &mut CronJob, run: &CronRun, may_retry: bool) -> Option<String> {
    (job.running_since, job.last_run) = (None, Some(CronRun { text: None, ..run.clone() }));
    let was_the_only_run = job.enabled && job.next_run.is_none();
    if matches!(run.status, RunStatus::Ok | RunStatus::Stopped) {
        job.failures = 0;
        job.enabled &= !(was_the_only_run && run.status == RunStatus::Stopped);
        return None;
    }
    job.failures += 1;
    // Trying again would repeat what the run has done.
    if job.enabled && (job.failures >= FAILURES_TO_DISABLE || was_the_only_run && !may_retry) {
        (job.enabled, job.next_run) = (false, None);
        return Some("has failed, and is now disabled".into());
    }
    let backoff = BACKOFF_SECONDS[(job.failures as usize).min(BACKOFF_SECONDS.len()) - 1];
    let earliest = run.ended + Duration::from_secs(backoff);
    job.next_run = job.enabled.then(|| job.next_run.map_or(earliest, |next| next.max(earliest)));
    (job.failures == FAILURES_TO_ALERT).then(|| "has failed twice in a row".into())
}

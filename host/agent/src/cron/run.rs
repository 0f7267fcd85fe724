//! Runs a job that is due.
//!
//! One transaction marks the run as started and moves the job's next time, and another ends the run
//! and delivers it. A run that a crash cuts off in between starts again, unless it has called a tool.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use headstall_config::{QueueMode, ToolPattern};
use headstall_store::{
    CronChange, CronWrite, Grouping, Job, JobKind, Revised, SessionSummary, Span,
};
use headstall_types::{Error, ErrorCode, Origin, Result, SessionId, Usage};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::conclude::Ended;
use super::{Cron, CronRun, RunStatus, StoredJob, own_session};
use crate::jobs::{Background, may_pass};
use crate::services::Services;
use crate::{
    Answer, Channel, Event, Outcome, Question, Tenant, TurnRequest, TurnResult, Unattended,
};

const USUAL_TIMEOUT_SECONDS: u32 = 60 * 60;
/// How often a job is looked at while its tenant is suspended, or jobs are switched off.
const PAUSED_FOR: Duration = Duration::from_secs(60);
/// A run that finds no room, or is cut off, is tried this often, and for at least this long.
const ATTEMPTS: (u32, Duration) = (3, Duration::from_secs(10 * 60));
/// A run that starts later than this is told when it was due.
const LATE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_secs(3);

/// Keeps what the `message` tool sends, which is delivered when the run has ended.
struct RunChannel {
    messages: Mutex<Vec<String>>,
    /// Absent in a gateway, where an answer comes through the record of questions.
    user: Option<Arc<dyn Channel>>,
}

/// A job that this process holds.
pub(super) struct Held<'a> {
    /// The handle of the job's user.
    pub tenant: Tenant,
    pub lock: &'a Job,
    interrupt: &'a CancellationToken,
    user: Option<Arc<dyn Channel>>,
}

impl Tenant {
    /// Returns when to look at the job again, with the result of any turn and how long it took.
    pub(crate) async fn run_cron(
        &self,
        lock: &Job,
        interrupt: &CancellationToken,
    ) -> Result<(Option<Timestamp>, Option<(TurnResult, Duration)>)> {
        let Some(stored) = self.host.storage().cron_job::<StoredJob>(&self.id, &lock.name).await?
        else {
            return self.forget_cron(&lock.name).await.map(|()| (None, None));
        };
        let is_suspended = self.tenant_state().await?.row.is_some_and(|row| row.suspended);
        if is_suspended || !self.host.config().sections.cron.is_enabled() {
            return Ok((Some(Timestamp::now() + PAUSED_FOR), None));
        }
        let (tenant, start) =
            (Self { user: stored.job.job.user.clone(), ..self.clone() }, Instant::now());
        let (next, result) = Held { tenant, lock, interrupt, user: None }.advance(stored).await?;
        Ok((next, result.map(|result| (result, start.elapsed()))))
    }

    async fn forget_cron(&self, id: &str) -> Result<()> {
        let Some(user) = self.host.storage().forget_cron_runs(&self.id, id).await? else {
            return Ok(());
        };
        Self { user: user.parse().ok(), ..self.clone() }.discard(&own_session(id)?).await
    }
}

impl Cron<'_> {
    /// Runs it once in this process, even if it is disabled. `channel` gets the turn's events.
    pub async fn run_here(
        &self,
        id: &str,
        channel: Arc<dyn Channel>,
        interrupt: &CancellationToken,
    ) -> Result<CronRun> {
        let id = self.get(id).await?.id;
        let lock = self.storage().claim_now(&self.0.id, JobKind::Cron, &id).await?;
        let lock =
            lock.ok_or_else(|| Error::new(ErrorCode::Conflict, "that job is running now"))?;
        let mut stored = self.stored(&id).await?;
        stored.job.is_forced = true;
        let since = Timestamp::now();
        let (next, _) =
            Held { tenant: self.0.clone(), lock: &lock, interrupt, user: Some(channel) }
                .advance(stored)
                .await?;
        lock.finish(next).await?;
        let latest = self.runs(&id).await?.into_iter().next().filter(|run| run.ended >= since);
        latest.ok_or_else(|| {
            Error::new(ErrorCode::Conflict, "the job could not start just now; try again")
        })
    }
}

impl Held<'_> {
    async fn advance(
        &self,
        Revised { revision, job: mut stored }: Revised<StoredJob>,
    ) -> Result<(Option<Timestamp>, Option<TurnResult>)> {
        let (now, job) = (Timestamp::now(), &mut stored.job);
        let due = job.next_run.filter(|next| *next <= now);
        if let Some(started) = job.running_since {
            if !may_start_again(stored.attempts, started) || self.has_called_a_tool(&stored).await?
            {
                let error =
                    Error::new(ErrorCode::Cancelled, "Headstall was stopped during the run");
                let mut result =
                    TurnResult::unstarted(stored.job.run_session()?, Outcome::Failed { error });
                result.usage = self.usage_since(started, &result.session).await?;
                let ended = Ended { status: RunStatus::Interrupted, result, may_retry: false };
                return Ok((self.conclude(stored, &ended).await?, None));
            }
        } else if stored.is_forced || due.is_some() {
            stored.was_due = due.filter(|due| *due + LATE < now);
            if due.is_some() {
                // Runs that were missed are caught up by this one.
                job.next_run = job.schedule.next(now + stored.shortest / 2)?;
            }
            if stored.is_forced || !due.is_some_and(|due| job.schedule.repeats() && self.skips(due))
            {
                (job.running_since, stored.is_forced, stored.attempts) = (Some(now), false, 0);
            }
        } else {
            return Ok((job.next_run, None));
        }
        stored.attempts += 1;
        let change = CronChange::Replace(Revised { revision, job: json!(stored) });
        let write = CronWrite { change: Some(change), ..CronWrite::default() };
        let is_written = self
            .tenant
            .host
            .storage()
            .write_cron(&self.tenant.owner(), &stored.job.id, write, Some(self.lock))
            .await?;
        let Some(started) = stored.job.running_since.filter(|_| is_written) else {
            return Ok((Some(now), None));
        };

        let (status, result) = self.take_turn(&stored).await?;
        match &result.outcome {
            Outcome::Interrupted if self.interrupt.is_cancelled() && self.user.is_none() => {
                return Err(Error::cancelled());
            }
            Outcome::Failed { error }
                if result.turn_id.is_none()
                    && may_pass(error)
                    && self.user.is_none()
                    && may_start_again(stored.attempts, started) =>
            {
                return Ok((Some(Timestamp::now() + RETRY_PAUSE), None));
            }
            _ => {}
        }
        let may_retry = status != RunStatus::Ok && !self.has_called_a_tool(&stored).await?;
        let ended = Ended { status, result, may_retry };
        Ok((self.conclude(stored, &ended).await?, Some(ended.result)))
    }

    fn skips(&self, due: Timestamp) -> bool {
        let host = &self.tenant.host;
        host.config().sections.cron.skip_missed_jobs
            && Background::of(host).is_some_and(|gateway| due < gateway.since)
    }

    /// A call is stored before it runs, so a run with none has had no effect.
    async fn has_called_a_tool(&self, StoredJob { job, .. }: &StoredJob) -> Result<bool> {
        let key = self.tenant.key(&job.run_session()?);
        self.tenant
            .host
            .storage()
            .has_calls_since(&key, job.running_since.unwrap_or_default())
            .await
    }

    /// A run that was cut off has no result, so this asks the ledger and the run's children.
    async fn usage_since(&self, from: Timestamp, session: &SessionId) -> Result<Usage> {
        let (storage, key) = (self.tenant.host.storage(), self.tenant.key(session));
        let (tenant, user) = (Some(key.tenant.clone()), Some(key.user.clone()));
        let span = Span { tenant, user, from, until: Timestamp::MAX };
        let mut usage = storage.usage_of_descendants(&key, from).await?;
        for own in storage.totals(&span, Some(session), Grouping::default()).await? {
            usage += Usage::new(own.input, own.output, own.cache_read, own.cache_write)
                .with_cost(own.cost);
        }
        Ok(usage)
    }

    async fn take_turn(&self, stored: &StoredJob) -> Result<(RunStatus, TurnResult)> {
        let (stop, session) = (self.interrupt.child_token(), stored.job.run_session()?);
        let request = match self.request(stored).await {
            Ok(request) => request.interrupted_by(stop.clone()),
            Err(error) => {
                return Ok((
                    RunStatus::Error,
                    TurnResult::unstarted(session, Outcome::Failed { error }),
                ));
            }
        };
        let channel = Arc::new(RunChannel { messages: Mutex::default(), user: self.user.clone() });
        let seconds = stored
            .job
            .payload
            .timeout_seconds
            .filter(|seconds| *seconds > 0)
            .unwrap_or(USUAL_TIMEOUT_SECONDS);
        let mut turn = std::pin::pin!(self.tenant.run(request, channel.clone()));
        let mut result =
            match tokio::time::timeout(Duration::from_secs(seconds.into()), &mut turn).await {
                Ok(result) => result,
                Err(_) => {
                    stop.cancel();
                    let error = Error::new(
                        ErrorCode::LimitExceeded,
                        format!("the run took over {seconds} s (timeoutSeconds)"),
                    );
                    return Ok((
                        RunStatus::Timeout,
                        TurnResult { outcome: Outcome::Failed { error }, ..turn.await },
                    ));
                }
            };
        let status = match &mut result.outcome {
            Outcome::Completed { text } => {
                // An answer after messages mostly says that they were sent.
                let messages = channel.messages.lock().join("\n\n");
                if !messages.trim().is_empty() {
                    *text = messages;
                }
                RunStatus::Ok
            }
            Outcome::Failed { .. } => RunStatus::Error,
            Outcome::Interrupted => RunStatus::Stopped,
        };
        Ok((status, result))
    }

    async fn request(
        &self,
        StoredJob { job, rights, workspace, was_due, .. }: &StoredJob,
    ) -> Result<TurnRequest> {
        let (tenant, services) = (&self.tenant, self.tenant.services().await?);
        let (key, mut rights) = (tenant.key(&job.run_session()?), rights.clone());
        // Nothing is spent on an answer that cannot arrive, or for someone who has been shut out.
        if let Some(chat) = &job.delivery.chat {
            tenant.require_bot(chat).await?;
        }
        rights.by = tenant.as_admitted_now(rights.by).await?;
        if let Some(allowed) = &job.payload.tools_allow {
            rights.tools = Some(narrow(rights.tools, allowed));
        }
        if job.session.is_none() {
            self.renew_session(&services, job).await?;
        }
        let has_own_workspace =
            !services.config.is_confined() && services.workspaces.kept(&key).await?.is_some();
        let text = format!(
            "[The scheduled job {:?} runs now, at {:.0}{}. Your answer is delivered as it is, unless it is {}.]\n{}",
            job.name,
            Timestamp::now(),
            was_due.map(|due| format!(", but was due at {due:.0}")).unwrap_or_default(),
            super::SILENCE,
            job.payload.message.as_deref().unwrap_or_default()
        );
        Ok(TurnRequest {
            origin: Origin::of_job(job.id.clone(), rights),
            workspace: workspace.clone().filter(|_| !has_own_workspace),
            model: job.payload.model.clone(),
            thinking: job.payload.thinking,
            has_light_context: job.payload.light_context == Some(true),
            queue_mode: Some(QueueMode::Followup),
            is_only_turn: job.session.is_none(),
            ..TurnRequest::new(text).session(key.session).agent(&job.agent_id)
        })
    }

    async fn renew_session(&self, services: &Services, job: &super::CronJob) -> Result<()> {
        let id = own_session(&job.id)?;
        if self.tenant.sessions().exists(&id).await? {
            self.tenant.discard(&id).await?;
        }
        let mut session = SessionSummary::new(&id).with_agent(job.agent_id.clone());
        (session.title, session.job) = (Some(job.name.clone()), Some(job.id.clone()));
        services.storage.create_session(&self.tenant.key(&id), &session).await.map(drop)
    }
}

fn may_start_again(attempts: u32, started: Timestamp) -> bool {
    attempts < ATTEMPTS.0 || Timestamp::now() < started + ATTEMPTS.1
}

/// `inherited` are names, and `allowed` may be patterns.
fn narrow(inherited: Option<Vec<String>>, allowed: &[String]) -> Vec<String> {
    let Some(mut names) = inherited else { return allowed.to_vec() };
    let patterns =
        Vec::from_iter(allowed.iter().flat_map(|name| ToolPattern::try_from(name.clone())));
    names.retain(|name| {
        headstall_config::implying(name)
            .any(|one| patterns.iter().any(|pattern| pattern.matches(one)))
    });
    names
}

#[async_trait]
impl Channel for RunChannel {
    fn send(&self, event: Event) {
        if let Event::Message { text, .. } = &event {
            self.messages.lock().push(text.clone());
        }
        self.user.as_deref().unwrap_or(&Unattended).send(event);
    }

    fn name(&self) -> &str {
        "cron"
    }

    fn shows_only_the_result(&self) -> bool {
        true
    }

    async fn ask(&self, question: &Question) -> Option<Answer> {
        match &self.user {
            Some(user) => user.ask(question).await,
            None => std::future::pending().await,
        }
    }
}

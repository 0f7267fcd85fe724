//! `headstall cron`.

use std::sync::Arc;

use clap::{Args, Subcommand};
use headstall::cron::{
    Author, CronJob, CronRun, DeliveryInput, DeliveryMode, JobInput, Payload, RunStatus,
    ScheduleInput, parse_duration,
};
use headstall::{Dollars, Outcome, Result, Tenant, TurnResult, WebhookEvent};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::options::Options;
use crate::output::{note, one_line, print, print_json, print_table};
use crate::progress::Progress;
use crate::{FAILED, signals};

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Add a job, which `headstall serve` runs
    #[command(mut_group("When", |group| group.required(true)), mut_arg("message", |flag| flag.required(true)))]
    Add(Job),
    /// Change what is given of a job
    Edit {
        id: String,
        #[command(flatten)]
        job: Job,
    },
    /// List the jobs
    List,
    /// Show a job's last runs, with their cost and answers
    Runs { id: String },
    /// Run a job once, here and now
    Run { id: String },
    /// Let a job run again
    Enable { id: String },
    /// Keep a job from running
    Disable { id: String },
    /// Remove a job
    #[command(alias = "rm")]
    Remove { id: String },
}

#[derive(Args)]
#[group(multiple = false)]
struct When {
    /// Once: a time such as 2027-03-01T09:00, in UTC unless it has an offset or --tz; or a delay such as 20m
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// At this interval, such as 10m
    #[arg(long, value_name = "DURATION")]
    every: Option<String>,
    /// By a cron expression, such as "30 9 * * 1-5"
    #[arg(long, value_name = "EXPR")]
    cron: Option<String>,
}

#[derive(Args)]
struct Job {
    #[command(flatten)]
    when: When,
    /// The time zone of --cron [default: this machine's] or of --at
    #[arg(long, value_name = "ZONE", conflicts_with = "every")]
    tz: Option<String>,
    /// What the agent is told
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// [default: the start of the message]
    #[arg(long)]
    name: Option<String>,
    /// Run in this session, which keeps its history [default: isolated, a fresh one each time]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Use this agent's settings
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Use this model or alias
    #[arg(long, value_name = "PROVIDER/MODEL")]
    model: Option<String>,
    /// Allow only these tools
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    tools: Option<Vec<String>>,
    /// Leave the profile files and skills out of the prompt
    #[arg(long)]
    light_context: bool,
    /// Stop a run after this long [default: 3600]
    #[arg(long, value_name = "SECONDS")]
    timeout_seconds: Option<u32>,
    /// Deliver the answer to a chat of this channel, such as telegram
    #[arg(long, requires = "to")]
    channel: Option<String>,
    /// Which of that channel's bots writes
    #[arg(long, requires = "channel")]
    account: Option<String>,
    /// The person or the group to deliver to; without --channel, a session
    #[arg(long, allow_hyphen_values = true)]
    to: Option<String>,
    /// OpenClaw's flag, which --to implies
    #[arg(long, hide = true, requires = "to")]
    announce: bool,
    /// Deliver the answer to this webhook
    #[arg(long, value_name = "URL", conflicts_with = "to")]
    webhook: Option<String>,
    /// Deliver the answer nowhere
    #[arg(long, conflicts_with_all = ["to", "webhook"])]
    no_deliver: bool,
}

/// Returns the exit status.
pub async fn run(tenant: &Tenant, Arguments { command, json }: Arguments) -> Result<u8> {
    let (cron, switch) =
        (tenant.cron(), |on| JobInput { enabled: Some(on), ..JobInput::default() });
    let program = invocation(tenant);
    let job = match command {
        Command::Add(job) => {
            let job = cron.add(job.input(tenant).await?, &Author::Tenant).await?;
            let id = &job.id;
            note(format_args!(
                "It runs while `headstall serve` does. `{program} cron runs {id}` shows its answers."
            ));
            job
        }
        Command::Edit { id, job } => {
            cron.update(&id, job.input(tenant).await?, &Author::Tenant).await?
        }
        Command::Enable { id } => cron.update(&id, switch(true), &Author::Tenant).await?,
        Command::Disable { id } => cron.update(&id, switch(false), &Author::Tenant).await?,
        Command::Remove { id } => {
            let job = cron.get(&id).await?;
            cron.remove(&id).await?;
            if job.running_since.is_some() {
                let session = job.run_session()?;
                note(format_args!(
                    "Its current run goes on. `{program} run --session {session} /stop` ends it."
                ));
            }
            return Ok(0);
        }
        Command::List => {
            let jobs = cron.list(true, "", usize::MAX).await?;
            if jobs.is_empty() && !json {
                let id = tenant.id();
                note(format_args!("The tenant `{id}` has no job. `{program} cron add` makes one."));
                return Ok(0);
            }
            return show_jobs(&jobs, json).map(|()| 0);
        }
        Command::Runs { id } => return show_runs(&cron.runs(&id).await?, json).map(|()| 0),
        Command::Run { id } => return run_here(tenant, &id, json).await,
    };
    if json {
        return print_json(&job).map(|()| 0);
    }
    show_jobs(std::slice::from_ref(&job), false)?;
    // One time alone would not show a slip such as `* 9` for `0 9`.
    let times = std::iter::successors(job.next_run, |last| job.schedule.next(*last).ok()?);
    let later = Vec::from_iter(times.skip(1).take(2).map(|time| shown(time, job.schedule.zone())));
    if !later.is_empty() {
        note(format_args!("After that it runs at {}.", later.join(" and ")));
    }
    Ok(0)
}

/// The start of a command that acts for the same tenant and user.
fn invocation(tenant: &Tenant) -> String {
    let name = (!tenant.id().is_local()).then(|| format!(" --tenant {}", tenant.id()));
    let user = tenant.user().map(|user| format!(" --user {}", shell_words::quote(user.as_str())));
    format!("headstall{}{}", name.unwrap_or_default(), user.unwrap_or_default())
}

async fn run_here(tenant: &Tenant, id: &str, json: bool) -> Result<u8> {
    let progress = Arc::new(Progress::new("cron", &Options::default()));
    let channel: Arc<dyn headstall::Channel> =
        if json { Arc::new(headstall::Unattended) } else { progress.clone() };
    let run = tenant.cron().run_here(id, channel, &signals::end_of(signals::ALL)?).await?;
    let outcome = match (run.text.clone(), run.error.clone()) {
        (Some(text), _) => Outcome::Completed { text },
        (_, Some(error)) => Outcome::Failed { error },
        _ => Outcome::Interrupted,
    };
    if json {
        print_json(&run)
    } else {
        progress.finish(&TurnResult::unstarted(run.session.clone(), outcome))
    }?;
    Ok(if run.status == RunStatus::Ok { 0 } else { FAILED })
}

impl Job {
    async fn input(self, tenant: &Tenant) -> Result<JobInput> {
        let When { at, every, cron } = self.when;
        let every_ms = every
            .map(|every| parse_duration(&every))
            .transpose()?
            .map(|every| every.as_millis() as u64);
        let has_schedule =
            at.is_some() || every_ms.is_some() || cron.is_some() || self.tz.is_some();
        let delivery = |mode, to| DeliveryInput {
            mode,
            to,
            channel: self.channel,
            account_id: self.account,
            ..DeliveryInput::default()
        };
        let delivery = match (self.to, self.webhook) {
            (Some(to), _) => Some(delivery(DeliveryMode::Announce, Some(to))),
            (_, Some(url)) => {
                Some(delivery(DeliveryMode::Webhook, Some(webhook_for(tenant, url).await?)))
            }
            _ => self.no_deliver.then(|| delivery(DeliveryMode::None, None)),
        };
        let is_target = |text: &str| text == "isolated" || text.starts_with("session:");
        Ok(JobInput {
            name: self.name,
            schedule: has_schedule.then_some(ScheduleInput {
                at,
                every_ms,
                expr: cron,
                tz: self.tz,
                kind: None,
            }),
            payload: Some(Payload {
                message: self.message,
                model: self.model,
                timeout_seconds: self.timeout_seconds,
                tools_allow: self.tools,
                light_context: self.light_context.then_some(true),
                ..Payload::default()
            }),
            session_target: self
                .session
                .map(|id| if is_target(&id) { id } else { format!("session:{id}") }),
            agent_id: self.agent,
            delivery,
            ..JobInput::default()
        })
    }
}

/// The id of the webhook with this address, which is registered if it is new.
async fn webhook_for(tenant: &Tenant, url: String) -> Result<String> {
    let address = url.trim().parse::<url::Url>().map(String::from).unwrap_or(url);
    if let Some(known) = tenant.webhooks().list().await?.into_iter().find(|one| one.url == address)
    {
        return Ok(known.id);
    }
    let (webhook, secret) =
        tenant.webhooks().create(address, vec![WebhookEvent::CronFailed]).await?;
    note(format_args!("This secret signs what that webhook gets, and is shown only now: {secret}"));
    Ok(webhook.id)
}

fn show_jobs(jobs: &[CronJob], json: bool) -> Result<()> {
    if json {
        return print_json(&jobs);
    }
    let rows = jobs.iter().map(|job| {
        let next = match job.next_run {
            _ if job.running_since.is_some() => "running".into(),
            Some(next) => shown(next, job.schedule.zone()),
            None => "disabled".into(),
        };
        let last = job.last_run.as_ref().map(|run| run.status.to_string()).unwrap_or_default();
        let user = job.user.as_ref().map(|user| format!(" (--user {user})")).unwrap_or_default();
        [job.id.clone(), job.schedule.to_string(), next, last, job.name.clone() + &user]
    });
    print_table(
        [["ID", "SCHEDULE", "NEXT", "LAST", "NAME"].map(String::from)].into_iter().chain(rows),
    )
}

fn show_runs(runs: &[CronRun], json: bool) -> Result<()> {
    match runs {
        _ if json => print_json(&runs),
        [] => print("No run of it has ended yet."),
        _ => print_table(runs.iter().map(
            |CronRun { started, ended, status, usage, text, error, .. }| {
                let cost =
                    usage.cost.map_or(format!("{} tokens", usage.input + usage.output), |cost| {
                        Dollars(cost).to_string()
                    });
                let said =
                    text.clone().or(error.as_ref().map(ToString::to_string)).unwrap_or_default();
                [
                    shown(*started, TimeZone::system()),
                    status.to_string(),
                    format!("{} s", ended.duration_since(*started).as_secs()),
                    cost,
                    one_line(&said, 200),
                ]
            },
        )),
    }
}

fn shown(time: Timestamp, zone: TimeZone) -> String {
    time.to_zoned_datetime(zone).strftime("%F %T %Z").to_string()
}

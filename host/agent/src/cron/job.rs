//! A scheduled job and its runs, as they are shown and stored.

use std::path::PathBuf;
use std::time::Duration;

use headstall_types::thinking::Thinking;
use headstall_types::{Chat, Error, Result, Rights, SessionId, Usage, UserId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Schedule;

/// A scheduled job.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronJob {
    pub id: String,
    pub name: String,
    /// The end user whose it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<UserId>,
    pub enabled: bool,
    pub schedule: Schedule,
    pub payload: Payload,
    pub agent_id: String,
    /// The session whose history its runs share. Absent if each starts afresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    pub delivery: Destination,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub next_run: Option<Timestamp>,
    /// When the run started that has not ended yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub running_since: Option<Timestamp>,
    /// Without its `text`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_run: Option<CronRun>,
    /// How many of its latest runs have failed in a row.
    pub failures: u32,
    #[schemars(with = "String")]
    pub created: Timestamp,
}

// The message of each run, and how it is run.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "CronPayload", !deny_unknown_fields)]
pub struct Payload {
    /// What the agent is told then. Its answer is delivered.
    #[serde(alias = "text", skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub thinking: Option<Thinking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools_allow: Option<Vec<String>>,
    /// Leaves profile files and skills out of its prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub light_context: Option<bool>,
    /// OpenClaw's two kinds are the same here.
    #[serde(skip_serializing)]
    #[schemars(skip)]
    pub kind: Option<String>,
}

/// Where a run's answer goes, beside the job's history.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "CronDestination")]
pub struct Destination {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chat: Option<Chat>,
    /// The session to whose history it is added.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    /// The end user whose session that is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<UserId>,
    /// A webhook's id, or `*` for all that want `cron.completed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<String>,
}

/// One run of a job.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct CronRun {
    /// The job's id.
    pub job: String,
    /// The job's name at the time.
    pub name: String,
    pub status: RunStatus,
    #[schemars(with = "String")]
    pub started: Timestamp,
    #[schemars(with = "String")]
    pub ended: Timestamp,
    /// The session that it ran in.
    pub session: SessionId,
    /// The start of its answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// With that of its children.
    pub usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "CronRunStatus")]
pub enum RunStatus {
    Ok,
    Error,
    Timeout,
    /// Someone stopped its turn.
    Stopped,
    /// Headstall was stopped after the run had called a tool.
    Interrupted,
}

/// The JSON form is the storage format.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredJob {
    pub job: CronJob,
    pub rights: Rights,
    pub workspace: Option<PathBuf>,
    /// The least time between two runs.
    pub shortest: Duration,
    /// Someone wants one run now.
    pub is_forced: bool,
    /// How often the run that has not ended was started.
    pub attempts: u32,
    /// When that run was due, if it is late.
    pub was_due: Option<Timestamp>,
}

impl CronJob {
    /// The session of its next run.
    pub fn run_session(&self) -> Result<SessionId> {
        self.session.clone().map_or_else(|| own_session(&self.id), Ok)
    }
}

impl StoredJob {
    /// When a worker has something to do for it.
    pub fn due(&self) -> Option<Timestamp> {
        match self.is_forced || self.job.running_since.is_some() {
            true => Some(Timestamp::now()),
            false => self.job.next_run,
        }
    }
}

/// The session of a job whose runs each start afresh.
pub fn own_session(job: &str) -> Result<SessionId> {
    format!("cron-{job}").parse()
}

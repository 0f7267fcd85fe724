//! Where sessions are kept: the seam that each database fills.

mod sqlite;
mod state;
mod waiting;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

pub use self::sqlite::Sqlite;
pub use self::state::{State, StateSpace};
pub use self::waiting::{Envelope, Inbox, Posted, Progress, Questions, Terms, Ticket, Waiting};
use crate::ids::SessionKey;
use crate::{Entry, Result, SessionId, TenantId, Usage};

/// A session, without its history.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SessionSummary {
    /// Its id within its tenant.
    pub id: String,
    /// The agent of its last turn.
    pub agent: String,
    /// The harness that runs its turns. Absent until a turn has chosen one.
    pub runtime: Option<String>,
    /// The model that its last turn started on.
    pub model: Option<String>,
    /// The model that `/model` chose for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chosen_model: Option<String>,
    /// The tokens of all the turns that have ended.
    pub usage: Usage,
    /// When it was made.
    pub created: Timestamp,
    /// When a turn last started or ended.
    pub updated: Timestamp,
    #[serde(skip)]
    pub(crate) phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    /// It has had no turn since it was made or renewed.
    New,
    /// Seen by the holder of its lease, this means that the last turn's process died.
    InTurn,
    Idle,
}

impl SessionSummary {
    pub(crate) fn new(id: &SessionId) -> Self {
        Self {
            id: id.to_string(),
            agent: String::new(),
            runtime: None,
            model: None,
            chosen_model: None,
            usage: Usage::default(),
            created: Timestamp::now(),
            updated: Timestamp::now(),
            phase: Phase::New,
        }
    }
}

/// What a session records about the turn that is starting.
#[derive(Clone, Debug)]
pub struct TurnHeader {
    pub agent: String,
    pub runtime: String,
    pub model: String,
}

/// What is written in one step.
#[derive(Default)]
pub struct Commit {
    /// Starts a turn, and makes the session if it is new.
    pub header: Option<TurnHeader>,
    pub entries: Vec<Entry>,
    /// Steps of the turn's trajectory, as JSON.
    pub steps: Vec<String>,
    /// The messages in the inbox that these entries stand for.
    pub taken: Vec<i64>,
}

/// What is written as a turn ends.
pub struct Closing {
    pub spent: Usage,
    pub steps: Vec<String>,
    /// How many turns keep their trajectory.
    pub kept_turns: u32,
    /// For those whose messages the turn took, as JSON.
    pub ending: String,
}

#[async_trait]
pub trait Storage: Inbox + Questions + State + Send + Sync {
    /// The right to write to a session, which need not exist yet; `None` while another has it.
    async fn try_lease(&self, key: &SessionKey) -> Result<Option<Box<dyn Lease>>>;

    async fn summary(&self, key: &SessionKey) -> Result<Option<SessionSummary>>;

    /// In the order written.
    async fn entries(&self, key: &SessionKey) -> Result<Vec<Entry>>;

    /// In the order written, each step with its `turn`.
    async fn trajectory(&self, key: &SessionKey) -> Result<Vec<Value>>;

    /// Returns when a lease, an inbox or a question of this session may have changed.
    async fn changed(&self, key: &SessionKey);

    /// The most recently used first.
    async fn list(&self, tenant: &TenantId) -> Result<Vec<SessionSummary>>;

    /// Reads everything, to see that it is whole.
    async fn check(&self) -> Result<()>;
}

/// Ends when it is dropped or its process dies.
///
/// Each write carries the lease's fencing token, and fails if a later lease has been given out.
#[async_trait]
pub trait Lease: Send + Sync {
    /// Writes all of it or none, in a way that outlasts the process.
    async fn commit(&self, commit: Commit) -> Result<()>;

    /// Ends a turn, and makes every commit so far outlast a power cut.
    async fn close(&self, closing: Closing) -> Result<()>;

    /// Stores the agent, runtime, models and phase of `session`, which is made if it is new.
    async fn configure(&self, session: SessionSummary) -> Result<()>;

    /// Drops all that the host and plugins keep for the session beside its history.
    async fn clear_state(&self) -> Result<()>;

    /// Gives the session and its history another id, which leaves this one free.
    async fn rename(&self, id: SessionId) -> Result<()>;

    /// Deletes the session, and says whether there was one.
    async fn delete(&self) -> Result<bool>;
}

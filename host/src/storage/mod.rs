//! Where sessions are kept: the seam that each database fills.

mod sqlite;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Serialize;

pub use self::sqlite::Sqlite;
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

#[async_trait]
pub trait Storage: Send + Sync {
    /// The right to write to a session, which need not exist yet; `None` while another has it.
    async fn try_lease(&self, key: &SessionKey) -> Result<Option<Box<dyn Lease>>>;

    async fn summary(&self, key: &SessionKey) -> Result<Option<SessionSummary>>;

    /// In the order written.
    async fn entries(&self, key: &SessionKey) -> Result<Vec<Entry>>;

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
    /// Appends all of `entries` or none, in a way that outlasts the process. The first commit
    /// of a turn has a `header`, and makes the session if it is new.
    async fn commit(&self, header: Option<TurnHeader>, entries: Vec<Entry>) -> Result<()>;

    /// Adds what a turn `spent`, and makes every commit so far outlast a power cut.
    async fn sync(&self, spent: Usage) -> Result<()>;

    /// Stores the agent, runtime and models of `session`, which is made if it is new.
    async fn configure(&self, session: SessionSummary) -> Result<()>;

    /// Gives the session and its history another id, which leaves this one free.
    async fn rename(&self, id: SessionId) -> Result<()>;

    /// Deletes the session, and says whether there was one.
    async fn delete(&self) -> Result<bool>;
}

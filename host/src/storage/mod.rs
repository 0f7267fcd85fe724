//! Where sessions are kept: the seam that each database fills.

mod sqlite;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Serialize;

pub use self::sqlite::Sqlite;
use crate::ids::SessionKey;
use crate::{Entry, Result, TenantId};

/// A session, without its history.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SessionSummary {
    /// Its id within its tenant.
    pub id: String,
    /// The agent of its last turn.
    pub agent: String,
    /// The harness that runs all of its turns.
    pub runtime: String,
    /// The model that its last turn started on.
    pub model: String,
    /// When its first turn started.
    pub created: Timestamp,
    /// When a turn last started or ended.
    pub updated: Timestamp,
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
}

/// Ends when it is dropped or its process dies.
///
/// Each write carries the lease's fencing token, and fails if a later lease has been given out.
#[async_trait]
pub trait Lease: Send + Sync {
    /// Appends all of `entries` or none, in a way that outlasts the process. The first commit
    /// of a turn has a `header`, and makes the session if it is new.
    async fn commit(&self, header: Option<TurnHeader>, entries: Vec<Entry>) -> Result<()>;

    /// Makes every commit so far outlast a power cut.
    async fn sync(&self) -> Result<()>;

    /// Deletes the session, and says whether there was one.
    async fn delete(&self) -> Result<bool>;
}

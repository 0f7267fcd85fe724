//! What waits: messages for a session, and questions for a user.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ids::SessionKey;
use crate::{Content, QueueMode, Result, TenantId};

/// What a turn needs to know of a message to decide on it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Envelope {
    Message {
        mode: QueueMode,
        terms: Terms,
    },
    /// Asks the running turn to stop.
    Stop,
}

/// What a message's sender chose.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    pub agent: Option<String>,
    pub model: Option<String>,
    pub runtime: Option<String>,
    pub workspace: String,
}

impl Terms {
    /// Whether a turn on these terms is all that a sender on `theirs` asked for.
    pub fn suit(&self, theirs: &Self) -> bool {
        let Self { agent, model, runtime, workspace } = theirs;
        let chosen = [(agent, &self.agent), (model, &self.model), (runtime, &self.runtime)];
        *workspace == self.workspace
            && chosen.iter().all(|(theirs, ours)| theirs.is_none() || theirs == ours)
    }
}

pub struct Waiting {
    pub id: i64,
    pub at: Timestamp,
    pub envelope: Envelope,
    /// The process that sent it has died.
    pub is_orphan: bool,
}

#[derive(PartialEq)]
pub enum Progress {
    Waiting,
    Taken,
    /// With the result, as JSON.
    Ended(String),
    /// The turn that took it never ended.
    Cut,
}

#[async_trait]
pub trait Inbox {
    /// `None` if `cap` messages are waiting already.
    async fn enqueue(
        &self,
        key: &SessionKey,
        envelope: &Envelope,
        content: &[Content],
        cap: u32,
    ) -> Result<Option<Box<dyn Ticket>>>;

    /// The oldest first.
    async fn waiting(&self, key: &SessionKey) -> Result<Vec<Waiting>>;

    /// `None` if the message has been withdrawn.
    async fn content(&self, id: i64) -> Result<Option<Vec<Content>>>;

    /// Ends a message that no turn takes, and forgets its content.
    async fn dismiss(&self, id: i64, ending: String) -> Result<()>;
}

/// A message in an inbox. Dropping this withdraws it, and a process that dies leaves it there.
#[async_trait]
pub trait Ticket: Send + Sync {
    fn id(&self) -> i64;

    async fn progress(&self) -> Result<Progress>;
}

/// Questions and answers are JSON.
#[async_trait]
pub trait Questions {
    async fn post(&self, tenant: &TenantId, id: &str, question: String) -> Result<Box<dyn Posted>>;

    /// Those that a turn is waiting on, the oldest first.
    async fn open_questions(&self, tenant: &TenantId) -> Result<Vec<String>>;

    /// False if the question is not open.
    async fn answer(&self, tenant: &TenantId, id: &str, answer: String) -> Result<bool>;
}

/// An open question. Dropping this closes it.
#[async_trait]
pub trait Posted: Send + Sync {
    async fn is_answered(&self) -> Result<bool>;

    /// Closes it, and returns any answer that came first.
    async fn close(&self) -> Result<Option<String>>;
}

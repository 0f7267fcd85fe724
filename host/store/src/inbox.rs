//! Messages that wait for a session.

use headstall_config::QueueMode;
use headstall_types::ids::SessionKey;
use headstall_types::thinking::Thinking;
use headstall_types::{Content, Origin, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::chats::ChatItem;
use super::sql::{Batch, Json, Row, Statement, sql};
use super::{Notification, Storage, receipts, remarks, run_to_completion, sessions, submissions};

/// The metadata from which a turn decides what to do with a message.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Envelope {
    Message {
        mode: QueueMode,
        #[serde(rename = "terms")]
        options: TurnOptions,
        /// Its id, if it was accepted to be answered later.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        submission: Option<String>,
        /// The id of the child whose report it is. While a process holds it, the child still runs.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        child: Option<String>,
    },
    /// Asks the running turn to stop.
    Stop,
    /// Asks the running turn to stop, if it has this id.
    StopTurn(String),
}

/// The ending of a request to stop, which found another turn than the one that it names.
pub const OTHER_TURN: &str = "other turn";

/// What a message's sender chose, and who that is.
#[derive(Clone, Serialize, Deserialize)]
pub struct TurnOptions {
    pub agent: Option<String>,
    pub model: Option<String>,
    pub runtime: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thinking: Option<Thinking>,
    pub workspace: String,
    #[serde(default)]
    pub origin: Origin,
}

impl TurnOptions {
    /// Whether a turn with these options satisfies everything that another sender chose (`theirs`).
    pub fn satisfy(&self, theirs: &Self) -> bool {
        let Self { agent, model, runtime, thinking, workspace, origin } = theirs;
        // A report chooses nothing. Its options only serve if no other turn takes it.
        if let Origin::Report { to, .. } = origin {
            return **to == *self.origin.acting();
        }
        let chosen = [(agent, &self.agent), (model, &self.model), (runtime, &self.runtime)];
        (workspace, origin) == (&self.workspace, self.origin.acting())
            && (thinking.is_none() || *thinking == self.thinking)
            && chosen.iter().all(|(theirs, ours)| theirs.is_none() || theirs == ours)
    }
}

pub struct Waiting {
    pub id: i64,
    pub at: Timestamp,
    pub envelope: Envelope,
    /// No process waits for its result: its sender has died, or has left it to be answered later.
    pub is_orphan: bool,
}

#[derive(PartialEq)]
pub enum Progress {
    Waiting,
    Taken,
    /// Holds the turn's result, as JSON.
    Ended(String),
    /// The turn that took the message lost its lease without ending.
    Aborted,
}

/// A message in an inbox. Dropping the ticket withdraws the message. If the process dies, the
/// message stays.
pub struct Ticket {
    pub id: i64,
    storage: Storage,
    topic: String,
}

impl Storage {
    /// Adds a message to the inbox. Returns `None` if `cap` messages are waiting already.
    pub async fn enqueue(
        &self,
        key: &SessionKey,
        envelope: &Envelope,
        content: &[Content],
        cap: u32,
        receipt: Option<&str>,
    ) -> Result<Option<Ticket>> {
        let batch = insertion(key, self.database.process(), envelope, content, cap, receipt);
        let batch = batch.waking_owner(key);
        let (storage, topic) = (self.clone(), key.file_name());
        run_to_completion(async move {
            let id = storage.value(batch.synced().waking(topic.clone()));
            Ok(id.await?.map(|id| Ticket { id, storage, topic }))
        })
        .await
    }

    /// Stops the session's turn, and says whether there was one. With a `turn`, only that one.
    pub async fn stop_turn(&self, key: &SessionKey, turn: Option<String>) -> Result<bool> {
        let request = turn.map_or(Envelope::Stop, Envelope::StopTurn);
        let Some(ticket) = self.enqueue(key, &request, &[], u32::MAX, None).await? else {
            return Ok(false);
        };
        let mut watch = self.watch(key);
        loop {
            let is_free = self.try_lease(key).await?.is_some();
            match ticket.progress().await? {
                Progress::Waiting if is_free => return Ok(false),
                Progress::Waiting => watch.changed().await,
                ending => return Ok(ending != Progress::Ended(OTHER_TURN.into())),
            }
        }
    }

    /// The messages that no turn has taken, the oldest first.
    pub async fn waiting(&self, key: &SessionKey) -> Result<Vec<Waiting>> {
        let select = sql!(
            "SELECT id, at, envelope, holder, taken_by IS NULL AND ending IS NULL FROM inbox
             WHERE tenant = ?1 AND session = ?2 ORDER BY id",
            &key.tenant,
            key,
        );
        let read = |row: &mut Row| {
            let message = Waiting {
                id: row.take()?,
                at: row.take()?,
                envelope: row.json()?,
                is_orphan: false,
            };
            Ok((message, row.take()?, row.take()?))
        };
        let mut waiting = Vec::new();
        for (message, holder, waits) in self.rows(select.quick(), read).await? {
            let is_orphan = !self.is_running(holder).await?;
            match (waits, is_orphan, &message.envelope) {
                (false, true, _) | (_, true, Envelope::Stop | Envelope::StopTurn(_)) => {
                    self.run_detached(delete(message.id))
                }
                (true, false, Envelope::Message { child: Some(_), .. }) => {}
                (true, ..) => waiting.push(Waiting { is_orphan, ..message }),
                (false, false, _) => {}
            }
        }
        Ok(waiting)
    }

    /// `None` if the message has been withdrawn.
    pub async fn message(&self, id: i64) -> Result<Option<(Envelope, Vec<Content>)>> {
        let select = sql!("SELECT envelope, content FROM inbox WHERE id = ?1", id);
        Ok(self.rows(select, |row| Ok((row.json()?, row.json()?))).await?.pop())
    }

    /// Ends a message that no turn takes, and forgets its content. `ending` is its result, as JSON.
    pub async fn dismiss(
        &self,
        key: &SessionKey,
        (id, envelope): (i64, &Envelope),
        ending: String,
        remark: Option<String>,
        notification: Option<Notification>,
        for_chat: Option<ChatItem>,
    ) -> Result<()> {
        let update = "UPDATE inbox SET ending = ?2, content = '[]'
                      WHERE id = ?1 AND taken_by IS NULL AND ending IS NULL RETURNING 1";
        let settle = envelope.submission().map(|id| submissions::settle(key, id, &ending));
        let mut batch = Batch::of([sql!(update, id, ending).guard()].into_iter().chain(settle));
        if let Some(remark) = remark {
            batch.statements.extend([sessions::touch(key), remarks::insertion(key, remark)]);
        }
        let batch =
            batch.notifying(key, notification).sending(&key.tenant, for_chat).waking_owner(key);
        self.run(batch.waking(key.file_name())).await.map(drop)
    }
}

impl Envelope {
    pub fn origin(&self) -> Option<&Origin> {
        if let Self::Message { options, .. } = self { Some(&options.origin) } else { None }
    }

    pub fn submission(&self) -> Option<&str> {
        match self {
            Self::Message { submission, .. } => submission.as_deref(),
            Self::Stop | Self::StopTurn(_) => None,
        }
    }
}

impl Ticket {
    pub async fn progress(&self) -> Result<Progress> {
        let select = sql!(
            "SELECT ending, taken_by IS NOT NULL, token IS NOT NULL
             FROM inbox LEFT JOIN leases ON token = taken_by WHERE id = ?1",
            self.id,
        );
        let read = |row: &mut Row| {
            Ok(match (row.take()?, row.take()?, row.take()?) {
                (Some(ending), ..) => Progress::Ended(ending),
                (None, false, _) => Progress::Waiting,
                (None, true, true) => Progress::Taken,
                (None, true, false) => Progress::Aborted,
            })
        };
        Ok(self.storage.rows(select.quick(), read).await?.pop().unwrap_or(Progress::Aborted))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.storage.run_detached(Batch::from(delete(self.id)).waking(self.topic.clone()));
    }
}

/// The batch that adds a message to the inbox and gives its id, unless `cap` are waiting.
pub(super) fn insertion(
    key: &SessionKey,
    holder: i64,
    envelope: &Envelope,
    content: &[Content],
    cap: u32,
    receipt: Option<&str>,
) -> Batch {
    let insert = sql!(
        "INSERT INTO inbox (tenant, session, at, holder, envelope, content)
         SELECT ?1, ?2, ?3, ?4, ?5, ?6 WHERE ?7 > (
             SELECT count(*) FROM inbox
             WHERE tenant = ?1 AND session = ?2 AND taken_by IS NULL AND ending IS NULL)
         RETURNING id",
        &key.tenant,
        key,
        Timestamp::now(),
        holder,
        Json(envelope),
        Json(content),
        i64::from(cap),
    );
    let acknowledge = receipt.map(|receipt| receipts::acknowledgement(key, receipt));
    Batch::of(acknowledge.into_iter().chain([insert.guard()]))
}

pub(super) fn delete(id: i64) -> Statement {
    sql!("DELETE FROM inbox WHERE id = ?1", id)
}

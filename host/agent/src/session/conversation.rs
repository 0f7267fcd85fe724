//! A part of a session as its user reads it: the history, and the remarks on its turns.

use headstall_store::{Phase, SessionSummary};
use headstall_types::quota::Memory;
use headstall_types::{Content, Entry, Error, Result, SessionId};
use schemars::JsonSchema;
use serde::Serialize;

use super::Remark;
use super::history::Masker;
use super::sessions::not_found;
use crate::Sessions;

/// Entries in the order written, with what was said of them.
#[derive(Serialize, JsonSchema)]
#[doc(hidden)]
pub struct Conversation {
    session: SessionState,
    /// The id of the history's last entry.
    last_entry: u64,
    pub messages: Vec<Entry>,
    /// Those that follow one of `messages`, or the entry before them.
    remarks: Vec<Remark>,
}

/// A session, with what goes on in it.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
pub struct SessionState {
    #[serde(flatten)]
    pub summary: SessionSummary,
    pub is_running: bool,
    /// The messages that no turn has taken yet, the oldest first.
    waiting: Vec<WaitingMessage>,
}

#[derive(Clone, PartialEq, Serialize, JsonSchema)]
struct WaitingMessage {
    /// Present if it got 202.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// Absent for one that is long or has a picture.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

#[doc(hidden)]
impl Sessions<'_> {
    /// The last `limit` entries that come `after` one id and `before` another.
    pub async fn conversation(
        &self,
        id: &SessionId,
        (after, before): (u64, u64),
        limit: u64,
        memory: &mut Memory,
    ) -> Result<Conversation> {
        let (storage, key) = (self.storage(), self.0.key(id));
        // One read, so that a session that is not running has only whole turns.
        let found = storage.summary_and_last_entry(&key).await?;
        let (summary, last_entry) = found.ok_or_else(|| not_found(id))?;
        // The queue is read later, so that no message is both in it and in the history.
        let session = self.states(vec![summary]).await?.remove(0);
        let end = before.min(last_entry + 1);
        let start = after.saturating_add(1).max(end.saturating_sub(limit)).min(end.max(1));
        let remarks = storage.remarks(&key, start - 1..end, memory).await?.into_iter();
        let remarks = remarks.map(|(after, json)| {
            Ok(serde_json::from_str::<Remark>(&json).map_err(Error::internal)?.after(after))
        });
        let remarks = remarks.collect::<Result<_>>()?;
        let messages = storage.entries(&key, start..end, memory).await?;
        Ok(Conversation { session, last_entry, messages, remarks })
    }
}

impl Sessions<'_> {
    pub(super) async fn states(&self, sessions: Vec<SessionSummary>) -> Result<Vec<SessionState>> {
        let queued = self.storage().queued(&self.0.owner()).await?;
        let state_of = |summary: SessionSummary| {
            let own = Vec::from_iter(queued.iter().filter(|one| one.session == summary.id));
            let sealed = own.first().and_then(|first| first.secret_answers.as_deref());
            let masker = Masker::open(self.storage(), &self.0.id, sealed).ok();
            let waiting = own.into_iter().map(|message| {
                let text = match (&message.content[..], &masker) {
                    ([Content::Text { text }], Some(masker)) => {
                        let mut text = text.clone();
                        masker.mask(&mut text);
                        Some(text)
                    }
                    _ => None,
                };
                WaitingMessage { id: message.submission.clone(), text }
            });
            let waiting = waiting.collect();
            SessionState { is_running: summary.phase == Phase::InTurn, summary, waiting }
        };
        Ok(sessions.into_iter().map(state_of).collect())
    }
}

//! Sessions: their history, what a model sees of it, and looking after them.

pub(crate) mod context;
mod transcript;

use std::io::ErrorKind;

use serde::Serialize;

pub(crate) use self::transcript::Transcript;
use crate::ids::SessionKey;
use crate::storage::Storage;
use crate::{Entry, Error, ErrorCode, Home, Result, SessionId, SessionSummary, TenantId};

/// One tenant's sessions.
pub struct Sessions<'a> {
    pub(crate) storage: &'a dyn Storage,
    pub(crate) home: &'a Home,
    pub(crate) tenant: &'a TenantId,
}

/// A session with its history.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Session {
    /// Its id, runtime and times.
    #[serde(flatten)]
    pub summary: SessionSummary,
    /// Everything in it, with each result after its call, in the order asked.
    pub messages: Vec<Entry>,
}

impl Sessions<'_> {
    /// All of them, the most recently used first.
    pub async fn list(&self) -> Result<Vec<SessionSummary>> {
        self.storage.list(self.tenant).await
    }

    /// One session as it stands, even during a turn.
    pub async fn get(&self, id: &SessionId) -> Result<Session> {
        let key = self.key(id);
        let summary = self.storage.summary(&key).await?.ok_or_else(|| not_found(id))?;
        let entries = self.storage.entries(&key).await?;
        Ok(Session {
            summary,
            messages: context::pair_up(entries, |entry| &entry.message, |_| None),
        })
    }

    /// Deletes a session, and the state folder of its commands.
    pub async fn delete(&self, id: &SessionId) -> Result<()> {
        let key = self.key(id);
        let lease = self.storage.try_lease(&key).await?.ok_or_else(|| {
            Error::new(
                ErrorCode::SessionBusy,
                format!("session `{id}` is in a turn; stop that, or wait for it"),
            )
        })?;
        if !lease.delete().await? {
            return Err(not_found(id));
        }
        let state = self.home.exec_state(&key);
        tokio::task::spawn_blocking(move || match std::fs::remove_dir_all(&state) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                let message = format!(
                    "the session is deleted, but not {}: {cause}; remove it by hand",
                    state.display()
                );
                Err(Error::new(ErrorCode::StorageFailed, message))
            }
            _ => Ok(()),
        })
        .await?
    }

    fn key(&self, id: &SessionId) -> SessionKey {
        SessionKey { tenant: self.tenant.clone(), session: id.clone() }
    }
}

fn not_found(id: &SessionId) -> Error {
    Error::new(
        ErrorCode::SessionNotFound,
        format!("there is no session `{id}`; `headstall sessions list` shows them all"),
    )
}

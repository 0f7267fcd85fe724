//! Looking after a tenant's sessions.

use std::io::ErrorKind;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::base::Base;
use crate::contract::exports::lifecycle_hooks::EndCause;
use crate::history::context;
use crate::ids::SessionKey;
use crate::{
    Channel, Entry, Error, ErrorCode, Result, SessionId, SessionSummary, TenantId, Unattended,
};

/// One tenant's sessions.
pub struct Sessions<'a> {
    pub(crate) base: &'a Arc<Base>,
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
        self.base.storage.list(self.tenant).await
    }

    /// One session as it stands, even during a turn.
    pub async fn get(&self, id: &SessionId) -> Result<Session> {
        let key = self.key(id);
        let summary = self.base.storage.summary(&key).await?.ok_or_else(|| not_found(id))?;
        let entries = self.base.storage.entries(&key).await?;
        Ok(Session {
            summary,
            messages: context::pair_up(entries, |entry| &entry.message, |_| None),
        })
    }

    /// The steps of its latest turns, each a JSON object with a `type`, a `turn` and an `at`.
    pub async fn trajectory(&self, id: &SessionId) -> Result<Vec<Value>> {
        self.base.storage.trajectory(&self.key(id)).await
    }

    /// Deletes a session, with its state and the files that it delivered.
    pub async fn delete(&self, id: &SessionId) -> Result<()> {
        let key = self.key(id);
        let lease = self.base.storage.try_lease(&key).await?.ok_or_else(|| {
            Error::new(
                ErrorCode::SessionBusy,
                format!("session `{id}` is in a turn; stop that, or wait for it"),
            )
        })?;
        let nobody: Arc<dyn Channel> = Arc::new(Unattended);
        self.base
            .services(self.tenant)
            .await?
            .end_session(&key, &lease, EndCause::Deleted, &nobody)
            .await?;
        let stored = self.base.storage.summary(&key).await?;
        lease.delete().await?;
        stored.ok_or_else(|| not_found(id))?;
        for folder in self.base.home.folders_of(&key) {
            match tokio::fs::remove_dir_all(&folder).await {
                Err(cause) if cause.kind() != ErrorKind::NotFound => {
                    let folder = folder.display();
                    let message = format!(
                        "the session is deleted, but not {folder}: {cause}; remove it by hand"
                    );
                    return Err(Error::new(ErrorCode::StorageFailed, message));
                }
                _ => {}
            }
        }
        Ok(())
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

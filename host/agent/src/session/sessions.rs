//! Lists, reads, follows and deletes a tenant's sessions.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{Stream, TryStreamExt, stream};
use headstall_config::home::remove_folder;
use headstall_sandbox::contract::exports::lifecycle_hooks::EndCause;
use headstall_store::{Lease, SessionSummary, Storage};
use headstall_types::ids::SessionKey;
use headstall_types::quota::Memory;
use headstall_types::{Entry, Error, ErrorCode, Result, SessionId, text};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::ActiveSession;
use super::history::context;
use super::orphans::dismiss_orphans;
use crate::{File, Tenant, TurnRequest, Unattended};

/// One tenant's sessions.
pub struct Sessions<'a>(pub(crate) &'a Tenant);

/// A session with its history.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Session {
    /// Its id, runtime and times.
    #[serde(flatten)]
    pub summary: SessionSummary,
    /// Everything in it, with each result after its call, in the order asked.
    pub messages: Vec<Entry>,
}

impl Sessions<'_> {
    /// All sessions, the most recently used first.
    pub async fn list(&self) -> Result<Vec<SessionSummary>> {
        self.storage().list(&self.0.owner().into(), None, usize::MAX).await
    }

    /// The most recently used session of the folder in which a new session for `request` would work.
    pub async fn latest_for(&self, request: &TurnRequest) -> Result<Option<SessionId>> {
        self.recent_for(request, 1).await?.pop().map(|session| session.id.parse()).transpose()
    }

    /// Up to `limit` of that folder's sessions, the most recently used first.
    #[doc(hidden)]
    pub async fn recent_for(
        &self,
        request: &TurnRequest,
        limit: usize,
    ) -> Result<Vec<SessionSummary>> {
        let services = self.0.services().await?;
        let folder =
            request.expected_workspace(&services, &self.0.key(&SessionId::random())).await?;
        let mut found = Vec::new();
        for session in self.list().await? {
            let key = session.key(&self.0.id)?;
            match &folder {
                _ if found.len() == limit => break,
                _ if session.parent.is_some() || session.job.is_some() => {}
                Some(folder) if !services.workspaces.is_in(&key, folder).await? => {}
                _ => found.push(session),
            }
        }
        Ok(found)
    }

    /// One session as it stands, even during a turn.
    pub async fn get(&self, id: &SessionId) -> Result<Session> {
        let summary = self.summary(id).await?;
        let entries =
            self.storage().entries(&self.0.key(id), 0..u64::MAX, &mut Memory::default()).await?;
        Ok(Session {
            summary,
            messages: context::pair_up(entries, |entry| &entry.message, |_| None),
        })
    }

    /// The steps of its latest turns, each a JSON object with a `type`, a `turn` and an `at`.
    pub async fn trajectory(&self, id: &SessionId) -> Result<Vec<Value>> {
        let steps = self.steps(id).await?;
        steps.iter().map(|step| serde_json::from_str(step).map_err(Error::internal)).collect()
    }

    /// The trajectory's steps, as JSON text.
    #[doc(hidden)]
    pub async fn steps(&self, id: &SessionId) -> Result<Vec<String>> {
        self.summary(id).await?;
        self.storage().trajectory(&self.0.key(id), u32::MAX).await
    }

    /// Streams the events `after` this id, or from the start of the latest turn, and then each new
    /// event, until the session is deleted. Each is JSON, with its id. Only the sessions of gateway
    /// tenants have events.
    pub async fn follow(
        &self,
        id: &SessionId,
        after: Option<i64>,
    ) -> Result<impl Stream<Item = Result<(i64, String)>> + Send + use<>> {
        self.summary(id).await?;
        let (storage, key) = (self.storage().clone(), self.0.key(id));
        let after = storage.resume_after(&key, after).await?;
        let pages = stream::try_unfold(
            (storage.watch_events(&key), after),
            move |(mut watch, mut after)| {
                let (storage, key) = (storage.clone(), key.clone());
                async move {
                    loop {
                        let events = storage.events(&key, after).await?;
                        if let Some(&(last, _)) = events.last() {
                            return Ok::<_, Error>(Some((
                                stream::iter(events.into_iter().map(Ok)),
                                (watch, last),
                            )));
                        }
                        match storage.has_reached(&key, after).await? {
                            Some(true) => watch.changed().await,
                            // The session was deleted, and another has taken its id.
                            Some(false) => after = 0,
                            None => return Ok(None),
                        }
                    }
                }
            },
        );
        Ok(pages.try_flatten())
    }

    /// Stops its turn and its children, in whichever process, and says whether there were any.
    pub async fn interrupt(&self, id: &SessionId) -> Result<bool> {
        self.summary(id).await?;
        let children = self.storage().stop_children(&self.0.key(id), None).await?;
        Ok(self.storage().stop_turn(&self.0.key(id), None).await? || children > 0)
    }

    /// Like [`Self::interrupt`], but leaves any turn alone that does not have the id `turn`.
    pub async fn interrupt_turn(&self, id: &SessionId, turn: &str) -> Result<bool> {
        self.summary(id).await?;
        self.storage().stop_turn(&self.0.key(id), Some(text::clip(turn, 100).into())).await
    }

    /// A file that one of the tenant's sessions has delivered.
    pub async fn file(&self, id: &str) -> Result<File> {
        let (folder, id) = (self.0.host.home().files_of_owner(&self.0.owner()), id.to_owned());
        let found = tokio::task::spawn_blocking(move || File::find(&folder, id)).await?;
        found.ok_or_else(|| {
            Error::new(
                ErrorCode::NotFound,
                "there is no such file; it goes when its session is deleted",
            )
        })
    }

    /// Deletes a session, with its state, the files that it delivered and the sessions that it spawned.
    pub async fn delete(&self, id: &SessionId) -> Result<()> {
        self.0.host.resources.space.prepare_to_delete().await?;
        let lease = self.storage().try_lease(&self.0.key(id)).await?.ok_or_else(|| {
            Error::new(
                ErrorCode::SessionBusy,
                format!("session `{id}` is in a turn; stop that, or wait for it"),
            )
        })?;
        self.delete_leased(id, lease).await
    }

    /// Like [`Self::delete`], but first stops its turn, and drops the messages that wait for it.
    pub(crate) fn stop_and_delete<'a>(&'a self, id: &'a SessionId) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.delete_once_stopped(id))
    }

    async fn delete_once_stopped(&self, id: &SessionId) -> Result<()> {
        let (storage, key) = (self.storage(), self.0.key(id));
        self.0.host.resources.space.prepare_to_delete().await?;
        let mut watch = storage.watch(&key);
        loop {
            if let Some(lease) = storage.try_lease(&key).await? {
                return self.delete_leased(id, lease).await;
            }
            dismiss_orphans(storage, &key).await?;
            if storage.stop_turn(&key, None).await? {
                watch.changed_within(Duration::from_millis(100)).await;
            }
        }
    }

    async fn delete_leased(&self, id: &SessionId, lease: Lease) -> Result<()> {
        let (host, key) = (&self.0.host, self.0.key(id));
        let mut session = ActiveSession::new(self.0.services().await?, lease, Arc::new(Unattended));
        session.end(EndCause::Deleted).await?;
        for child in self.storage().spawned_sessions(&key).await? {
            let child = SessionKey::from_stored(&key.tenant, &child)?.session;
            match self.stop_and_delete(&child).await {
                Err(error) if *error.code() == ErrorCode::SessionNotFound => {}
                deleted => deleted?,
            }
        }
        let stored = self.summary(id).await;
        session.lease().delete().await?;
        for folder in host.home().folders_of(&key) {
            remove_folder(folder).await?;
        }
        host.storage().accounts.invalidate_stored(&key.tenant);
        stored.map(drop)
    }

    /// One session, without its history.
    pub async fn summary(&self, id: &SessionId) -> Result<SessionSummary> {
        self.storage().summary(&self.0.key(id)).await?.ok_or_else(|| not_found(id))
    }

    pub(crate) fn storage(&self) -> &Storage {
        self.0.host.storage()
    }
}

pub(super) fn not_found(id: &SessionId) -> Error {
    Error::new(
        ErrorCode::SessionNotFound,
        format!("there is no session `{id}`; see `headstall sessions list`"),
    )
}

//! Finds OpenAI sessions that are pinned to pi only because they began there.

use headstall_config::DEFAULT_RUNTIME;
use headstall_store::SessionSummary;
use headstall_types::ids::Owner;
use headstall_types::{Error, ErrorCode, Result};

use super::{Area, Doctor, Severity};
use crate::selection::{SelectionRequest, Selector};

impl Doctor<'_> {
    pub(super) async fn check_pins(&mut self, sessions: Vec<SessionSummary>) {
        for session in sessions {
            let Some(runtime) = self.runtime_if_unpinned(&session).await else { continue };
            let id = &session.id;
            let stale =
                format!("session {id} is pinned to {DEFAULT_RUNTIME}, which no config asks for");
            let (severity, message) = match self.may_fix {
                false => (
                    Severity::Warning,
                    format!("{stale}; `headstall doctor --fix` moves it to {runtime}"),
                ),
                true => match self.unpin(id).await {
                    Ok(()) => (
                        Severity::Fixed,
                        format!(
                            "session {id} is unpinned, with its history; the config gives it {runtime}"
                        ),
                    ),
                    Err(error) => (Severity::Warning, format!("{stale}, and {error}")),
                },
            };
            self.report(severity, Area::Storage, message);
        }
    }

    /// The other runtime that the config would give the session, if its pin is a stale one.
    async fn runtime_if_unpinned(&self, session: &SessionSummary) -> Option<String> {
        let is_openai = |model: &str| model.starts_with("openai/");
        if session.runtime.as_deref()? != DEFAULT_RUNTIME || !is_openai(session.model.as_deref()?) {
            return None;
        }
        let unpinned = session.clone().unpinned();
        let selector = Selector { from_env: None, ..self.services.selector() };
        let fresh = selector
            .select(SelectionRequest { session: Some(&unpinned), ..SelectionRequest::default() })
            .await
            .ok()?;
        let runtime = fresh.harness.id();
        (runtime != DEFAULT_RUNTIME && is_openai(&fresh.models[0].id)).then(|| runtime.into())
    }

    async fn unpin(&self, id: &str) -> Result<()> {
        let key = Owner::from(self.tenant).key(id.parse()?);
        let storage = &self.services.storage;
        let lease = storage.try_lease(&key).await?.ok_or_else(|| {
            Error::new(ErrorCode::SessionBusy, "it is in a turn; run this again after that")
        })?;
        // Read the session again, since it may have changed before the lease was taken.
        match storage.summary(&key).await? {
            Some(session) if self.runtime_if_unpinned(&session).await.is_some() => {
                lease.configure(session.unpinned()).await
            }
            _ => Ok(()),
        }
    }
}

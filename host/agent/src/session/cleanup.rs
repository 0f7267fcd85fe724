//! Cleans up after a crashed turn or an ended session.

use std::sync::Arc;
use std::time::Duration;

use headstall_sandbox::contract::exports::lifecycle_hooks::EndCause;
use headstall_store::{Lease, Phase, SessionSummary};
use headstall_types::ids::SessionKey;
use headstall_types::{Error, ErrorCode, Result, Usage};
use serde_json::json;

use crate::hooks::{Ended, Hooks};
use crate::services::Services;
use crate::undo::UndoHistory;
use crate::{Channel, Outcome, TurnResult};

impl Services {
    /// Closes the session's last turn if its process died, and tells its hooks and its followers.
    pub async fn end_lost_turn(
        &self,
        key: &SessionKey,
        lease: &Lease,
        channel: &Arc<dyn Channel>,
    ) -> Result<Option<SessionSummary>> {
        let mut stored = self.storage.summary(key).await?;
        if let Some(session) = stored.as_mut().filter(|session| session.phase == Phase::InTurn) {
            session.phase = Phase::Idle;
            let error = Error::new(ErrorCode::Internal, "Headstall was stopped during the turn");
            let result = TurnResult {
                runtime: session.runtime.clone(),
                model: session.model.clone(),
                ..TurnResult::unstarted(key.session.clone(), Outcome::Failed { error })
            };
            lease
                .close_lost_turn(self.config.is_confined().then(|| json!(result).to_string()))
                .await?;
            let ended =
                Ended { outcome: &result.outcome, usage: Usage::default(), took: Duration::ZERO };
            self.hooks_of(key, session, channel).await?.agent_end(&ended).await;
        }
        Ok(stored)
    }

    /// Tells the hooks, and drops all that is kept for the session beside its history.
    pub async fn end_session(
        &self,
        key: &SessionKey,
        lease: &Lease,
        cause: EndCause,
        channel: &Arc<dyn Channel>,
    ) -> Result<()> {
        let stored = self.end_lost_turn(key, lease, channel).await?;
        if let Some(session) = stored.filter(|session| session.phase != Phase::New) {
            self.hooks_of(key, &session, channel).await?.session_end(cause).await;
        }
        self.tools.servers.forget(key);
        self.programs.forget(key);
        self.processes.forget(key).await;
        UndoHistory::remove(self, key).await?;
        lease.clear_state().await?;
        // Another process may have background commands of the session's.
        self.storage.request_programs(key);
        Ok(())
    }

    async fn hooks_of(
        &self,
        key: &SessionKey,
        session: &SessionSummary,
        channel: &Arc<dyn Channel>,
    ) -> Result<Hooks> {
        let runtime = session.runtime.as_deref().unwrap_or_default();
        self.hooks(key, &session.agent, runtime, channel.clone(), None).await
    }
}

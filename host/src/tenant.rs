//! What one tenant can do on a host.

use std::sync::Arc;

use crate::ids::SessionKey;
use crate::services::Services;
use crate::{
    Channel, Command, ErrorCode, Explanation, Finding, Outcome, Result, Runtime, SessionId,
    Sessions, Status, TenantId, TurnRequest, TurnResult, commands, doctor, turn,
};

/// What one tenant can do on a [`Host`](crate::Host).
#[derive(Clone)]
pub struct Tenant {
    pub(crate) id: TenantId,
    pub(crate) services: Arc<Services>,
}

impl Tenant {
    /// Runs one turn, after any that holds its session, or answers a [`Command`]. Dropping the
    /// future interrupts the turn, which then winds down by itself.
    pub async fn run(&self, mut request: TurnRequest, channel: Arc<dyn Channel>) -> TurnResult {
        let session = request.session.clone().unwrap_or_else(SessionId::random);
        request.interrupt = request.interrupt.child_token();
        let _interrupt_on_drop = request.interrupt.clone().drop_guard();
        let work =
            tokio::spawn(answer(self.services.clone(), self.key(&session), request, channel));
        work.await.unwrap_or_else(|crash| {
            TurnResult::unstarted(session, Outcome::Failed { error: crash.into() })
        })
    }

    /// The runtime that `request` would get, and why. Nothing is started or stored.
    pub async fn explain(&self, request: &TurnRequest) -> Result<Explanation> {
        let stored = match &request.session {
            Some(session) => self.services.storage.summary(&self.key(session)).await?,
            None => None,
        };
        let selector = self.services.selector();
        Ok(selector.explain(selector.select(request.wish(stored.as_ref())).await?).await)
    }

    /// Where the session of `request` stands, as `/status` would say on `channel`.
    pub async fn status(&self, request: &TurnRequest, channel: &dyn Channel) -> Result<Status> {
        let key = request.session.as_ref().map(|session| self.key(session));
        Status::of(&self.services, key.as_ref(), request, channel.name()).await
    }

    /// Every harness, with what it declares about itself.
    pub async fn runtimes(&self) -> Vec<Runtime> {
        let harnesses = self.services.plugins.harnesses();
        futures_util::future::join_all(harnesses.map(|harness| Runtime::of(harness))).await
    }

    /// Checks the config, keys, programs, jail, plugins and storage. No model is asked.
    pub async fn diagnose(&self) -> Vec<Finding> {
        doctor::examine(&self.services, &self.id, false).await
    }

    /// Like [`Self::diagnose`], but rewrites the old forms in the config's files, and frees
    /// sessions from stale pins. This host keeps the config that it was built with.
    pub async fn repair(&self) -> Vec<Finding> {
        doctor::examine(&self.services, &self.id, true).await
    }

    /// This tenant's sessions.
    pub fn sessions(&self) -> Sessions<'_> {
        Sessions { storage: &*self.services.storage, home: &self.services.home, tenant: &self.id }
    }

    fn key(&self, session: &SessionId) -> SessionKey {
        SessionKey { tenant: self.id.clone(), session: session.clone() }
    }
}

async fn answer(
    services: Arc<Services>,
    key: SessionKey,
    mut request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> TurnResult {
    let Some(command) = Command::parse(&request.text).transpose() else {
        commands::unescape(&mut request.text);
        return turn::run(services, key, request, channel).await;
    };
    let outcome = match async { command?.run(&services, &key, &request, &*channel).await }.await {
        Ok(text) => Outcome::Completed { text },
        Err(error) if *error.code() == ErrorCode::Cancelled => Outcome::Interrupted,
        Err(error) => Outcome::Failed { error },
    };
    TurnResult::unstarted(key.session, outcome)
}

//! What one tenant can do on a host.

use std::sync::Arc;

use crate::ids::SessionKey;
use crate::services::Services;
use crate::{
    Channel, Command, Explanation, Finding, Login, Outcome, Questions, Result, Runtime, SessionId,
    Sessions, Status, TenantId, TurnRequest, TurnResult, commands, doctor, turn,
};

/// What one tenant can do on a [`Host`](crate::Host).
#[derive(Clone)]
pub struct Tenant {
    pub(crate) id: TenantId,
    pub(crate) services: Arc<Services>,
}

impl Tenant {
    /// Runs one turn, or answers a [`Command`]. If the session is in a turn, its
    /// [`QueueMode`](crate::QueueMode) says what becomes of the message. Dropping the future
    /// interrupts the turn, which then winds down by itself.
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
        Status::of(&self.services, &self.id, key.as_ref(), request, channel.name()).await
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
        Sessions { services: &self.services, tenant: &self.id }
    }

    /// The approvals and questions that this tenant's turns are waiting on.
    pub fn questions(&self) -> Questions<'_> {
        let Services { storage, private_lines, .. } = &*self.services;
        Questions { storage: &**storage, lines: private_lines, tenant: &self.id }
    }

    /// An agent's login to `provider`, through the runtime that can sign in to it.
    pub fn login(&self, provider: &str, agent: Option<&str>) -> Result<Login<'_>> {
        Login::find(&self.services, &self.id, provider, agent)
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
    let (session, interrupt) = (key.session.clone(), request.interrupt.clone());
    let answer = match Command::parse(&request.text) {
        Ok(Some(command)) => command.run(services, key, &request, channel).await,
        Ok(None) => {
            commands::unescape(&mut request.text);
            match turn::run(services, key, request, channel).await {
                Ok(result) => return result,
                Err(error) => Err(error),
            }
        }
        Err(error) => Err(error),
    };
    TurnResult::unstarted(session, Outcome::of(answer, &interrupt))
}

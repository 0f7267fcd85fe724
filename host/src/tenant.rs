//! What one tenant can do on a host.

use std::sync::Arc;

use crate::base::Base;
use crate::ids::SessionKey;
use crate::services::Services;
use crate::{
    Channel, Command, Explanation, Finding, Login, Outcome, Plugins, Questions, Result, Runtime,
    SessionId, Sessions, Status, TenantId, TurnRequest, TurnResult, commands, doctor, turn,
};

/// What one tenant can do on a [`Host`](crate::Host).
#[derive(Clone)]
pub struct Tenant {
    pub(crate) id: TenantId,
    pub(crate) base: Arc<Base>,
}

impl Tenant {
    /// Runs one turn, or answers a [`Command`]. If the session is in a turn, its
    /// [`QueueMode`](crate::QueueMode) says what becomes of the message. Dropping the future
    /// interrupts the turn, which then winds down by itself.
    pub async fn run(&self, mut request: TurnRequest, channel: Arc<dyn Channel>) -> TurnResult {
        let session = request.session.clone().unwrap_or_else(SessionId::random);
        request.interrupt = request.interrupt.child_token();
        let _interrupt_on_drop = request.interrupt.clone().drop_guard();
        let work = tokio::spawn(answer(self.base.clone(), self.key(&session), request, channel));
        work.await.unwrap_or_else(|crash| {
            TurnResult::unstarted(session, Outcome::Failed { error: crash.into() })
        })
    }

    /// The runtime that `request` would get, and why. Nothing is started or stored.
    pub async fn explain(&self, request: &TurnRequest) -> Result<Explanation> {
        let services = self.services().await?;
        let stored = match &request.session {
            Some(session) => services.storage.summary(&self.key(session)).await?,
            None => None,
        };
        let selector = services.selector();
        Ok(selector.explain(selector.select(request.wish(stored.as_ref())).await?).await)
    }

    /// Where the session of `request` stands, as `/status` would say on `channel`.
    pub async fn status(&self, request: &TurnRequest, channel: &dyn Channel) -> Result<Status> {
        let key = request.session.as_ref().map(|session| self.key(session));
        Status::of(&*self.services().await?, &self.id, key.as_ref(), request, channel.name()).await
    }

    /// Every harness, with what it declares about itself.
    pub async fn runtimes(&self) -> Result<Vec<Runtime>> {
        let services = self.services().await?;
        let harnesses = services.plugins.harnesses().map(|harness| Runtime::of(harness));
        Ok(futures_util::future::join_all(Vec::from_iter(harnesses)).await)
    }

    /// What the config holds that has no effect. Show these to the user once.
    pub async fn warnings(&self) -> Result<Vec<String>> {
        Ok(self.services().await?.warnings())
    }

    /// Checks the config, keys, programs, jail, plugins and storage. No model is asked.
    pub async fn diagnose(&self) -> Vec<Finding> {
        self.examine(false).await
    }

    /// Like [`Self::diagnose`], but rewrites the old forms in the config's files, and frees
    /// sessions from stale pins. This host keeps the config that it was built with.
    pub async fn repair(&self) -> Vec<Finding> {
        self.examine(true).await
    }

    /// This tenant's sessions.
    pub fn sessions(&self) -> Sessions<'_> {
        Sessions { base: &self.base, tenant: &self.id }
    }

    /// The plugins that this tenant has. Those that `local` installs are every tenant's.
    pub fn plugins(&self) -> Plugins<'_> {
        Plugins { base: &self.base, tenant: &self.id }
    }

    /// The approvals and questions that this tenant's turns are waiting on.
    pub fn questions(&self) -> Questions<'_> {
        let Base { storage, private_lines, .. } = &*self.base;
        Questions { storage, lines: private_lines, tenant: &self.id }
    }

    /// An agent's login to `provider`, through the runtime that can sign in to it.
    pub async fn login(&self, provider: &str, agent: Option<&str>) -> Result<Login> {
        Login::find(&self.services().await?, &self.id, provider, agent)
    }

    pub(crate) async fn services(&self) -> Result<Arc<Services>> {
        self.base.services(&self.id).await
    }

    async fn examine(&self, may_fix: bool) -> Vec<Finding> {
        match self.services().await {
            Ok(services) => doctor::examine(&services, &self.id, may_fix).await,
            Err(error) => vec![error.into()],
        }
    }

    fn key(&self, session: &SessionId) -> SessionKey {
        SessionKey { tenant: self.id.clone(), session: session.clone() }
    }
}

async fn answer(
    base: Arc<Base>,
    key: SessionKey,
    mut request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> TurnResult {
    let (session, interrupt) = (key.session.clone(), request.interrupt.clone());
    let unstarted =
        |answer| TurnResult::unstarted(session.clone(), Outcome::of(answer, &interrupt));
    let attempt = async {
        let services = base.services(&key.tenant).await?;
        if let Some(command) = Command::parse(&request.text)? {
            return Ok(unstarted(command.run(services, key, &request, channel).await));
        }
        commands::unescape(&mut request.text);
        turn::run(services, key, request, channel).await
    };
    attempt.await.unwrap_or_else(|error| unstarted(Err(error)))
}

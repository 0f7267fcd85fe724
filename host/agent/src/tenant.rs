//! What one tenant can do on a host.

use std::sync::Arc;

use headstall_models::ModelList;
use headstall_store::{SecretKind, TenantState};
use headstall_types::ids::{Owner, SessionKey};
use headstall_types::quota::heavy_lane;
use headstall_types::{Error, Result, SessionId, TenantId, UserId};
use tracing::{Instrument, debug_span};

use crate::resources::Resources;
use crate::services::Services;
use crate::session::dispatch;
use crate::{
    Channel, Explanation, Finding, Host, Login, McpLogin, Outcome, Plugins, Questions, Records,
    Runtime, Sessions, Settings, Status, TurnRequest, TurnResult, doctor, tenancy,
};

/// What one tenant can do on a [`Host`].
///
/// One that [has been added](crate::Tenants::add) is confined: it has its own workspace, config
/// and quotas. Any other is only a name for some of the local user's sessions.
#[derive(Clone)]
pub struct Tenant {
    pub(crate) id: TenantId,
    pub(crate) user: Option<UserId>,
    pub(crate) host: Host,
    /// The handle is for a gateway tenant, so it must stop working once that tenant is erased.
    pub(crate) must_exist: bool,
}

impl Tenant {
    /// Its name.
    pub fn id(&self) -> &TenantId {
        &self.id
    }

    /// The handle of one of its end users, who has sessions, questions and plugin state of their
    /// own, and in a gateway's tenant a workspace too. Tools and plugins are told who it is.
    #[must_use]
    pub fn for_user(self, user: UserId) -> Self {
        Self { user: Some(user), ..self }
    }

    /// The end user whose handle this is.
    pub fn user(&self) -> Option<&UserId> {
        self.user.as_ref()
    }

    /// Runs one turn, or answers a [`Command`](crate::Command). If the session is in a turn, its
    /// [`QueueMode`](headstall_config::QueueMode) says what becomes of the message. Dropping the future
    /// interrupts the turn, which then winds down by itself.
    pub async fn run(&self, mut request: TurnRequest, channel: Arc<dyn Channel>) -> TurnResult {
        let session = request.session.clone().unwrap_or_else(SessionId::random);
        request.interrupt = request.interrupt.child_token();
        let _interrupt_on_drop = request.interrupt.clone().drop_guard();
        let span = debug_span!("turn", tenant = %self.id, %session);
        let work = dispatch::answer(self.clone(), self.key(&session), request, channel);
        let account = self.host.storage().accounts.find(&self.id);
        let work = heavy_lane::run_if_busy(account, Box::pin(work.instrument(span)));
        tokio::spawn(work).await.unwrap_or_else(|crash| {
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
        Ok(selector.explain(selector.select(request.selection(stored.as_ref())).await?).await)
    }

    /// Where the session of `request` stands, as `/status` would say on `channel`.
    pub async fn status(&self, request: &TurnRequest, channel: &dyn Channel) -> Result<Status> {
        let key = request.session.as_ref().map(|session| self.key(session));
        Status::of(&*self.services().await?, &self.owner(), key.as_ref(), request, channel.name())
            .await
    }

    /// Every harness, with what it declares about itself.
    pub async fn runtimes(&self) -> Result<Vec<Runtime>> {
        let services = self.services().await?;
        let harnesses = services.plugins.harnesses().map(|harness| Runtime::of(harness));
        Ok(futures_util::future::join_all(Vec::from_iter(harnesses)).await)
    }

    /// The ids of its agents, the default one first.
    pub async fn agents(&self) -> Result<Vec<String>> {
        Ok(self.services().await?.config.agents().map(|agent| agent.id.clone()).collect())
    }

    /// Warnings about settings in the config that have no effect. Show these to the user once.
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
        Sessions(self)
    }

    /// The plugins that this tenant has. Those that `local` installs are every tenant's.
    pub fn plugins(&self) -> Plugins<'_> {
        Plugins { host: &self.host, tenant: &self.id }
    }

    /// This tenant's own config and secrets.
    pub fn settings(&self) -> Settings<'_> {
        Settings { tenant: self, kind: SecretKind::Own }
    }

    /// This tenant's part of the usage ledger and of the audit log. For a user's handle, the ledger
    /// has only that user's part.
    pub async fn records(&self) -> Result<Records> {
        let since = self.tenant_state().await?.row.map(|row| row.created).unwrap_or_default();
        let (storage, tenant) = (self.host.storage().clone(), Some(self.id.clone()));
        Ok(Records { storage, tenant, user: self.user.clone().map(Some), since })
    }

    /// The approvals and questions that this tenant's turns are waiting on.
    pub fn questions(&self) -> Questions<'_> {
        let Resources { storage, secret_answers, .. } = &*self.host.resources;
        Questions { storage, secret_answers, owner: self.owner(), with_users: true }
    }

    /// The models that this tenant can name. Servers on this machine are asked for theirs.
    pub async fn models(&self) -> Result<ModelList> {
        let services = self.services().await?;
        Ok(services.models.list(&services.client).await)
    }

    /// `provider/name` for a good first model of each hosted provider that has its key.
    pub async fn usual_models(&self) -> Result<Vec<String>> {
        Ok(self.services().await?.models.usual_models().collect())
    }

    /// An agent's login to `provider`, through the runtime that can sign in to it.
    pub async fn login(&self, provider: &str, agent: Option<&str>) -> Result<Login> {
        Login::find(&self.services().await?, &self.id, provider, agent)
    }

    /// The OAuth login of the remote MCP server with this name. It is the operator's alone to manage.
    pub async fn mcp_login(&self, name: &str) -> Result<McpLogin> {
        if !self.id.is_local() {
            return Err(Error::invalid_input("MCP logins are the operator's; name no tenant"));
        }
        let services = self.services().await?;
        services.tools.servers.login(&services.config, name)
    }

    pub(crate) async fn tenant_state(&self) -> Result<TenantState> {
        let tenant_state = self.host.storage().tenant_state(&self.id).await?;
        if self.must_exist && tenant_state.row.is_none() {
            return Err(tenancy::not_found(&self.id));
        }
        Ok(tenant_state)
    }

    pub(crate) async fn services(&self) -> Result<Arc<Services>> {
        self.host.loader.services(&self.id, &self.tenant_state().await?).await
    }

    pub(crate) fn owner(&self) -> Owner {
        Owner { tenant: self.id.clone(), user: self.user.clone() }
    }

    pub(crate) fn key(&self, session: &SessionId) -> SessionKey {
        self.owner().key(session.clone())
    }

    async fn examine(&self, may_fix: bool) -> Vec<Finding> {
        match self.services().await {
            Ok(services) => [
                doctor::examine(&services, &self.id, may_fix).await,
                self.channels().findings().await,
            ]
            .concat(),
            Err(error) => vec![error.into()],
        }
    }
}

//! What a tenant's turns share, until its set-up or the operator's changes.

use std::path::PathBuf;
use std::sync::Arc;

use headstall_config::home::create_private_dir;
use headstall_config::{Agent, Config, Home, VisibleReplies};
use headstall_jail::Jail;
use headstall_jail::workspace::Workspace;
use headstall_sandbox::contract::imports::types::Scope;
use headstall_sandbox::plugins::{Hook, Registry};
use headstall_sandbox::{Sandbox, SessionAccess};
use headstall_store::{Lease, Storage};
use headstall_types::Origin;
use headstall_types::ids::SessionKey;
use headstall_types::message::History;
use headstall_types::quota::{Account, Accounts};
use headstall_types::secret::Redactor;
use headstall_types::{Error, Result, TenantId};
use serde_json::json;

use crate::base::{Base, Setup};
use crate::event_sink::EventSink;
use crate::hooks::Hooks;
use crate::programs::Programs;
use crate::questions::SecretAnswers;
use crate::selection::{Rule, Selector};
use crate::session::history::{EventLog, Trajectory};
use crate::{Channel, Event, tools};

pub struct Services {
    pub home: Home,
    pub config: Arc<Config>,
    pub setup: Setup,
    accounts: Arc<Accounts>,
    pub storage: Storage,
    pub sandbox: Arc<Sandbox>,
    pub plugins: Arc<Registry>,
    pub models: headstall_models::Catalog,
    pub client: headstall_models::Client,
    pub tools: tools::Catalog,
    pub programs: Arc<Programs>,
    pub processes: Arc<tools::Processes>,
    pub jail: Arc<Jail>,
    /// Knows every key and secret in the config.
    pub redactor: Redactor,
    pub secret_answers: Arc<SecretAnswers>,
    pub runtime_from_env: Option<Rule>,
}

impl Services {
    /// `shared` has all that does not depend on the tenant.
    pub fn new(base: &Base, setup: Setup, shared: Option<&Self>) -> Result<Self> {
        let (Base { home, storage, sandbox, http, .. }, config) = (base, &setup.config);
        let jail = shared.map_or_else(|| Arc::new(Jail::new(config)), |shared| shared.jail.clone());
        let plugins = Registry::load(config, setup.offers.clone(), sandbox, http)?;
        let tools = match shared {
            Some(shared) => shared.tools.with_plugins(config.own(), &plugins)?,
            None => {
                let servers =
                    tools::mcp::Servers::new(config, jail.clone(), http.clone(), home.clone());
                tools::Catalog::new(config, &plugins, servers, &base.tools)?
            }
        };
        let mut redactor =
            if config.is_confined() { Redactor::of_whole_keys() } else { Redactor::default() };
        config
            .other_secrets()
            .chain(config.own().other_secrets())
            .for_each(|secret| redactor.add(&secret));
        let mut models = headstall_models::Catalog::new(config, &mut redactor);
        for harness in plugins.harnesses() {
            let own = harness.manifest().harness.iter().flat_map(|settings| &settings.providers);
            own.for_each(|provider| models.add_own(provider, harness.id()));
        }
        let limits = config.sections.limits.clone();
        Ok(Self {
            plugins: plugins.into(),
            client: headstall_models::Client {
                http: http.clone(),
                redactor: redactor.clone(),
                limits,
            },
            programs: base.programs.clone(),
            processes: base.processes.clone(),
            accounts: base.accounts.clone(),
            secret_answers: base.secret_answers.clone(),
            runtime_from_env: Rule::from_env(),
            sandbox: sandbox.clone(),
            storage: storage.clone(),
            home: home.clone(),
            config: config.clone(),
            setup,
            tools,
            redactor,
            models,
            jail,
        })
    }

    /// What the config holds that has no effect.
    pub fn warnings(&self) -> Vec<String> {
        let own = self.config.warning().into_iter().chain(self.config.default_agent_warning());
        own.chain(self.plugins.warnings.iter().chain(&self.plugins.own_warnings).cloned()).collect()
    }

    pub fn rules(&self, key: &SessionKey) -> tools::SessionRules {
        tools::SessionRules {
            config: self.config.clone(),
            clients: self.client.http.clone(),
            storage: self.storage.clone(),
            key: key.clone(),
        }
    }

    pub fn selector(&self) -> Selector<'_> {
        let Self { config, plugins, models, runtime_from_env, .. } = self;
        Selector { config, plugins, models, from_env: runtime_from_env.as_ref() }
    }

    pub async fn wait_for_session(&self, key: &SessionKey, channel: &dyn Channel) -> Result<Lease> {
        let mut notice = Some(Event::Waiting { session: key.session.clone() });
        let mut watch = self.storage.watch(key);
        loop {
            if let Some(lease) = self.storage.try_lease(key).await? {
                return Ok(lease);
            }
            if let Some(notice) = notice.take() {
                channel.send(notice);
            }
            watch.changed().await;
        }
    }

    /// The hooks of a session whose lease the caller holds.
    pub async fn hooks(
        &self,
        key: &SessionKey,
        agent: &str,
        runtime: &str,
        channel: Arc<dyn Channel>,
        turn: Option<(&Lease, &Origin)>,
    ) -> Result<Hooks> {
        let sections = &self.config.sections;
        let scope = Scope {
            agent: agent.into(),
            session: key.session.to_string(),
            runtime: runtime.into(),
            extra: turn.map(|(_, origin)| json!({ "origin": origin }).to_string()),
        };
        let history = History::new(self.storage.entries(key).await?);
        let (storage, account) = (self.storage.clone(), self.account(&key.tenant));
        let event_log =
            turn.filter(|_| account.is_some()).map(|(lease, _)| EventLog::new(lease.token));
        let store = storage.for_plugins();
        let access =
            SessionAccess { key: key.clone(), scope, history, store, account, denials: 0.into() };
        let trajectory =
            Trajectory::new(self.redactor.clone(), sections.limits.turn_trajectory_kib);
        let withholds_text = sections.messages.visible_replies == VisibleReplies::MessageTool
            || self.plugins.enabled().any(|plugin| plugin.hook(Hook::MessageSending).is_some());
        let events =
            EventSink { channel, trajectory: trajectory.into(), withholds_text, event_log };
        Ok(Hooks {
            plugins: self.plugins.clone(),
            storage,
            access: access.into(),
            events: events.into(),
        })
    }

    pub async fn workspace(
        &self,
        tenant: &TenantId,
        agent: &Agent,
        chosen: Option<PathBuf>,
    ) -> Result<Workspace> {
        tokio::task::spawn_blocking(self.workspace_opener(tenant, agent, chosen)?).await?
    }

    /// A gateway tenant's own folder. For another, the `chosen` one, else the agent's, else the
    /// current one. The function blocks.
    pub fn workspace_opener(
        &self,
        tenant: &TenantId,
        agent: &Agent,
        chosen: Option<PathBuf>,
    ) -> Result<impl FnOnce() -> Result<Workspace> + use<>> {
        let account = self.account(tenant);
        let folder = match (&account, chosen) {
            (Some(_), None) => self.home.workspace(tenant),
            (Some(_), Some(_)) => {
                return Err(Error::invalid_input(format!(
                    "tenant `{tenant}` has a workspace of its own; choose none"
                )));
            }
            (None, Some(folder)) => folder,
            (None, None) => self.config.workspace_of(agent)?.unwrap_or(".".into()),
        };
        let mut own_files = self.plugins.files.clone();
        own_files.extend(self.config.files().map(PathBuf::from));
        own_files.extend(std::env::current_exe());
        let (home, tenant) = (self.home.clone(), tenant.clone());
        Ok(move || {
            if account.is_some() {
                create_private_dir(&folder).map_err(Error::internal)?;
            }
            let mut workspace = Workspace::open(&folder, &home, &own_files)?;
            workspace.account = account;
            workspace.package_cache = Some(home.package_cache(&tenant, workspace.path()));
            Ok(workspace)
        })
    }

    fn account(&self, tenant: &TenantId) -> Option<Arc<Account>> {
        self.config.is_confined().then(|| self.accounts.of(tenant))
    }
}

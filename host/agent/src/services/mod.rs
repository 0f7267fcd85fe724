//! The parts that a tenant's turns are built from. Turns share them until the set-up changes.

mod loader;

use std::sync::Arc;

use headstall_config::{Config, Home};
use headstall_jail::Jail;
use headstall_models::{Catalog, Client};
use headstall_sandbox::Sandbox;
use headstall_sandbox::plugins::{ConnectorSettings, Offer, OnDemand, Registry};
use headstall_store::Storage;
use headstall_types::ids::SessionKey;
use headstall_types::quota::Account;
use headstall_types::secret::Redactor;
use headstall_types::{Result, TenantId};

pub use self::loader::{Extensions, Loader, Setup};
use crate::programs::{Payers, Programs};
use crate::questions::SecretAnswers;
use crate::resources::Resources;
use crate::selection::{Rule, Selector};
use crate::session::QueueModes;
use crate::session::history::HistoryCache;
use crate::tenancy::Space;
use crate::tools::{self, Processes, Registered};
use crate::workspaces::Workspaces;

/// A plain collection of parts. Whatever is built from it keeps only the parts that it needs.
pub struct Services {
    pub config: Arc<Config>,
    pub plugins: Arc<Registry>,
    pub tools: tools::Catalog,
    pub models: Catalog,
    pub client: Arc<Client>,
    pub payers: Arc<Payers>,
    pub workspaces: Arc<Workspaces>,
    pub queue_modes: QueueModes,
    pub jail: Arc<Jail>,
    /// Knows every key and secret in the config.
    pub redactor: Arc<Redactor>,
    /// Without any, a turn's writes leave the outbox alone.
    pub has_webhooks: bool,

    pub home: Home,
    pub storage: Storage,
    pub sandbox: Arc<Sandbox>,
    pub programs: Arc<Programs>,
    pub processes: Arc<Processes>,
    pub secret_answers: Arc<SecretAnswers>,
    pub histories: Arc<HistoryCache>,
    pub space: Arc<Space>,
    pub on_demand: Arc<OnDemand>,
    pub offers: Vec<Offer>,

    runtime_from_env: Option<Rule>,
}

impl Services {
    /// The parts that do not depend on the tenant are reused from `shared`.
    fn new(
        resources: &Resources,
        extra_tools: &[Arc<Registered>],
        Setup { config, offers, has_webhooks }: Setup,
        shared: Option<&Self>,
    ) -> Result<Self> {
        let Resources { home, storage, sandbox, http, .. } = resources;
        let plugins = Arc::new(Registry::load(&config, offers.clone(), sandbox, http)?);
        let (jail, workspaces, tools) = match shared {
            Some(Self { jail, workspaces, tools, .. }) => {
                (jail.clone(), workspaces.clone(), tools.with_plugins(config.own(), &plugins)?)
            }
            None => {
                let jail = Arc::new(Jail::new(&config));
                let servers =
                    tools::mcp::Servers::new(&config, jail.clone(), http.clone(), home.clone());
                let workspaces = Workspaces::new(&config, &plugins, home.clone(), storage.clone());
                (
                    jail,
                    workspaces.into(),
                    tools::Catalog::new(&config, &plugins, servers, extra_tools)?,
                )
            }
        };
        let mut redactor =
            if config.is_confined() { Redactor::of_whole_keys() } else { Redactor::default() };
        let secrets = config.other_secrets().chain(config.own().other_secrets());
        secrets.for_each(|secret| redactor.add(&secret));
        let mut models = Catalog::new(&config, &mut redactor);
        for harness in plugins.harnesses() {
            let own = harness.manifest().harness.iter().flat_map(|settings| &settings.providers);
            own.for_each(|provider| models.add_own(provider, harness.id()));
            harness.remote_secrets(&config).iter().for_each(|secret| redactor.add(secret));
        }
        let limits = config.sections.limits.clone();
        Ok(Self {
            client: Client { http: http.clone(), redactor: redactor.clone(), limits }.into(),
            payers: Payers::new(config.clone(), plugins.clone(), home.clone()).into(),
            queue_modes: QueueModes::new(config.clone(), storage.clone()),
            redactor: redactor.into(),
            home: home.clone(),
            storage: storage.clone(),
            sandbox: sandbox.clone(),
            programs: resources.programs.clone(),
            processes: resources.processes.clone(),
            secret_answers: resources.secret_answers.clone(),
            histories: resources.histories.clone(),
            space: resources.space.clone(),
            on_demand: resources.on_demand.clone(),
            runtime_from_env: Rule::from_env(),
            config,
            plugins,
            tools,
            models,
            workspaces,
            jail,
            offers,
            has_webhooks,
        })
    }

    /// Warnings about settings in the config that have no effect.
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

    pub fn connector(&self, channel: &str) -> Option<&ConnectorSettings> {
        let offer = self
            .on_demand
            .connectors_after(&self.offers)
            .ok()?
            .find(|offer| offer.id() == channel)?;
        offer.package.manifest.connector.as_ref()
    }

    pub fn selector(&self) -> Selector<'_> {
        let Self { config, plugins, models, runtime_from_env, .. } = self;
        Selector { config, plugins, models, from_env: runtime_from_env.as_ref() }
    }

    /// The backend that a child's parent has chosen for it, in place of its agent's `agentId`.
    pub async fn backend(&self, key: &SessionKey) -> Result<Option<String>> {
        self.storage.get_note(key, "backend").await
    }

    pub async fn set_backend(&self, key: &SessionKey, backend: String) -> Result<()> {
        self.storage.set_note(key, "backend", &backend).await
    }

    /// Ends all that this process keeps running for a session between its turns.
    pub async fn release(&self, key: &SessionKey) {
        self.histories.forget(key);
        self.tools.servers.forget(key).await;
        self.programs.forget(key).await;
        self.processes.forget(key).await;
    }

    /// The tenant's quota account. Only a confined (gateway) tenant has one.
    pub fn account(&self, tenant: &TenantId) -> Option<Arc<Account>> {
        self.config.is_confined().then(|| self.storage.accounts.of(tenant))
    }
}

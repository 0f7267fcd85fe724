//! What a tenant's turns share, until its plugins change.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::Base;
use crate::config::{Agent, VisibleReplies};
use crate::contract::imports::types::Scope;
use crate::history::Trajectory;
use crate::hooks::Hooks;
use crate::ids::SessionKey;
use crate::jail::Jail;
use crate::message::History;
use crate::outlet::Outlet;
use crate::plugins::{Hook, Offer, Registry};
use crate::programs::Programs;
use crate::questions::PrivateLines;
use crate::sandbox::Site;
use crate::secret::Redactor;
use crate::selection::{Rule, Selector};
use crate::storage::{Lease, Storage};
use crate::workspace::Workspace;
use crate::{Channel, Config, Event, Home, Result, models, tools};

pub struct Services {
    pub home: Home,
    pub config: Config,
    pub storage: Storage,
    pub plugins: Arc<Registry>,
    pub models: models::Catalog,
    pub client: models::Client,
    pub tools: tools::Catalog,
    pub programs: Programs,
    pub jail: Arc<Jail>,
    /// Knows every key and secret in the config.
    pub redactor: Redactor,
    pub private_lines: Arc<PrivateLines>,
    pub runtime_from_env: Option<Rule>,
}

impl Services {
    pub fn new(base: &Base, offers: Vec<Offer>) -> Result<Self> {
        let Base { home, config, storage, sandbox, http, helper, .. } = base;
        let jail = Arc::new(Jail::new(config));
        let plugins = Registry::load(config, offers, sandbox, http)?;
        let servers = tools::mcp::Servers::new(config, jail.clone(), http.clone(), home.clone());
        let mut redactor = Redactor::default();
        config.other_secrets().for_each(|secret| redactor.add(&secret));
        let mut models = models::Catalog::new(config, &mut redactor);
        for harness in plugins.harnesses() {
            let own = harness.manifest().harness.iter().flat_map(|settings| &settings.providers);
            own.for_each(|provider| models.add_own(provider, harness.id()));
        }
        let limits = config.sections.limits.clone();
        Ok(Self {
            tools: tools::Catalog::new(config, &plugins, servers, &base.tools)?,
            plugins: plugins.into(),
            client: models::Client { http: http.clone(), redactor: redactor.clone(), limits },
            programs: Programs::new(config, jail.clone(), home.clone(), helper.clone()),
            private_lines: base.private_lines.clone(),
            runtime_from_env: Rule::from_env(),
            storage: storage.clone(),
            home: home.clone(),
            config: config.clone(),
            redactor,
            models,
            jail,
        })
    }

    /// What the config holds that has no effect.
    pub fn warnings(&self) -> Vec<String> {
        let own = self.config.warning().into_iter().chain(self.config.default_agent_warning());
        own.chain(self.plugins.warnings.iter().cloned()).collect()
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
            watch.changed_or_soon().await;
        }
    }

    /// The hooks of a session whose lease the caller holds.
    pub async fn hooks(
        &self,
        key: &SessionKey,
        agent: &str,
        runtime: &str,
        channel: Arc<dyn Channel>,
    ) -> Result<Hooks> {
        let sections = &self.config.sections;
        let scope = Scope {
            agent: agent.into(),
            session: key.session.to_string(),
            runtime: runtime.into(),
            extra: None,
        };
        let history = History::new(self.storage.entries(key).await?);
        let site = Site { key: key.clone(), scope, history, storage: self.storage.clone() };
        let trajectory =
            Trajectory::new(self.redactor.clone(), sections.limits.turn_trajectory_kib);
        let withholds_text = sections.messages.visible_replies == VisibleReplies::MessageTool
            || self.plugins.enabled().any(|plugin| plugin.hook(Hook::MessageSending).is_some());
        let outlet = Outlet { channel, trajectory: trajectory.into(), withholds_text };
        Ok(Hooks { plugins: self.plugins.clone(), site: site.into(), outlet: outlet.into() })
    }

    /// The `chosen` folder, else the agent's, else the current one.
    pub async fn workspace(&self, agent: &Agent, chosen: Option<PathBuf>) -> Result<Workspace> {
        let folder = match chosen {
            Some(folder) => folder,
            None => self.config.workspace_of(agent)?.unwrap_or(".".into()),
        };
        let mut own_files = self.plugins.files.clone();
        own_files.extend(self.config.files().map(PathBuf::from));
        own_files.extend(std::env::current_exe());
        let home = self.home.clone();
        tokio::task::spawn_blocking(move || Workspace::open(&folder, &home, &own_files)).await?
    }
}

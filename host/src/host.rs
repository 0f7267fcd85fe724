//! The library's front door.

use std::path::PathBuf;
use std::sync::Arc;

use crate::jail::Jail;
use crate::net::Clients;
use crate::plugins::Registry;
use crate::programs::Programs;
use crate::sandbox::Sandbox;
use crate::secret::Redactor;
use crate::selection::Rule;
use crate::services::Services;
use crate::storage::Sqlite;
use crate::tools::Registered;
use crate::{Config, Error, Home, Result, Tenant, TenantId, Tool, models, tools};

/// Runs turns for any number of tenants. Clones share everything.
#[derive(Clone)]
pub struct Host {
    services: Arc<Services>,
}

/// Sets up a [`Host`].
#[must_use]
pub struct HostBuilder {
    home: Home,
    config: Config,
    tools: Vec<Registered>,
    plugins: Vec<Vec<u8>>,
    helper: Option<PathBuf>,
}

impl Host {
    /// Starts from the default config, the built-in tools and the bundled plugins.
    pub fn builder(home: Home) -> HostBuilder {
        HostBuilder {
            home,
            config: Config::default(),
            tools: Vec::new(),
            plugins: Vec::new(),
            helper: None,
        }
    }

    /// A handle for this tenant.
    pub fn tenant(&self, id: TenantId) -> Tenant {
        Tenant { id, services: self.services.clone() }
    }

    /// What the config holds that has no effect. Show these to the user once.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let Services { config, plugins, .. } = &*self.services;
        let own = config.warning().into_iter().chain(config.default_agent_warning());
        own.chain(plugins.warnings.iter().cloned())
    }
}

impl HostBuilder {
    /// Uses this config.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Offers one more tool, behind the same hooks as the others.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Registered::new(tool));
        self
    }

    /// Adds a built plugin, with the grants that its manifest asks for.
    pub fn plugin(mut self, component: impl Into<Vec<u8>>) -> Self {
        self.plugins.push(component.into());
        self
    }

    /// Where the `headstall` program is, which starts a harness's programs in their jails. By
    /// default it is looked for on `PATH`.
    pub fn helper(self, path: impl Into<PathBuf>) -> Self {
        Self { helper: Some(path.into()), ..self }
    }

    /// Reads the plugins' manifests and opens the storage. Plugins are compiled when first used.
    pub async fn build(self) -> Result<Host> {
        let services = tokio::task::spawn_blocking(|| self.into_services()).await??;
        Ok(Host { services: Arc::new(services) })
    }

    fn into_services(self) -> Result<Services> {
        let Self { home, config, tools, plugins, helper } = self;
        let limits = &config.sections.limits;
        let sandbox = Arc::new(Sandbox::new(home.code_cache(), limits).map_err(Error::internal)?);
        let http = Arc::new(Clients::new(limits.model_connect_ms.duration()));
        let jail = Arc::new(Jail::new(&config));
        let plugins = Registry::load(&config, plugins, &sandbox, &http)?;
        let servers = tools::mcp::Servers::new(&config, jail.clone(), http.clone(), home.clone());
        let mut redactor = Redactor::default();
        config.other_secrets().for_each(|secret| redactor.add(&secret));
        let models = models::Catalog::new(&config, &mut redactor);
        Ok(Services {
            tools: tools::Catalog::new(&config, &plugins, servers, tools)?,
            plugins: plugins.into(),
            storage: Arc::new(Sqlite::open(&home)?),
            client: models::Client { http, redactor: redactor.clone(), limits: limits.clone() },
            programs: Programs::new(&config, jail.clone(), home.clone(), helper),
            private_lines: Arc::default(),
            redactor,
            runtime_from_env: Rule::from_env(),
            models,
            jail,
            home,
            config,
        })
    }
}

//! The library's front door.

use std::sync::Arc;

use crate::ids::SessionKey;
use crate::plugins::Registry;
use crate::sandbox::Sandbox;
use crate::storage::Sqlite;
use crate::tools::Registered;
use crate::turn::{self, Services};
use crate::{
    Channel, Config, Error, Home, Outcome, Result, SessionId, Sessions, TenantId, Tool,
    TurnRequest, TurnResult, models, tools,
};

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
}

/// What one tenant can do on a [`Host`].
#[derive(Clone)]
pub struct Tenant {
    id: TenantId,
    services: Arc<Services>,
}

impl Host {
    /// Starts from the default config, the built-in tools and the bundled plugins.
    pub fn builder(home: Home) -> HostBuilder {
        HostBuilder { home, config: Config::default(), tools: Vec::new(), plugins: Vec::new() }
    }

    /// A handle for this tenant.
    pub fn tenant(&self, id: TenantId) -> Tenant {
        Tenant { id, services: self.services.clone() }
    }

    /// What the config holds that has no effect. Show these to the user once.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.services
            .config
            .warnings()
            .iter()
            .chain(&self.services.plugins.warnings)
            .map(String::as_str)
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

    /// Reads the plugins' manifests and opens the storage. Plugins are compiled when first used.
    pub async fn build(self) -> Result<Host> {
        let services = tokio::task::spawn_blocking(|| self.into_services()).await??;
        Ok(Host { services: Arc::new(services) })
    }

    fn into_services(self) -> Result<Services> {
        let Self { home, config, tools, plugins } = self;
        let limits = &config.sections.limits;
        let sandbox = Arc::new(Sandbox::new(home.code_cache(), limits).map_err(Error::internal)?);
        let models = models::Catalog::new(&config);
        Ok(Services {
            plugins: Registry::load(&config, plugins, &sandbox)?,
            tools: tools::Catalog::new(&config, tools)?,
            storage: Box::new(Sqlite::open(&home)?),
            client: models::Client::new(models.redactor.clone(), limits.clone()),
            models,
            home,
            config,
        })
    }
}

impl Tenant {
    /// Runs one turn, after any that holds its session. Dropping the future interrupts the turn,
    /// which then winds down by itself.
    pub async fn run(&self, request: TurnRequest, channel: Arc<dyn Channel>) -> TurnResult {
        let session = request.session.clone().unwrap_or_else(SessionId::random);
        let key = SessionKey { tenant: self.id.clone(), session: session.clone() };
        let interrupt = request.interrupt.child_token();
        let _interrupt_on_drop = interrupt.clone().drop_guard();
        let turn = tokio::spawn(turn::run(self.services.clone(), key, request, channel, interrupt));
        turn.await.unwrap_or_else(|crash| {
            TurnResult::unstarted(session, Outcome::Failed { error: crash.into() })
        })
    }

    /// This tenant's sessions.
    pub fn sessions(&self) -> Sessions<'_> {
        Sessions { storage: &*self.services.storage, home: &self.services.home, tenant: &self.id }
    }
}

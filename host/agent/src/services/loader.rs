//! Builds each tenant's services, and caches them until its set-up or the operator's changes.

use std::sync::Arc;

use headstall_config::Config;
use headstall_sandbox::plugins::Offer;
use headstall_store::{SecretKind, Storage, TenantState};
use headstall_types::pool::Pool;
use headstall_types::{Result, TenantId};
use parking_lot::RwLock;
use tokio::sync::{OnceCell, watch};
use tokio::task::spawn_blocking;

use super::Services;
use crate::resources::Resources;
use crate::tools::Registered;

pub struct Loader {
    resources: Arc<Resources>,
    storage: Storage,
    extensions: Extensions,
    config: RwLock<Arc<Config>>,
    /// How many times the operator's config has been replaced.
    generation: watch::Sender<u64>,
    cache: Pool<CacheKey, Cached>,
}

/// The tools and plugins that a host has without installing them.
pub struct Extensions {
    /// The tools that an embedding application has registered.
    pub tools: Vec<Arc<Registered>>,
    pub bundled: Vec<Offer>,
    /// The plugins given to the builder. Each replaces an installed plugin with the same id.
    pub given: Vec<Offer>,
}

/// Everything that `Services` is built from.
#[derive(Clone)]
pub struct Setup {
    pub config: Arc<Config>,
    pub offers: Vec<Offer>,
    pub has_webhooks: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct CacheKey {
    is_confined: bool,
    /// Absent for the services that all tenants with no set-up of their own share.
    tenant: Option<TenantId>,
}

struct Cached {
    /// The revisions of the tenant's set-up, of the operator's set-up, and of the config.
    revisions: ([Option<i64>; 2], u64),
    services: OnceCell<Arc<Services>>,
}

impl Loader {
    pub fn new(resources: Arc<Resources>, extensions: Extensions, config: Config) -> Self {
        Self {
            storage: resources.storage.clone(),
            cache: Pool::new(config.sections.limits.program_idle_ms.duration()),
            config: RwLock::new(config.into()),
            generation: watch::Sender::new(0),
            resources,
            extensions,
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().clone()
    }

    pub fn replace_config(&self, config: Arc<Config>) {
        *self.config.write() = config;
        self.generation.send_modify(|count| *count += 1);
    }

    pub fn generation(&self) -> u64 {
        *self.generation.borrow()
    }

    pub fn watch_config(&self) -> watch::Receiver<u64> {
        self.generation.subscribe()
    }

    /// The tenant's current services. A turn keeps the services that it began with.
    pub async fn services(&self, tenant: &TenantId, state: &TenantState) -> Result<Arc<Services>> {
        if state.revisions[0].is_none() || tenant.is_local() {
            return self.shared(state).await;
        }
        let make = || async {
            self.make(self.current_setup(tenant, state).await?, Some(self.shared(state).await?))
                .await
        };
        let key = CacheKey { is_confined: state.row.is_some(), tenant: Some(tenant.clone()) };
        self.cached(key, state.revisions, make).await
    }

    /// What the tenant's current services are built from, without building them.
    pub async fn current_setup(&self, tenant: &TenantId, state: &TenantState) -> Result<Setup> {
        let shared = self.shared(state).await?;
        let setup = Setup {
            config: shared.config.clone(),
            offers: shared.offers.clone(),
            has_webhooks: false,
        };
        match state.revisions[0].is_none() || tenant.is_local() {
            true => Ok(setup),
            false => self.own_setup(setup, tenant, None).await,
        }
    }

    /// The services of all tenants of this kind that have no set-up of their own.
    async fn shared(&self, state: &TenantState) -> Result<Arc<Services>> {
        let is_confined = state.row.is_some();
        let make = || async {
            self.make(self.shared_setup(self.config(), is_confined).await?, None).await
        };
        self.cached(CacheKey { is_confined, tenant: None }, [None, state.revisions[1]], make).await
    }

    /// The set-up that `tenant` has now, or would have with `config_text` as its own config.
    pub async fn setup(&self, tenant: &TenantId, config_text: Option<&str>) -> Result<Setup> {
        let is_confined = self.storage.tenant_state(tenant).await?.row.is_some();
        let shared = self.shared_setup(self.config(), is_confined).await?;
        if tenant.is_local() {
            Ok(shared)
        } else {
            self.own_setup(shared, tenant, config_text).await
        }
    }

    /// The parts that do not depend on the tenant are reused from `shared`.
    pub async fn make(&self, setup: Setup, shared: Option<Arc<Services>>) -> Result<Arc<Services>> {
        let (resources, tools) = (self.resources.clone(), self.extensions.tools.clone());
        let make = move || Services::new(&resources, &tools, setup, shared.as_deref());
        Ok(spawn_blocking(make).await??.into())
    }

    pub async fn shared_setup(&self, config: Arc<Config>, is_confined: bool) -> Result<Setup> {
        let (local, listing) = (TenantId::local(), config.clone());
        let mut offers = [
            self.extensions.bundled.clone(),
            spawn_blocking(move || Offer::listed(&listing)).await??,
        ]
        .concat();
        for plugin in self.storage.installations(&local).await? {
            if !self.extensions.given.iter().any(|given| given.id() == plugin.id) {
                offers.push(Offer::installed(plugin, self.storage.for_plugins(), &local)?);
            }
        }
        offers.extend(self.extensions.given.clone());
        let config = config.with_secrets(self.storage.secrets(&local, SecretKind::Own).await?);
        let config = if is_confined { config.for_tenant("", Default::default())? } else { config };
        Ok(Setup { config: config.into(), offers, has_webhooks: false })
    }

    async fn own_setup(
        &self,
        shared: Setup,
        tenant: &TenantId,
        config_text: Option<&str>,
    ) -> Result<Setup> {
        let Setup { config, mut offers, .. } = shared;
        let secrets = self.storage.secrets(tenant, SecretKind::Own).await?;
        // These go into the operator's part of the config, which the tenant's own part cannot read.
        let config =
            config.with_secrets(self.storage.secrets(tenant, SecretKind::Operators).await?);
        let account = config.is_confined().then(|| self.storage.accounts.of(tenant));
        for plugin in self.storage.installations(tenant).await? {
            if !self.extensions.given.iter().any(|given| given.id() == plugin.id)
                || config.is_confined()
            {
                let offer = Offer {
                    account: account.clone(),
                    ..Offer::installed(plugin, self.storage.for_plugins(), tenant)?
                };
                // Of two with one id, the first keeps it, and that must be the operator's.
                let twin = offers.iter().position(|other| other.id() == offer.id());
                let before_the_given = offers.len() - self.extensions.given.len();
                offers.insert(twin.map_or(before_the_given, |twin| twin + 1), offer);
            }
        }
        let config = match (config.is_confined(), config_text) {
            (false, _) => config.with_secrets(secrets),
            (true, Some(text)) => config.for_tenant(text, secrets)?,
            (true, None) => {
                config.for_tenant(&self.storage.tenant_config(tenant).await?, secrets)?
            }
        };
        let has_webhooks = !self.storage.webhooks(tenant).await?.is_empty();
        Ok(Setup { config: config.into(), offers, has_webhooks })
    }

    /// `make` is called and boxed only on a miss. Its future is large, and would otherwise be part
    /// of every caller's.
    async fn cached<F: Future<Output = Result<Arc<Services>>>>(
        &self,
        key: CacheKey,
        revisions: [Option<i64>; 2],
        make: impl FnOnce() -> F,
    ) -> Result<Arc<Services>> {
        let revisions = (revisions, self.generation());
        let cached = self.cache.get(&key).filter(|cached| cached.revisions == revisions);
        let cached = cached.unwrap_or_else(|| {
            self.cache.put(key, Cached { revisions, services: OnceCell::new() })
        });
        cached.services.get_or_try_init(|| Box::pin(make())).await.cloned()
    }
}

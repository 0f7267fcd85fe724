//! What a host keeps for as long as it runs, and the services that it makes from that.

use std::path::PathBuf;
use std::sync::Arc;

use headstall_config::{Config, Home};
use headstall_net::Clients;
use headstall_sandbox::Sandbox;
use headstall_sandbox::plugins::Offer;
use headstall_store::{Storage, TenantRow, TenantState};
use headstall_types::pool::Pool;
use headstall_types::quota::{Account, Accounts};
use headstall_types::{Result, TenantId};
use parking_lot::RwLock;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use crate::programs::Programs;
use crate::questions::SecretAnswers;
use crate::services::Services;
use crate::tools::{Processes, Registered};

pub struct Base {
    pub home: Home,
    /// The operator's, and how many times it has been replaced.
    pub config: RwLock<(Arc<Config>, u64)>,
    pub storage: Storage,
    pub sandbox: Arc<Sandbox>,
    pub http: Arc<Clients>,
    pub helper: Option<PathBuf>,
    pub programs: Arc<Programs>,
    pub processes: Arc<Processes>,
    pub secret_answers: Arc<SecretAnswers>,
    pub accounts: Arc<Accounts>,
    /// An embedder's.
    pub tools: Vec<Arc<Registered>>,
    pub bundled: Vec<Offer>,
    /// Those given to the builder, each of which stands in for an installed one of its id.
    pub plugins: Vec<Offer>,
    pub made: Pool<Owner, Made>,
}

/// Whom one set of services is for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Owner {
    is_hosted: bool,
    /// Absent for the one that all tenants with no set-up of their own share.
    tenant: Option<TenantId>,
}

pub struct Made {
    /// Of the tenant's set-up, the operator's, and the config.
    revisions: ([Option<i64>; 2], u64),
    services: OnceCell<Arc<Services>>,
}

/// All that services are made from.
#[derive(Clone)]
pub struct Setup {
    pub config: Arc<Config>,
    pub offers: Vec<Offer>,
}

impl Base {
    pub fn config(&self) -> Arc<Config> {
        self.config.read().0.clone()
    }

    /// With its quotas as `row` has them.
    pub fn account(&self, row: &TenantRow) -> Result<Arc<Account>> {
        let account = self.accounts.of(&row.id);
        account.update(self.config().sections.tenants.quotas.with(&row.quotas)?, row.tokens_today);
        Ok(account)
    }

    /// Drops the compiled code of a plugin that `tenant` has no more use for, unless others have.
    pub async fn forget_code(&self, tenant: &TenantId, digest: &str) {
        if let Ok(false) = self.storage.has_other_owner(digest, tenant).await {
            self.sandbox.forget(digest);
        }
    }

    /// As things are now. A turn keeps the services that it began with.
    pub async fn services(
        self: &Arc<Self>,
        tenant: &TenantId,
        tenant_state: &TenantState,
    ) -> Result<Arc<Services>> {
        let ([own, operators], is_hosted) = (tenant_state.revisions, tenant_state.row.is_some());
        let shared = async || {
            let make =
                async { self.make(self.shared_setup(self.config(), is_hosted).await?, None).await };
            self.cached(Owner { is_hosted, tenant: None }, [None, operators], make).await
        };
        if own.is_none() || tenant.is_local() {
            return shared().await;
        }
        let make = async {
            let shared = shared().await?;
            let setup = self.own_setup(shared.setup.clone(), tenant, None).await?;
            self.make(setup, Some(shared)).await
        };
        self.cached(Owner { is_hosted, tenant: Some(tenant.clone()) }, tenant_state.revisions, make)
            .await
    }

    /// What `tenant` has now, or would have with `config_text` as its own config.
    pub async fn setup(
        self: &Arc<Self>,
        tenant: &TenantId,
        config_text: Option<&str>,
    ) -> Result<Setup> {
        let is_hosted = self.storage.tenant_state(tenant).await?.row.is_some();
        let shared = self.shared_setup(self.config(), is_hosted).await?;
        if tenant.is_local() {
            Ok(shared)
        } else {
            self.own_setup(shared, tenant, config_text).await
        }
    }

    /// `shared` has all that does not depend on the tenant.
    pub async fn make(
        self: &Arc<Self>,
        setup: Setup,
        shared: Option<Arc<Services>>,
    ) -> Result<Arc<Services>> {
        let base = self.clone();
        Ok(spawn_blocking(move || Services::new(&base, setup, shared.as_deref())).await??.into())
    }

    pub async fn shared_setup(
        self: &Arc<Self>,
        config: Arc<Config>,
        is_hosted: bool,
    ) -> Result<Setup> {
        let (local, listing) = (TenantId::local(), config.clone());
        let mut offers =
            [self.bundled.clone(), spawn_blocking(move || Offer::listed(&listing)).await??]
                .concat();
        for plugin in self.storage.installations(&local).await? {
            if !self.plugins.iter().any(|given| given.id() == plugin.id) {
                offers.push(Offer::installed(plugin, self.storage.for_plugins(), &local)?);
            }
        }
        offers.extend(self.plugins.clone());
        let config = config.with_secrets(self.storage.secrets(&local).await?);
        let config = if is_hosted { config.for_tenant("", Default::default())? } else { config };
        Ok(Setup { config: config.into(), offers })
    }

    async fn own_setup(
        &self,
        shared: Setup,
        tenant: &TenantId,
        config_text: Option<&str>,
    ) -> Result<Setup> {
        let (Setup { config, mut offers }, secrets) = (shared, self.storage.secrets(tenant).await?);
        let account = config.is_confined().then(|| self.accounts.of(tenant));
        for plugin in self.storage.installations(tenant).await? {
            if !self.plugins.iter().any(|given| given.id() == plugin.id) || config.is_confined() {
                let offer = Offer {
                    account: account.clone(),
                    ..Offer::installed(plugin, self.storage.for_plugins(), tenant)?
                };
                offers.insert(offers.len() - self.plugins.len(), offer);
            }
        }
        let config = match (config.is_confined(), config_text) {
            (false, _) => config.with_secrets(secrets),
            (true, Some(text)) => config.for_tenant(text, secrets)?,
            (true, None) => {
                config.for_tenant(&self.storage.tenant_config(tenant).await?, secrets)?
            }
        };
        Ok(Setup { config: config.into(), offers })
    }

    async fn cached(
        &self,
        owner: Owner,
        revisions: [Option<i64>; 2],
        make: impl Future<Output = Result<Arc<Services>>>,
    ) -> Result<Arc<Services>> {
        let revisions = (revisions, self.config.read().1);
        let made = self.made.get(&owner).filter(|made| made.revisions == revisions);
        let made = made
            .unwrap_or_else(|| self.made.put(owner, Made { revisions, services: OnceCell::new() }));
        made.services.get_or_try_init(|| Box::pin(make)).await.cloned()
    }
}

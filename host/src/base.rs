//! What a host keeps for as long as it runs, and the services that it makes from that.

use std::path::PathBuf;
use std::sync::Arc;

use crate::net::Clients;
use crate::plugins::{Offer, Registry};
use crate::pool::Pool;
use crate::questions::PrivateLines;
use crate::sandbox::Sandbox;
use crate::services::Services;
use crate::storage::Storage;
use crate::tools::Registered;
use crate::{Config, Home, Result, TenantId};

pub struct Base {
    pub home: Home,
    pub config: Config,
    pub storage: Storage,
    pub sandbox: Arc<Sandbox>,
    pub http: Arc<Clients>,
    pub helper: Option<PathBuf>,
    pub private_lines: Arc<PrivateLines>,
    /// An embedder's.
    pub tools: Vec<Arc<Registered>>,
    pub bundled: Vec<Offer>,
    /// Those given to the builder, each of which stands in for an installed one of its id.
    pub plugins: Vec<Offer>,
    pub made: Pool<TenantId, Made>,
}

/// A tenant's services, and the revisions of the set-up that they were made from.
pub struct Made([Option<i64>; 2], Arc<Services>);

impl Base {
    /// As things are now. A turn keeps the services that it began with.
    pub async fn services(self: &Arc<Self>, tenant: &TenantId) -> Result<Arc<Services>> {
        let mut revisions = self.storage.revisions(tenant).await?;
        // One with no set-up of its own shares the operator's.
        let owner = if revisions[0].is_some() { tenant.clone() } else { TenantId::local() };
        revisions[0] = revisions[0].or(revisions[1]);
        if let Some(made) = self.made.get(&owner).filter(|made| made.0 == revisions) {
            return Ok(made.1.clone());
        }
        let (base, offers) = (self.clone(), self.offers(&owner).await?);
        let services =
            Arc::new(tokio::task::spawn_blocking(move || Services::new(&base, offers)).await??);
        self.made.put(owner, Made(revisions, services.clone()));
        Ok(services)
    }

    /// What would keep the plugin `id` from running among these `offers`, or the error that would
    /// fail every turn.
    pub async fn rehearse(self: &Arc<Self>, offers: Vec<Offer>, id: &str) -> Result<Vec<String>> {
        let base = self.clone();
        let load = move || Registry::of(&base.config, offers, &base.sandbox, &base.http);
        let registry = tokio::task::spawn_blocking(load).await??;
        Ok(Vec::from_iter(
            registry.get(id).and_then(|plugin| plugin.fault.as_ref()).map(ToString::to_string),
        ))
    }

    /// Every plugin that `tenant` has.
    pub async fn offers(self: &Arc<Self>, tenant: &TenantId) -> Result<Vec<Offer>> {
        let base = self.clone();
        let listed = tokio::task::spawn_blocking(move || Offer::listed(&base.config)).await??;
        let mut offers = [self.bundled.clone(), listed].concat();
        for owner in [&TenantId::local()].into_iter().chain((!tenant.is_local()).then_some(tenant))
        {
            for plugin in self.storage.installations(owner).await? {
                if !self.plugins.iter().any(|given| given.id() == plugin.id) {
                    offers.push(Offer::installed(plugin, &self.storage, owner)?);
                }
            }
        }
        offers.extend(self.plugins.clone());
        Ok(offers)
    }
}

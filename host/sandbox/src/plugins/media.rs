//! A manifest's `[media]`, and the instance of such a plugin that serves one provider.

use std::collections::BTreeMap;
use std::sync::Arc;

use headstall_config::{Config, MediaTask};
use headstall_net::{Clients, SecretBinding};
use headstall_types::Result;
use serde::Deserialize;
use url::Url;

use super::identity::identity;
use super::{Offer, Plugin};
use crate::Sandbox;

/// The name of the secret that a provider's key is given as.
pub const MEDIA_KEY: &str = "apiKey";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MediaSettings {
    /// Each with the model to use if the config names none.
    pub tasks: BTreeMap<MediaTask, String>,
    /// The host of its service, for which the config may name another address.
    pub host: Option<String>,
    #[serde(default)]
    pub needs_key: bool,
    /// Present if it takes its address and key from `models.providers`. This end of that address is
    /// left off.
    pub provider_path: Option<String>,
}

/// How a provider is reached.
#[derive(Default)]
pub struct MediaAccess {
    pub base_url: Option<Url>,
    /// A tenant has chosen the address, so it must be public.
    pub is_tenant_chosen: bool,
    pub key: Option<String>,
    pub headers: Vec<(String, String)>,
}

impl MediaSettings {
    pub(super) fn permissions(&self, id: &str) -> Vec<String> {
        let Self { tasks, host, provider_path, needs_key: _ } = self;
        let tasks =
            tasks.keys().map(|task| format!("media: gets each {task} task that you choose it for"));
        let moved = host.iter().map(|host| {
            format!(
                "hosts: can reach a `baseUrl` of yours in place of {host}, with {}",
                Self::variable(id, "API_KEY")
            )
        });
        let provider = provider_path.iter().map(|_| {
            format!("secrets: uses the address and the key of your provider `{id}`, unseen by it")
        });
        tasks.chain(moved).chain(provider).collect()
    }

    /// The environment variable of the plugin `id` with this `ending`, such as `BRAVE_API_KEY`.
    pub fn variable(id: &str, ending: &str) -> String {
        format!("{}_{ending}", id.to_uppercase().replace('-', "_"))
    }
}

impl Plugin {
    pub fn for_media(
        offer: &Offer,
        config: &Config,
        access: MediaAccess,
        sandbox: &Arc<Sandbox>,
        clients: &Arc<Clients>,
    ) -> Result<Self> {
        let MediaAccess { base_url, is_tenant_chosen, key, headers } = access;
        let manifest = &offer.package.manifest;
        let entry = config.sections.plugins.entries.get(offer.id()).cloned().unwrap_or_default();
        let mut identity = identity(offer, &entry, config, clients)?;
        let (web, host) =
            (&mut identity.web, manifest.media.as_ref().and_then(|own| own.host.clone()));
        if is_tenant_chosen {
            // None of the operator's secrets may go there.
            web.secrets.clear();
        }
        web.secrets.extend(manifest.secrets.get(MEDIA_KEY).cloned().zip(key.map(Ok)));
        let binding = |name| SecretBinding::in_header(Vec::from_iter(host.clone()), name);
        web.secrets.extend(headers.into_iter().map(|(name, value)| (binding(name), Ok(value))));
        if is_tenant_chosen { &mut web.public_origins } else { &mut web.origins }
            .extend(host.zip(base_url));
        Ok(Self { identity: identity.into(), ..Self::alone(offer, config, sandbox, clients)? })
    }
}

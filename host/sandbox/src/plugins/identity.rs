//! What a plugin is granted: what its manifest asks for, as far as the operator allows.

use std::sync::Arc;

use headstall_config::{Config, KeyPath, PluginEntry};
use headstall_net::{Clients, Web};
use headstall_types::plugin_store::tenants_own;
use headstall_types::{Result, text};
use url::Url;

use super::{Offer, Origin};
use crate::Identity;

pub fn identity(
    offer: &Offer,
    entry: &PluginEntry,
    config: &Config,
    clients: &Arc<Clients>,
) -> Result<Identity> {
    let manifest = &offer.package.manifest;
    let path = KeyPath::from(["plugins", "entries", &manifest.id]);
    let mut grants = manifest.grants.clone();
    grants.conversation &= entry.hooks.allow_conversation_access != Some(false);
    if let Some((section, _)) = manifest.ungranted(&grants) {
        let message =
            format!("its [{section}] needs the conversation; allow that, or disable the plugin");
        return Err(config.error_at(&path.join(["hooks", "allowConversationAccess"]), message));
    }

    let secrets = entry.secrets.iter().map(|(name, secret)| {
        let wrong = |why: String| config.error_at(&path.join(["secrets", name]), why);
        let binding = manifest.secrets.get(name).ok_or_else(|| {
            wrong(format!(
                "the plugin has no such secret; it has {}",
                text::list(manifest.secrets.keys())
            ))
        })?;
        Ok((binding.clone(), config.reveal(secret).map_err(|why| wrong(why.to_string()))))
    });
    let origins = entry.origins.iter().map(|(host, origin)| {
        let origin =
            Url::parse(origin.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let wrong =
            || config.error_at(&path.join(["origins", host]), "write it as https://host:port");
        Ok((host.trim().to_lowercase(), origin.ok_or_else(wrong)?))
    });
    let web = Web {
        clients: clients.clone(),
        plugin: manifest.id.clone(),
        hosts: grants.hosts.clone(),
        origins: origins.collect::<Result<_>>()?,
        secrets: secrets.collect::<Result<_>>()?,
        public_origins: Default::default(),
        refusals: None,
    };
    let (limits, config) = (
        config.sections.limits.clone(),
        offer.package.manifest.visible_settings(&entry.config).to_string(),
    );
    Ok(Identity {
        id: manifest.id.clone(),
        state_owner: match offer.origin {
            Origin::Tenant => tenants_own(&manifest.id),
            _ => manifest.id.clone(),
        },
        grants,
        config,
        web,
        limits,
        is_bundled: offer.package.is_bundled(),
        account: offer.account.clone(),
    })
}

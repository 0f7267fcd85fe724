//! Makes a plugin of an offer and of what the config says about it.

use std::sync::Arc;

use serde_json::Value;

use super::identity::identity;
use super::package::Package;
use super::{Offer, Plugin, invalid};
use crate::config::{PluginEntry, Switch};
use crate::net::Clients;
use crate::sandbox::Sandbox;
use crate::{Config, Error, Result, text};

impl Plugin {
    pub fn new(
        offer: &Offer,
        config: &Config,
        sandbox: &Arc<Sandbox>,
        clients: &Arc<Clients>,
    ) -> Result<Self> {
        let (id, switched_off) = (offer.id(), offer.switched_off(config));
        let entry = config.sections.plugins.entries.get(id).filter(|_| switched_off.is_none());
        let entry = entry.cloned().unwrap_or_default();
        let fault = match switched_off {
            None => fault_of(offer, &entry, config)?,
            // A gate is switched off by name or not at all.
            Some(switch @ (Switch::Allow | Switch::All)) if offer.package.manifest.is_gate() => {
                let message = format!(
                    "this leaves the gate `{id}` off; {}, or set plugins.entries.{id}.enabled to \
                     false",
                    switch.undoing(id)
                );
                let key = if switch == Switch::Allow { "allow" } else { "enabled" };
                return Err(config.error_at(&["plugins", key], message));
            }
            Some(_) => None,
        };
        Ok(Self {
            identity: identity(&offer.package.manifest, &entry, config, clients)?.into(),
            package: offer.package.clone(),
            sandbox: sandbox.clone(),
            origin: offer.origin,
            switched_off,
            entry,
            fault,
        })
    }

    /// To be asked about itself, whatever the config says of it. It has no settings and no hosts.
    pub fn alone(
        offer: &Offer,
        config: &Config,
        sandbox: &Arc<Sandbox>,
        clients: &Arc<Clients>,
    ) -> Result<Self> {
        let entry = PluginEntry::default();
        let mut identity = identity(&offer.package.manifest, &entry, config, clients)?;
        identity.web.hosts.clear();
        let (package, sandbox) = (offer.package.clone(), sandbox.clone());
        Ok(Self {
            identity: identity.into(),
            origin: offer.origin,
            switched_off: None,
            fault: None,
            package,
            sandbox,
            entry,
        })
    }
}

/// What keeps an installed plugin from running, and no other.
fn fault_of(offer: &Offer, entry: &PluginEntry, config: &Config) -> Result<Option<Error>> {
    let settings = check_settings(&offer.package, &entry.config.clone().into(), config);
    let Some(installed) = &offer.installation else { return settings.map(|()| None) };
    let (id, signer) = (offer.id(), installed.current.signer.as_deref());
    if config.sections.plugins.signed_only && config.signer_name(signer).is_none() {
        return Ok(Some(invalid(format!(
            "plugin `{id}` was not signed by one of plugins.trustedKeys, and plugins.signedOnly is \
             set; install a signed build, or remove it"
        ))));
    }
    match settings {
        Err(error) if entry.config.is_empty() => {
            Ok(Some(error.map_message(|cause| format!("plugin `{id}` needs settings: {cause}"))))
        }
        settings => settings.map(|()| None),
    }
}

fn check_settings(package: &Package, settings: &Value, config: &Config) -> Result<()> {
    let id = package.manifest.id.as_str();
    let Some(schema) = &package.manifest.config else { return Ok(()) };
    let validator = crate::schema::validator(schema).map_err(|cause| {
        invalid(format!("plugin `{id}` has a wrong [config] schema in its plugin.toml: {cause}"))
    })?;
    // A slip in a key's name also leaves a required key missing, and is the more useful news.
    let is_not_about_a_stray_key =
        |fault: &jsonschema::ValidationError| fault.kind().keyword() != "additionalProperties";
    let Some(fault) = validator.iter_errors(settings).min_by_key(is_not_about_a_stray_key) else {
        return Ok(());
    };
    let place = fault.instance_path().as_str().split('/').skip(1);
    let path: Vec<_> = ["plugins", "entries", id, "config"].into_iter().chain(place).collect();
    Err(config.error_at(&path, text::clip_message(&fault.to_string())))
}

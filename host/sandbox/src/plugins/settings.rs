//! Applies the config's settings to an available plugin.

use std::sync::Arc;

use headstall_config::{Config, PluginEntry, Switch};
use headstall_net::Clients;
use headstall_types::plugin_store::tenants_own;
use headstall_types::{Error, Result, text};
use serde_json::{Value, json};

use super::identity::identity;
use super::package::Package;
use super::{Offer, Origin, Plugin, invalid};
use crate::{Identity, Sandbox};

impl Plugin {
    pub fn new(
        offer: &Offer,
        config: &Config,
        sandbox: &Arc<Sandbox>,
        clients: &Arc<Clients>,
    ) -> Result<Self> {
        let (id, switched_off, config) =
            (offer.id(), offer.switched_off(config), offer.governed_by(config));
        let entry = config.sections.plugins.entries.get(id).filter(|_| switched_off.is_none());
        let entry = entry.cloned().unwrap_or_default();
        let fault = match switched_off {
            // An installed plugin that is not configured yet must not keep the others from loading.
            None if offer.installation.is_some() && entry.config.is_empty() => offer.fault(config),
            None => {
                check_settings(&offer.package, &entry.config.clone().into(), config)?;
                offer.signature_fault(config)
            }
            // A gate can be switched off only by name, so that a broad setting cannot disable it by
            // accident.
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
            identity: identity(offer, &entry, config, clients)?.into(),
            package: offer.package.clone(),
            sandbox: sandbox.clone(),
            origin: offer.origin,
            switched_off,
            entry,
            fault,
            last_claim: Default::default(),
        })
    }

    /// A tenant's plugin whose id the operator uses too, or a bundled hook with a tenant's own
    /// settings. It has another id, and runs beside the operator's.
    pub(super) fn second(
        offer: &Offer,
        config: &Config,
        sandbox: &Arc<Sandbox>,
        clients: &Arc<Clients>,
    ) -> Result<Self> {
        let offer = Offer { origin: Origin::Tenant, ..offer.clone() };
        let plugin = Self::new(&offer, config, sandbox, clients)?;
        let identity = identity(&offer, &plugin.entry, config.own(), clients)?;
        Ok(Self { identity: Identity { id: tenants_own(offer.id()), ..identity }.into(), ..plugin })
    }

    /// An instance for querying the plugin about itself, whatever the config says. It has no
    /// settings and no hosts.
    pub fn alone(
        offer: &Offer,
        config: &Config,
        sandbox: &Arc<Sandbox>,
        clients: &Arc<Clients>,
    ) -> Result<Self> {
        let entry = PluginEntry::default();
        let mut identity = identity(offer, &entry, config, clients)?;
        identity.web.hosts.clear();
        let (package, sandbox) = (offer.package.clone(), sandbox.clone());
        Ok(Self {
            identity: identity.into(),
            origin: offer.origin,
            switched_off: None,
            fault: None,
            last_claim: Default::default(),
            package,
            sandbox,
            entry,
        })
    }
}

impl Offer {
    /// Why the plugin cannot run under `config`, if it cannot.
    pub fn fault(&self, config: &Config) -> Option<Error> {
        let (id, config) = (self.id(), self.governed_by(config));
        self.signature_fault(config).or_else(|| {
            let settings =
                config.sections.plugins.entries.get(id).map(|entry| entry.config.clone());
            let fault = check_settings(&self.package, &settings.unwrap_or_default().into(), config)
                .err()?;
            Some(fault.map_message(|cause| format!("plugin `{id}` needs settings: {cause}")))
        })
    }

    /// The names of the secrets that it asks for, and that `config` has no value for.
    pub fn unset_secrets(&self, config: &Config) -> Vec<String> {
        let config = self.governed_by(config);
        let entry = config.sections.plugins.entries.get(self.id());
        let is_set = |name: &&String| {
            let secret = entry.and_then(|entry| entry.secrets.get(*name));
            secret.is_some_and(|secret| config.reveal(secret).is_ok())
        };
        // Each of a connector's bots has its own, and a provider's key may come from elsewhere.
        let manifest = &self.package.manifest;
        let names = manifest.secrets.keys().filter(|name| {
            manifest.connector.is_none() && !(manifest.media.is_some() && *name == super::MEDIA_KEY)
        });
        names.filter(|name| !is_set(name)).cloned().collect()
    }

    fn signature_fault(&self, config: &Config) -> Option<Error> {
        let signer = self.installation.as_ref()?.current.signer.as_deref();
        (config.sections.plugins.signed_only && config.signer_name(signer).is_none()).then(|| {
            invalid(format!(
                "plugin `{}` was not signed by one of plugins.trustedKeys, and plugins.signedOnly \
                 is set; install a signed build, or remove it",
                self.id()
            ))
        })
    }
}

fn check_settings(package: &Package, settings: &Value, config: &Config) -> Result<()> {
    let id = package.manifest.id.as_str();
    let Some(schema) = &package.manifest.config else { return Ok(()) };
    // Compiling a schema takes a noticeable part of a cold run.
    if package.is_bundled() && *settings == json!({}) && schema.get("required").is_none() {
        return Ok(());
    }
    let validator = headstall_types::schema::validator(schema).map_err(|cause| {
        invalid(format!("plugin `{id}` has a wrong [config] schema in its plugin.toml: {cause}"))
    })?;
    // A typo in a key also leaves a required key missing. Report the typo, which is more useful.
    let is_not_about_a_stray_key =
        |fault: &jsonschema::ValidationError| fault.kind().keyword() != "additionalProperties";
    let Some(fault) = validator.iter_errors(settings).min_by_key(is_not_about_a_stray_key) else {
        return Ok(());
    };
    let place = fault.instance_path().as_str().split('/').skip(1);
    let path: Vec<_> = ["plugins", "entries", id, "config"].into_iter().chain(place).collect();
    Err(config.error_at(&path, text::clip_message(&fault.to_string())))
}

//! The plugins that a host has, and which of them are enabled.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
use headstall_config::{Config, is_near_miss};
use headstall_net::Clients;
use headstall_types::{Error, Result, text};

use super::{Offer, OnDemand, Origin, Plugin};
use crate::Sandbox;

#[derive(Default)]
pub struct Registry {
    /// Sorted by id, which breaks ties in priority.
    plugins: BTreeMap<String, Arc<Plugin>>,
    /// The files that plugins came from, which agents must not change.
    pub files: Vec<PathBuf>,
    pub context_engine: Option<Arc<Plugin>>,
    pub warnings: Vec<String>,
    /// The warnings that a tenant can fix.
    pub own_warnings: Vec<String>,
}

impl Registry {
    pub fn load(
        config: &Config,
        offers: Vec<Offer>,
        sandbox: &Arc<Sandbox>,
        clients: &Arc<Clients>,
    ) -> Result<Self> {
        let mut registry = Self::of(config, offers, sandbox, clients)?;
        registry.check_entries(config)?;
        if config.is_confined() {
            registry.check_tenants_entries(config.own())?;
        }
        Ok(registry)
    }

    /// Like `load`, but does not check the config's entries for plugins that are not in `offers`.
    pub fn of(
        config: &Config,
        offers: Vec<Offer>,
        sandbox: &Arc<Sandbox>,
        clients: &Arc<Clients>,
    ) -> Result<Self> {
        let mut registry = Self::default();
        for offer in offers {
            let is_taken = registry.plugins.contains_key(offer.id());
            if is_taken && offer.account.is_none() {
                let message = format!(
                    "two plugins have the id `{}`; remove one, or change its id",
                    offer.id()
                );
                return Err(config.error_at(&["plugins", "load", "paths"], message));
            }
            // Either of the two may be a guard, so both run.
            let make = if is_taken { Plugin::second } else { Plugin::new };
            let plugin = make(&offer, config, sandbox, clients)?;
            let warnings = if offer.account.is_some() {
                &mut registry.own_warnings
            } else {
                &mut registry.warnings
            };
            warnings.extend(plugin.fault.iter().map(Error::to_string));
            let is_bundled_hook =
                offer.origin == Origin::Bundled && plugin.manifest().harness.is_none();
            if is_bundled_hook
                && config.is_confined()
                && config.own().sections.plugins.entries.contains_key(offer.id())
            {
                let second = Plugin::second(&offer, config, sandbox, clients)?;
                registry.plugins.insert(second.id().into(), second.into());
            }
            registry.files.extend(offer.file);
            registry.plugins.insert(plugin.id().into(), plugin.into());
        }
        registry.choose_context_engine(config)?;
        Ok(registry)
    }

    pub fn enabled(&self) -> impl Iterator<Item = &Arc<Plugin>> {
        self.plugins.values().filter(|plugin| plugin.switched_off().is_none())
    }

    /// Every harness, including disabled ones.
    pub fn harnesses(&self) -> impl Iterator<Item = &Arc<Plugin>> {
        self.plugins.values().filter(|plugin| plugin.manifest().harness.is_some())
    }

    /// Preloads the installed plugins that a turn may call at any point, so that an update cannot
    /// remove them mid-turn. A failure to load is reported later, by the call.
    pub async fn hold_installed(&self) {
        let is_installed =
            |plugin: &&Arc<Plugin>| matches!(plugin.origin, Origin::Installed | Origin::Tenant);
        let is_callable =
            |plugin: &&Arc<Plugin>| plugin.manifest().interfaces().any(|one| one != "harness");
        join_all(Vec::from_iter(
            self.enabled().filter(is_installed).filter(is_callable).map(|plugin| plugin.code()),
        ))
        .await;
    }

    fn choose_context_engine(&mut self, config: &Config) -> Result<()> {
        let has_chosen = config.own().sections.plugins.slots.context_engine.is_some();
        let has_own = self.enabled().any(|plugin| {
            plugin.origin == Origin::Tenant && plugin.manifest().context_engine.is_some()
        });
        let config = if has_chosen || has_own { config.own() } else { config };
        let error =
            |message: &str| config.error_at(&["plugins", "slots", "contextEngine"], message);
        let engines = self.enabled().filter(|plugin| plugin.manifest().context_engine.is_some());
        let mut engines: Vec<_> = engines.cloned().collect();
        match config.sections.plugins.slots.context_engine.as_deref().map(str::trim) {
            Some("legacy" | "none") => engines.clear(),
            Some(id) => {
                engines.retain(|engine| engine.id() == id);
                let missing = || error("ignoring this, since there is no such engine").to_string();
                self.warnings.extend(engines.is_empty().then(missing));
            }
            None if engines.len() > 1 => {
                let ids = text::list(engines.iter().map(|engine| engine.id()));
                return Err(error(&format!(
                    "there are several context engines; set this to one of {ids}"
                )));
            }
            None => {}
        }
        self.context_engine = engines.pop();
        Ok(())
    }

    fn check_tenants_entries(&mut self, own: &Config) -> Result<()> {
        for id in own.sections.plugins.entries.keys() {
            let error = |message| own.error_at(&["plugins", "entries", id], message);
            match self.plugins.get(&format!("{id}:tenant")).or(self.plugins.get(id)) {
                Some(plugin) if plugin.origin == Origin::Tenant && !id.contains(':') => {}
                Some(_) => {
                    return Err(error(
                        "this is the operator's plugin, whose settings a tenant cannot change",
                    ));
                }
                None => self.own_warnings.push(error("there is no such plugin yet").to_string()),
            }
        }
        Ok(())
    }

    fn check_entries(&mut self, config: &Config) -> Result<()> {
        for (id, entry) in &config.sections.plugins.entries {
            let governed = self
                .plugins
                .values()
                .filter(|plugin| plugin.origin != Origin::Tenant || !config.is_confined());
            let mut known = governed.map(|plugin| plugin.id());
            if known.clone().any(|known| known == id) || OnDemand::has(id) {
                continue;
            }
            let error = |message: &str| config.error_at(&["plugins", "entries", id], message);
            // OpenClaw has a plugin `acpx`, whose settings do not fit `acp`.
            if let Some(meant) = known.find(|known| id != "acpx" && is_near_miss(id, known)) {
                return Err(error(&format!(
                    "there is no such plugin; did you mean `{meant}`? If not, remove this entry"
                )));
            }
            if entry.required {
                return Err(error(
                    "this required plugin is missing; run `headstall plugin install`, or add its file to \
                     plugins.load.paths",
                ));
            }
            self.warnings
                .push(error("ignoring this entry, since there is no such plugin; remove it, or install that").to_string());
        }
        Ok(())
    }
}

//! The plugins that a host has, and which of them are enabled.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;

use super::{Offer, Origin, Plugin};
use crate::config::is_near_miss;
use crate::net::Clients;
use crate::sandbox::Sandbox;
use crate::{Config, Error, Result, text};

#[derive(Default)]
pub struct Registry {
    /// By id, which settles ties of priority.
    plugins: BTreeMap<String, Arc<Plugin>>,
    /// The files that plugins came from, which agents must not change.
    pub files: Vec<PathBuf>,
    pub context_engine: Option<Arc<Plugin>>,
    pub warnings: Vec<String>,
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
        Ok(registry)
    }

    /// Takes no notice of the config's entries for other plugins.
    pub fn of(
        config: &Config,
        offers: Vec<Offer>,
        sandbox: &Arc<Sandbox>,
        clients: &Arc<Clients>,
    ) -> Result<Self> {
        let mut registry = Self::default();
        for offer in offers {
            if registry.plugins.contains_key(offer.id()) {
                let message = format!(
                    "two plugins have the id `{}`; remove one, or change its id",
                    offer.id()
                );
                return Err(config.error_at(&["plugins", "load", "paths"], message));
            }
            let plugin = Plugin::new(&offer, config, sandbox, clients)?;
            registry.warnings.extend(plugin.fault.iter().map(Error::to_string));
            registry.files.extend(offer.file);
            registry.plugins.insert(plugin.id().into(), plugin.into());
        }
        registry.choose_context_engine(config)?;
        Ok(registry)
    }

    pub fn enabled(&self) -> impl Iterator<Item = &Arc<Plugin>> {
        self.plugins.values().filter(|plugin| plugin.switched_off().is_none())
    }

    /// Disabled ones too.
    pub fn harnesses(&self) -> impl Iterator<Item = &Arc<Plugin>> {
        self.plugins.values().filter(|plugin| plugin.manifest().harness.is_some())
    }

    pub fn get(&self, id: &str) -> Option<&Arc<Plugin>> {
        self.plugins.get(id)
    }

    /// Loads the installed plugins that a turn may call at any point, which an update could
    /// otherwise take away under it. Their failures are for those calls to report.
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

    fn check_entries(&mut self, config: &Config) -> Result<()> {
        for (id, entry) in &config.sections.plugins.entries {
            if self.plugins.contains_key(id) {
                continue;
            }
            let error = |message: &str| config.error_at(&["plugins", "entries", id], message);
            if let Some(meant) = self.plugins.keys().find(|known| is_near_miss(id, known)) {
                return Err(error(&format!("there is no such plugin; did you mean `{meant}`?")));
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

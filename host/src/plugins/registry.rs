//! The plugins that a host has, and which of them are enabled.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::identity::identity;
use super::package::Package;
use super::{Plugin, invalid};
use crate::config::{PluginEntry, Switch, is_near_miss};
use crate::limits::Mib;
use crate::net::Clients;
use crate::sandbox::Sandbox;
use crate::{Config, Error, Result, text};

const BUNDLED: [&[u8]; 3] = [
    include_bytes!("../../bundled/codex.wasm"),
    include_bytes!("../../bundled/pi.wasm"),
    include_bytes!("../../bundled/tool-policy.wasm"),
];

enum Source {
    Bundled,
    Added,
}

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
    /// Takes the bundled plugins, those in `plugins.load.paths`, and an embedder's `extra` ones.
    pub fn load(
        config: &Config,
        extra: Vec<Vec<u8>>,
        sandbox: &Arc<Sandbox>,
        clients: &Arc<Clients>,
    ) -> Result<Self> {
        let mut registry = Self::default();
        for component in BUNDLED {
            registry.add(Package::read(component)?, Source::Bundled, config, sandbox, clients)?;
        }
        for (index, path) in config.sections.plugins.load.paths.iter().enumerate() {
            let file = config.resolve_path(path);
            // Without its manifest there is no telling what the plugin was meant to guard.
            let package = read(&file, config.sections.limits.plugin_file_mib).map_err(|cause| {
                let mut message = format!("cannot load the plugin {}: {cause}", file.display());
                if file.extension().is_none_or(|extension| extension != "wasm") {
                    message +=
                        ". OpenClaw's JavaScript plugins cannot run here; if it is one, remove it";
                }
                config.error_at(&["plugins", "load", "paths", &index.to_string()], message)
            })?;
            registry.add(package, Source::Added, config, sandbox, clients)?;
            registry.files.push(file);
        }
        for component in extra {
            let package = Package::read(component).map_err(|error| {
                error.map_message(|cause| format!("cannot load a plugin: {cause}"))
            })?;
            registry.add(package, Source::Added, config, sandbox, clients)?;
        }
        registry.check_entries(config)?;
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

    fn add(
        &mut self,
        package: Package<'static>,
        source: Source,
        config: &Config,
        sandbox: &Arc<Sandbox>,
        clients: &Arc<Clients>,
    ) -> Result<()> {
        let id = package.manifest.id.clone();
        if self.plugins.contains_key(&id) {
            let message = format!("two plugins have the id `{id}`; remove one, or change its id");
            return Err(config.error_at(&["plugins", "load", "paths"], message));
        }
        let plugins = &config.sections.plugins;
        let entry = plugins.entries.get(&id).cloned().unwrap_or_default();
        let is_bundled = matches!(source, Source::Bundled);
        // A bundled hook has nothing to do until it is configured.
        let is_wanted =
            !is_bundled || package.manifest.harness.is_some() || plugins.entries.contains_key(&id);
        let switched_off = if is_wanted { plugins.switched_off(&id) } else { Some(Switch::Entry) };
        match switched_off {
            None => check_settings(&package, &entry.config.clone().into(), config)?,
            // A gate is switched off by name or not at all.
            Some(switch @ (Switch::Allow | Switch::All)) if package.manifest.is_gate() => {
                let message = format!(
                    "this leaves the gate `{id}` off; {}, or set plugins.entries.{id}.enabled to \
                     false",
                    switch.undoing(&id)
                );
                let key = if switch == Switch::Allow { "allow" } else { "enabled" };
                return Err(config.error_at(&["plugins", key], message));
            }
            Some(_) => {}
        }
        let entry = if switched_off.is_some() { PluginEntry::default() } else { entry };
        let plugin = Plugin {
            identity: identity(&package.manifest, &entry, config, clients)?.into(),
            package: package.into(),
            sandbox: sandbox.clone(),
            code: Default::default(),
            is_bundled,
            switched_off,
            entry,
        };
        self.plugins.insert(id, Arc::new(plugin));
        Ok(())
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
                    "this required plugin is missing; add its file to plugins.load.paths",
                ));
            }
            self.warnings
                .push(error("ignoring this entry, since there is no such plugin").to_string());
        }
        Ok(())
    }
}

fn read(file: &Path, limit: Mib) -> Result<Package<'static>> {
    let bytes = File::open(file)
        .and_then(|file| text::read_at_most(file, limit.bytes()))
        .map_err(invalid)?;
    Package::read(
        bytes.ok_or_else(|| Error::limit(format!("it is over {limit}"), "pluginFileMib"))?,
    )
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

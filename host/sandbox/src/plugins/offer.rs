//! The plugins that are available to a host, before the config enables or disables them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use headstall_config::{Config, Switch};
use headstall_types::plugin_store::{Installation, PluginStore};
use headstall_types::quota::Account;
use headstall_types::{Result, TenantId};
use serde::Serialize;

use super::package::{Package, read_file};
use super::signature::{self, Signer};

/// How a plugin came to a host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// It is part of Headstall.
    Bundled,
    /// It is in `plugins.load.paths`, or was given to the host's builder.
    Loaded,
    /// The operator installed it, for every tenant.
    Installed,
    /// The tenant installed it.
    Tenant,
}

#[doc(hidden)]
impl Origin {
    pub fn of_installs_by(tenant: &TenantId) -> Self {
        if tenant.is_local() { Self::Installed } else { Self::Tenant }
    }
}

#[derive(Clone)]
pub struct Offer {
    pub package: Arc<Package>,
    pub origin: Origin,
    /// Its file, which agents must not change.
    pub file: Option<PathBuf>,
    pub installation: Option<Arc<Installation>>,
    /// The tenant that is charged for every call to the plugin.
    pub account: Option<Arc<Account>>,
}

impl Offer {
    pub fn new(package: Package, origin: Origin) -> Self {
        Self { package: package.into(), origin, file: None, installation: None, account: None }
    }

    /// The plugins in `plugins.load.paths`. This blocks.
    pub fn listed(config: &Config) -> Result<Vec<Self>> {
        let paths = config.sections.plugins.load.paths.iter().enumerate();
        let offers = paths.map(|(index, path)| {
            let file = config.resolve_path(path);
            // A plugin that cannot be read is an error, since it may have been meant to guard
            // something.
            Self::of_file(&file, config).map_err(|cause| {
                let mut message = cause.to_string();
                if file.extension().is_none_or(|extension| extension != "wasm") {
                    message +=
                        ". OpenClaw's JavaScript plugins cannot run here; if it is one, remove it";
                }
                config.error_at(&["plugins", "load", "paths", &index.to_string()], message)
            })
        });
        offers.collect()
    }

    /// This blocks.
    pub fn of_file(file: &Path, config: &Config) -> Result<Self> {
        Self::read(file, config, config.sections.plugins.signed_only)
    }

    /// Reads a plugin without requiring a signature, for use in a scratch host.
    pub fn unchecked(file: &Path, config: &Config) -> Result<Self> {
        Self::read(file, config, false)
    }

    fn read(file: &Path, config: &Config, needs_signature: bool) -> Result<Self> {
        let read = || {
            let component = read_file(file, config.sections.limits.plugin_file_mib)?;
            if needs_signature {
                Signer::of(&component, signature::beside(file)?.as_deref(), config)?;
            }
            Package::read(component)
        };
        let package = read().map_err(|error| {
            error.map_message(|cause| format!("cannot load the plugin {}: {cause}", file.display()))
        })?;
        Ok(Self { file: Some(file.into()), ..Self::new(package, Origin::Loaded) })
    }

    pub fn installed(
        plugin: Installation,
        store: Arc<dyn PluginStore>,
        tenant: &TenantId,
    ) -> Result<Self> {
        let origin = Origin::of_installs_by(tenant);
        let package = Package::stored(&plugin.current, store, tenant)?;
        Ok(Self { installation: Some(plugin.into()), ..Self::new(package, origin) })
    }

    pub fn id(&self) -> &str {
        &self.package.manifest.id
    }

    /// The config that applies to this plugin. A tenant's plugins use only the tenant's own config,
    /// and get nothing from the operator's.
    pub fn governed_by<'a>(&self, config: &'a Config) -> &'a Config {
        if self.origin == Origin::Tenant { config.own() } else { config }
    }

    pub fn switched_off(&self, config: &Config) -> Option<Switch> {
        let plugins = &self.governed_by(config).sections.plugins;
        if self.installation.as_ref().is_some_and(|own| !own.enabled) {
            return Some(Switch::Command);
        }
        // A bundled hook has nothing to do until it is configured.
        let is_wanted = self.origin != Origin::Bundled
            || self.package.manifest.harness.is_some()
            || self.package.manifest.connector.is_some()
            || self.package.manifest.media.is_some()
            || plugins.entries.contains_key(self.id());
        if is_wanted { plugins.switched_off(self.id()) } else { Some(Switch::Entry) }
    }
}

//! The library's front door.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::Base;
use crate::net::Clients;
use crate::plugins::{Offer, Origin, Package, built_file};
use crate::pool::Pool;
use crate::sandbox::Sandbox;
use crate::storage::Storage;
use crate::tools::Registered;
use crate::{Config, Error, Home, Result, Tenant, TenantId, Tool};

/// Runs turns for any number of tenants. Clones share everything.
#[derive(Clone)]
pub struct Host {
    pub(crate) base: Arc<Base>,
}

/// Sets up a [`Host`].
#[must_use]
pub struct HostBuilder {
    home: Home,
    config: Config,
    pub(crate) tools: Vec<Arc<Registered>>,
    plugins: Vec<Vec<u8>>,
    plugin_files: Vec<PathBuf>,
    pub(crate) offers: Vec<Offer>,
    helper: Option<PathBuf>,
    /// Another host's, whose compiled code this one is to share.
    pub(crate) sandbox: Option<Arc<Sandbox>>,
}

impl Host {
    /// Starts from the default config, the built-in tools and the bundled plugins.
    pub fn builder(home: Home) -> HostBuilder {
        HostBuilder {
            home,
            config: Config::default(),
            tools: Vec::new(),
            plugins: Vec::new(),
            plugin_files: Vec::new(),
            offers: Vec::new(),
            helper: None,
            sandbox: None,
        }
    }

    /// A handle for this tenant.
    pub fn tenant(&self, id: TenantId) -> Tenant {
        Tenant { id, base: self.base.clone() }
    }
}

impl HostBuilder {
    /// Uses this config.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Offers one more tool, behind the same hooks as the others.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Registered::new(tool).into());
        self
    }

    /// Adds a built plugin, with the grants that its manifest asks for, in place of any installed
    /// one of its id.
    pub fn plugin(mut self, component: impl Into<Vec<u8>>) -> Self {
        self.plugins.push(component.into());
        self
    }

    /// Like [`Self::plugin`], for its file or the folder that it was built in.
    pub fn plugin_at(mut self, path: impl Into<PathBuf>) -> Self {
        self.plugin_files.push(path.into());
        self
    }

    /// Where the `headstall` program is, which compiles plugins within limits and starts
    /// harnesses' programs in their jails. Without it no plugin can be installed, and for a
    /// program it is looked for on `PATH`.
    pub fn helper(self, path: impl Into<PathBuf>) -> Self {
        Self { helper: Some(path.into()), ..self }
    }

    /// Reads the plugins' manifests and opens the storage. Plugins are compiled when first used.
    pub async fn build(self) -> Result<Host> {
        let host = self.open().await?;
        host.base.services(&TenantId::local()).await?;
        Ok(host)
    }

    /// Like [`Self::build`], but a config that does not suit the plugins fails only what needs
    /// them. So plugins can be installed or removed to mend it.
    pub async fn open(self) -> Result<Host> {
        Ok(Host { base: Arc::new(tokio::task::spawn_blocking(|| self.into_base()).await??) })
    }

    fn into_base(self) -> Result<Base> {
        let Self { home, config, tools, plugins, plugin_files, offers, helper, sandbox } = self;
        let limits = &config.sections.limits;
        let given = plugins.into_iter().map(|component| {
            let package = Package::read(component).map_err(|error| {
                error.map_message(|cause| format!("cannot load a plugin: {cause}"))
            })?;
            Ok(Offer::new(package, Origin::Loaded))
        });
        let files = plugin_files.iter().map(|path| Offer::of_file(&built_file(path)?, &config));
        let sandbox = match sandbox {
            Some(shared) => shared,
            None => Sandbox::new(home.code_cache(), helper.clone(), limits)
                .map_err(Error::internal)?
                .into(),
        };
        Ok(Base {
            plugins: given.chain(files).chain(offers.into_iter().map(Ok)).collect::<Result<_>>()?,
            bundled: Offer::bundled()?,
            storage: Storage::open(&home)?,
            http: Clients::new(limits.model_connect_ms.duration()).into(),
            made: Pool::new(limits.program_idle_ms.duration()),
            private_lines: Arc::default(),
            home,
            config,
            sandbox,
            helper,
            tools,
        })
    }
}

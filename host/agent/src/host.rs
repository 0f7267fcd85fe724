//! Builds a [`Host`], which is where a program that embeds Headstall starts.

use std::path::PathBuf;
use std::sync::Arc;

use headstall_config::{Config, Home};
use headstall_jail::workspace::Workspace;
use headstall_sandbox::Sandbox;
use headstall_sandbox::plugins::{Offer, Origin, Package, built_file};
use headstall_store::Storage;
use headstall_types::{Error, Result, TenantId};
use serde_json::json;

use crate::resources::Resources;
use crate::services::{Extensions, Loader};
use crate::tools::Registered;
use crate::{Tenant, Tenants, Tool};

/// Runs turns for any number of tenants. Clones share everything.
#[derive(Clone)]
pub struct Host {
    pub(crate) resources: Arc<Resources>,
    pub(crate) loader: Arc<Loader>,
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
    /// Another host's sandbox, so that this host shares its compiled code.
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
        Tenant { id, user: None, host: self.clone(), must_exist: false }
    }

    /// The gateway's tenants.
    pub fn tenants(&self) -> Tenants<'_> {
        Tenants { host: self }
    }

    /// Makes each session's next turn use `config`, and returns its warnings. Fails if the plugins
    /// cannot load with it.
    pub async fn reload(&self, config: Config) -> Result<Vec<String>> {
        let (config, old) = (Arc::new(config), self.config());
        let mut warnings = self
            .loader
            .make(self.loader.shared_setup(config.clone(), false).await?, None)
            .await?
            .warnings();
        if config.sections.storage != old.sections.storage {
            warnings.push("a change to `storage` takes a restart".into());
        }
        self.loader.replace_config(config);
        self.storage().audit(&TenantId::local(), "config.reload", json!({})).await;
        Ok(warnings)
    }

    /// Loads the plugins that tenants share, and warns of what they will lack.
    #[doc(hidden)]
    pub async fn warm_up(&self) -> Result<()> {
        let services =
            self.loader.make(self.loader.shared_setup(self.config(), true).await?, None).await?;
        for plugin in services.plugins.enabled() {
            if let Err(error) = plugin.code().await {
                tracing::error!("{error}");
            }
        }
        let (scratch, home) = (tempfile::tempdir().map_err(Error::internal)?, self.home());
        if let Err(why) = services.jail.bwrap(&Workspace::open(scratch.path(), home, &[])?).await {
            tracing::warn!(
                "tenants get no `exec`, programs or MCP servers on stdio, because {why}"
            );
        }
        Ok(())
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.resources.storage
    }

    pub(crate) fn home(&self) -> &Home {
        &self.resources.home
    }

    /// The operator's current config.
    pub(crate) fn config(&self) -> Arc<Config> {
        self.loader.config()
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

    /// The path of the `headstall` program, which compiles plugins within limits and starts
    /// harnesses' programs in their jails. Without it, no plugin can be installed, and starting a
    /// program looks for `headstall` on `PATH`.
    pub fn helper(self, path: impl Into<PathBuf>) -> Self {
        Self { helper: Some(path.into()), ..self }
    }

    /// Reads the plugins' manifests and opens the storage. Plugins are compiled when first used.
    pub async fn build(self) -> Result<Host> {
        let host = self.open().await?;
        host.tenant(TenantId::local()).services().await?;
        Ok(host)
    }

    /// Like [`Self::build`], but if the config does not suit the plugins, only what needs them
    /// fails. So plugins can still be installed or removed to fix that.
    pub async fn open(self) -> Result<Host> {
        tokio::task::spawn_blocking(|| self.into_host()).await?
    }

    fn into_host(self) -> Result<Host> {
        let Self { home, config, tools, plugins, plugin_files, offers, helper, sandbox } = self;
        let resources = Arc::new(Resources::open(home, &config, helper, sandbox)?);
        let given = plugins.into_iter().map(|component| {
            let package = Package::read(component).map_err(|error| {
                error.map_message(|cause| format!("cannot load a plugin: {cause}"))
            })?;
            Ok(Offer::new(package, Origin::Loaded))
        });
        let files = plugin_files.iter().map(|path| Offer::of_file(&built_file(path)?, &config));
        let given = given.chain(files).chain(offers.into_iter().map(Ok)).collect::<Result<_>>()?;
        let extensions = Extensions { tools, bundled: Offer::bundled()?, given };
        Ok(Host { loader: Loader::new(resources.clone(), extensions, config).into(), resources })
    }
}

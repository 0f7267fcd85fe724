//! Installs, updates and removes plugins.

mod credentials;
mod lockfile;
pub mod oci;
mod proposal;
pub mod source;

use headstall_config::{Config, Switch};
use headstall_sandbox::plugins::{Manifest, Offer, Origin, Registry};
use headstall_types::plugin_store::Installation;
use headstall_types::{Error, ErrorCode, Result, TenantId, text};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

pub use self::proposal::Proposal;
use self::proposal::beyond;
use self::source::{Fetched, Source};
use crate::Host;
use crate::resources::Resources;
use crate::services::Setup;

/// One tenant's plugins. A change takes effect at each session's next turn, in every process.
pub struct Plugins<'a> {
    pub(crate) host: &'a Host,
    pub(crate) tenant: &'a TenantId,
}

/// One build of a plugin. Its words come from its author, and are not to be trusted.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PluginInfo {
    /// Unique among a tenant's plugins.
    pub id: String,
    /// As its manifest has it.
    pub version: String,
    /// What its manifest says that it is.
    pub description: Option<String>,
    /// How it came here.
    pub origin: Origin,
    /// Whether turns use it.
    pub enabled: bool,
    /// Why it cannot run, though it is enabled.
    pub problem: Option<String>,
    /// It owns a model loop.
    pub is_harness: bool,
    /// Of its file, which holds its code and its manifest.
    pub digest: String,
    /// Where `update` looks for a new build.
    pub source: Option<String>,
    /// The name in `plugins.trustedKeys` of the key that signed it.
    pub signer: Option<String>,
    /// When this build was installed.
    #[schemars(with = "Option<String>")]
    pub installed: Option<Timestamp>,
    /// The version that a rollback returns to.
    pub previous: Option<String>,
    /// The digest of that version's file.
    pub previous_digest: Option<String>,
    /// The secrets that it asks for, and has not been given.
    pub unset_secrets: Vec<String>,
    /// What it may do, in plain words.
    pub permissions: Vec<String>,
    /// The JSON Schema of its settings.
    pub config_schema: Option<serde_json::Value>,
}

impl PluginInfo {
    fn of(offer: &Offer, config: &Config) -> Self {
        let (manifest, installed) = (&offer.package.manifest, offer.installation.as_deref());
        let enabled = offer.switched_off(config).is_none();
        let release = installed.map(|own| &own.current);
        let previous = installed.and_then(|own| Manifest::of_release(own.previous.as_ref()?).ok());
        Self {
            id: manifest.id.clone(),
            version: text::clip(&manifest.version.to_string(), 100).into(),
            description: manifest
                .description
                .as_ref()
                .map(|own| text::one_line(&text::clip(own, 200))),
            origin: offer.origin,
            enabled,
            problem: enabled.then(|| offer.fault(config)).flatten().map(|fault| fault.to_string()),
            is_harness: manifest.harness.is_some(),
            digest: offer.package.digest().into(),
            source: release.and_then(|own| own.source.clone()),
            signer: config
                .signer_name(release.and_then(|own| own.signer.as_deref()))
                .map(Into::into),
            installed: release.map(|own| own.installed),
            previous: previous.map(|manifest| manifest.version.to_string()),
            previous_digest: installed.and_then(|own| Some(own.previous.as_ref()?.digest.clone())),
            unset_secrets: offer.unset_secrets(config),
            permissions: manifest.permissions(),
            config_schema: manifest.config.clone(),
        }
    }
}

impl Plugins<'_> {
    /// All plugins, including disabled ones. Those given to the host's builder come last.
    pub async fn list(&self) -> Result<Vec<PluginInfo>> {
        let Setup { config, offers, .. } = self.listed().await?;
        Ok(offers.iter().map(|offer| PluginInfo::of(offer, &config)).collect())
    }

    /// The origin of the plugins that this tenant installs.
    pub fn own_origin(&self) -> Origin {
        Origin::of_installs_by(self.tenant)
    }

    /// The plugin with this id.
    pub async fn get(&self, id: &str) -> Result<PluginInfo> {
        let Setup { config, offers, .. } = self.listed().await?;
        Ok(PluginInfo::of(find(&offers, id)?, &config))
    }

    /// Gets a plugin from a file, the folder that it was built in, an HTTPS URL or an OCI
    /// reference. If a `digest` is given, the plugin must match it. None of its code runs.
    pub async fn fetch(&self, source: &str, digest: Option<&str>) -> Result<Proposal> {
        let fetched = Source::parse(source)?.fetch(self.host).await;
        let proposal = async { self.propose(fetched?.expecting(digest)?).await };
        proposal.await.map_err(|error| error.map_message(|why| format!("{source}: {why}")))
    }

    /// Like [`Self::fetch`], for a plugin's bytes and its signature.
    pub async fn upload(&self, component: Vec<u8>, signature: Option<String>) -> Result<Proposal> {
        let proposal =
            self.propose(Fetched { component, signature, source: None, pinned_source: None });
        proposal
            .await
            .map_err(|error| error.map_message(|why| format!("cannot install the plugin: {why}")))
    }

    /// Fetches what an installed plugin's source has now.
    pub async fn fetch_update(&self, id: &str) -> Result<Proposal> {
        let Installation { id, current, .. } = self.installation(id).await?;
        let source = current.source.ok_or_else(|| {
            Error::invalid_input(format!(
                "`{id}` was uploaded; install its new build in the same way"
            ))
        })?;
        let proposal = self.fetch(&source, None).await?;
        if proposal.plugin.id != id {
            let other = &proposal.plugin.id;
            let message =
                format!("{source} now holds `{other}`, and not `{id}`; nothing has changed");
            return Err(Error::new(ErrorCode::PluginInvalid, message));
        }
        Ok(proposal)
    }

    /// Returns to the version before the last update. A second rollback undoes the first.
    pub async fn rollback(&self, id: &str) -> Result<PluginInfo> {
        self.rollback_to(id, None, |_, _| Ok(())).await
    }

    /// Like [`Self::rollback`], but does nothing if the build with `digest` is installed already.
    /// `consent` gets the earlier build, with the permissions that the installed one lacks.
    #[doc(hidden)]
    pub async fn rollback_to(
        &self,
        id: &str,
        digest: Option<&str>,
        consent: impl FnOnce(PluginInfo, Vec<String>) -> Result<()>,
    ) -> Result<PluginInfo> {
        let now = self.installation(id).await?;
        if digest == Some(&now.current.digest) {
            return self.get(id).await;
        }
        let earlier = now.previous.clone().ok_or_else(|| {
            Error::invalid_input(format!(
                "`{}` has had no update, so there is nothing to roll back",
                now.id
            ))
        })?;
        if digest.is_some_and(|digest| digest != earlier.digest) {
            let why = format!("`{}` has changed, and that build is gone; look at it again", now.id);
            return Err(Error::new(ErrorCode::Conflict, why));
        }
        let next =
            Installation { current: earlier, previous: Some(now.current.clone()), ..now.clone() };
        let offer = Offer::installed(next.clone(), self.host.storage().for_plugins(), self.tenant)?;
        let plugin = PluginInfo::of(&offer, &self.setup().await?.config);
        let gained =
            beyond(&plugin.permissions, &Manifest::of_release(&now.current)?.permissions());
        consent(plugin, gained)?;
        self.change(&now, next, "plugin.rollback").await
    }

    /// Enables or disables a plugin. For one that is not installed, such as a bundled one, this
    /// edits the config file.
    pub async fn set_enabled(&self, id: &str, enabled: bool) -> Result<()> {
        let Setup { config, offers, .. } = self.listed().await?;
        let offer = find(&offers, id)?;
        let switch = offer.governed_by(&config).sections.plugins.switched_off(offer.id());
        let is_for_the_config =
            offer.installation.is_none() || enabled && switch == Some(Switch::Entry);
        let can_be_undone = |switch: &Switch| *switch == Switch::Entry && self.tenant.is_local();
        if let Some(switch) = switch.filter(|switch| enabled && !can_be_undone(switch)) {
            let message = format!("the config switches `{id}` off; {}", switch.undoing(offer.id()));
            return Err(Error::invalid_input(message));
        }
        if offer.installation.is_some() || !self.tenant.is_local() {
            let now = self.installation(id).await?;
            let action = if enabled { "plugin.enable" } else { "plugin.disable" };
            self.change(&now, Installation { enabled, ..now.clone() }, action).await?;
        }
        if is_for_the_config && self.tenant.is_local() {
            let path = ["plugins", "entries", offer.id(), "enabled"];
            config.save_setting(self.host.home(), &path, enabled.into())?;
        }
        Ok(())
    }

    /// Removes a plugin, with its earlier version and its state. Returns whether the config still
    /// has an entry for it.
    pub async fn remove(&self, id: &str) -> Result<bool> {
        let plugin = self.installation(id).await?;
        let id = &plugin.id;
        self.host.storage().uninstall(self.tenant, id).await?;
        self.host.storage().audit(self.tenant, "plugin.remove", json!({ "plugin": id })).await;
        self.host.storage().accounts.invalidate_stored(self.tenant);
        for digest in plugin.digests() {
            self.forget_code(digest).await;
        }
        self.write_lockfile().await?;
        Ok(self.host.config().sections.plugins.entries.contains_key(id))
    }

    /// Drops the compiled code of a plugin that the tenant no longer uses, unless another tenant
    /// has it.
    pub(crate) async fn forget_code(&self, digest: &str) {
        if let Ok(false) = self.host.storage().has_other_owner(digest, self.tenant).await {
            self.host.resources.sandbox.forget(digest);
        }
    }

    /// Ignores a tenant's config if it is invalid, so that the tenant can still manage its plugins.
    async fn setup(&self) -> Result<Setup> {
        match self.host.loader.setup(self.tenant, None).await {
            Err(error) if *error.code() == ErrorCode::InvalidConfig => {
                self.host.loader.setup(self.tenant, Some("")).await
            }
            setup => setup,
        }
    }

    /// The set-up, with the bundled connectors and providers that no other plugin replaces.
    async fn listed(&self) -> Result<Setup> {
        let (mut setup, mut more) = (self.setup().await?, self.host.resources.on_demand.all()?);
        more.retain(|offer| named(&setup.offers, offer.id()).is_none());
        let end = setup.offers.partition_point(|offer| offer.origin == Origin::Bundled);
        setup.offers.splice(end..end, more.into_iter().cloned());
        Ok(setup)
    }

    async fn change(
        &self,
        now: &Installation,
        next: Installation,
        action: &str,
    ) -> Result<PluginInfo> {
        let offer = Offer::installed(next.clone(), self.host.storage().for_plugins(), self.tenant)?;
        let setup = self.setup().await?;
        let plugin = PluginInfo::of(&offer, &setup.config);
        if next.enabled {
            self.check_loads(&offer, setup).await?;
        }
        self.store(&next, Some(now), None).await?;
        self.audit(action, &plugin).await;
        Ok(plugin)
    }

    /// Fails if the tenant's plugins would not load with `offer` among them.
    async fn check_loads(
        &self,
        offer: &Offer,
        Setup { config, mut offers, .. }: Setup,
    ) -> Result<()> {
        offers.retain(|other| other.id() != offer.id());
        offers.push(offer.clone());
        let resources = self.host.resources.clone();
        let load = move || {
            let Resources { sandbox, http, .. } = &*resources;
            Registry::of(&config, offers, sandbox, http).map(drop)
        };
        tokio::task::spawn_blocking(load).await?
    }

    async fn store(
        &self,
        next: &Installation,
        now: Option<&Installation>,
        code: Option<Vec<u8>>,
    ) -> Result<()> {
        let replaces = now.map(|now| &now.current);
        if !self.host.storage().install(self.tenant, next, replaces, code).await? {
            let message =
                format!("`{}` has just been changed by another command; try again", next.id);
            return Err(Error::new(ErrorCode::Conflict, message));
        }
        self.write_lockfile().await
    }

    async fn audit(&self, action: &str, plugin: &PluginInfo) {
        let PluginInfo { id, version, digest, permissions, .. } = plugin;
        let detail =
            json!({ "plugin": id, "version": version, "digest": digest, "grants": permissions });
        self.host.storage().audit(self.tenant, action, detail).await;
    }

    /// The plugin with this id, among those that this tenant has installed itself.
    async fn installation(&self, id: &str) -> Result<Installation> {
        let mut own = self.host.storage().installations(self.tenant).await?.into_iter();
        match own.find(|own| own.id.eq_ignore_ascii_case(id.trim())) {
            Some(own) => Ok(own),
            None => Err(not_own(find(&self.listed().await?.offers, id)?, self.tenant)),
        }
    }
}

fn find<'a>(offers: &'a [Offer], id: &str) -> Result<&'a Offer> {
    named(offers, id).ok_or_else(|| {
        let (id, known) = (text::clip(id.trim(), 100), text::list(offers.iter().map(Offer::id)));
        let message = format!("there is no plugin `{id}`; there are {known}");
        Error::new(ErrorCode::PluginNotFound, message)
    })
}

/// Of two with this id, the tenant's own.
fn named<'a>(offers: &'a [Offer], id: &str) -> Option<&'a Offer> {
    let named = offers.iter().filter(|offer| offer.id().eq_ignore_ascii_case(id.trim()));
    named.min_by_key(|offer| offer.origin != Origin::Tenant)
}

fn not_own(offer: &Offer, tenant: &TenantId) -> Error {
    let id = offer.id();
    let message = match offer.origin {
        _ if !tenant.is_local() => format!("`{id}` is the operator's plugin"),
        Origin::Bundled => format!("`{id}` is a bundled plugin, which can only be disabled"),
        _ => format!("`{id}` comes from plugins.load.paths; take it out there"),
    };
    Error::new(ErrorCode::Denied, message)
}

//! A plugin that has been fetched, and waits for consent to be installed.

use std::time::Duration;

use headstall_config::Config;
use headstall_sandbox::plugins::signature::Signer;
use headstall_sandbox::plugins::{Offer, Origin, Outline, Package, Plugin, invalid, too_large};
use headstall_types::plugin_store::{Installation, Release};
use headstall_types::quota::{self, Resource, Share};
use headstall_types::{Error, ErrorCode, Result, TenantId};
use jiff::Timestamp;

use super::source::Fetched;
use super::{PluginInfo, Plugins, named, not_own};
use crate::Host;

/// A plugin that has passed every check that needs none of its code. Nothing is compiled, run or
/// stored before [`Self::accept`].
#[non_exhaustive]
#[must_use]
pub struct Proposal {
    /// What would be installed.
    pub plugin: PluginInfo,
    /// The build that it would replace.
    pub replaces: Option<PluginInfo>,
    /// What it asks for that the installed build does not.
    pub gained: Vec<String>,
    /// What it no longer asks for.
    pub lost: Vec<String>,
    /// What to know before agreeing.
    pub warnings: Vec<String>,
    is_older: bool,
    host: Host,
    tenant: TenantId,
    offer: Offer,
    next: Installation,
    now: Option<Installation>,
}

impl Plugins<'_> {
    pub(super) async fn propose(&self, fetched: Fetched) -> Result<Proposal> {
        let (setup, tenant) = (self.setup().await?, self.tenant.clone());
        let (config, rules) = (&setup.config.clone(), setup.config.clone());
        let examined = tokio::task::spawn_blocking(move || examine(fetched, &rules));
        let (package, current, stranger) = examined.await??;
        let id = package.manifest.id.clone();
        if config.is_confined() && !package.manifest.programs.is_empty() {
            let message = "it asks for programs, which only the operator's plugins may run";
            return Err(Error::new(ErrorCode::Denied, message));
        }

        let origin = Origin::of_installs_by(&tenant);
        let old = named(&setup.offers, &id).cloned();
        if let Some(other) = old.as_ref().filter(|other| other.origin != origin) {
            return Err(invalid(format!("its id is taken: {}", not_own(other, &tenant))));
        }
        let now = old.as_ref().and_then(|old| old.installation.as_deref().cloned());
        let previous = now.as_ref().and_then(|now| match now.current.digest == current.digest {
            true => now.previous.clone(),
            false => Some(now.current.clone()),
        });
        let enabled = now.as_ref().is_none_or(|now| now.enabled);
        let next = Installation { id, enabled, current, previous };
        let offer = Offer {
            installation: Some(next.clone().into()),
            account: config.is_confined().then(|| self.host.storage().accounts.of(&tenant)),
            ..Offer::new(package, origin)
        };
        self.check_loads(&offer, setup).await?;

        let version_of = |offer: &Offer| offer.package.manifest.version.clone();
        let is_older = old.as_ref().is_some_and(|old| version_of(&offer) < version_of(old));
        let plugin = PluginInfo::of(&offer, config);
        let mut warnings = Vec::from_iter(plugin.problem.clone());
        warnings.extend(is_older.then(|| "it is older than the one that is installed".into()));
        warnings.extend(stranger.map(|key| {
            format!("it is signed by the key {key}, which is not in plugins.trustedKeys")
        }));
        warnings.extend(
            offer
                .switched_off(config)
                .map(|switch| format!("it will be switched off; {}", switch.undoing(offer.id()))),
        );
        let replaces = old.map(|old| PluginInfo::of(&old, config));
        let before = replaces.as_ref().map_or(&[][..], |old| &old.permissions);
        let (gained, lost) =
            (beyond(&plugin.permissions, before), beyond(before, &plugin.permissions));
        let host = self.host.clone();
        Ok(Proposal {
            plugin,
            replaces,
            gained,
            lost,
            warnings,
            is_older,
            host,
            tenant,
            offer,
            next,
            now,
        })
    }
}

impl Proposal {
    /// False only for an update that has the same source, keeps any signer, is not older and asks
    /// for no new permission.
    pub fn needs_consent(&self) -> bool {
        self.now.as_ref().is_none_or(|Installation { current: old, .. }| {
            let new = &self.next.current;
            !self.gained.is_empty()
                || self.is_older
                || old.digest != new.digest && old.source != new.source
                || old.signer.is_some() && old.signer != new.signer
        })
    }

    /// Whether this very build is installed, with the same signer.
    pub fn is_installed(&self) -> bool {
        self.has_same_code()
            && self.now.as_ref().is_some_and(|now| now.current.signer == self.next.current.signer)
    }

    fn has_same_code(&self) -> bool {
        self.replaces.as_ref().is_some_and(|old| old.digest == self.plugin.digest)
    }

    /// Checks a gateway tenant's quotas. Keep the returned share until the plugin is stored.
    async fn admit(&self, bytes: usize) -> Result<Option<Share>> {
        let Some(account) = &self.offer.account else { return Ok(None) };
        let (share, most) = (account.take(Resource::Installs, 1)?, account.quotas().plugins);
        let count = self.host.storage().installations(&self.tenant).await?.len();
        if self.now.is_none() && count as u64 >= most {
            return Err(quota::exceeded("plugins", most, Duration::from_secs(60)));
        }
        account.cpu.check_guests()?;
        self.host.resources.space.require_room(&self.tenant, bytes).await?;
        Ok(Some(share))
    }

    /// Compiles the plugin, sees that it starts, and installs it in one step.
    pub async fn accept(self) -> Result<PluginInfo> {
        let code = self.offer.package.component().await?.to_vec();
        let (bytes, _share) = (code.len(), self.admit(code.len()).await?);
        let (is_installed, Self { plugin, host, tenant, offer, next, now, .. }) =
            (self.has_same_code(), self);
        if !host.resources.sandbox.has_helper() {
            return Err(Error::internal("installing a plugin needs HostBuilder::helper"));
        }
        let install = async {
            Plugin::alone(&offer, &host.config(), &host.resources.sandbox, &host.resources.http)?
                .try_out()
                .await?;
            let plugins = Plugins { host: &host, tenant: &tenant };
            plugins.store(&next, now.as_ref(), Some(code)).await?;
            offer.account.iter().for_each(|account| account.stored.add_rows(bytes as u64));
            plugins.audit("plugin.install", &plugin).await;
            Ok(())
        };
        let outcome = install.await;
        let unwanted = match &outcome {
            Ok(()) if is_installed => None,
            Ok(()) => now
                .as_ref()
                .and_then(|now| now.previous.as_ref())
                .filter(|old| old.digest != plugin.digest),
            Err(_) => Some(&next.current).filter(|_| !is_installed),
        };
        if let Some(release) = unwanted {
            Plugins { host: &host, tenant: &tenant }.forget_code(&release.digest).await;
        }
        outcome.map(|()| plugin)
    }
}

/// Validates and parses a plugin. Also returns the signing key's id, if that key is not trusted.
fn examine(fetched: Fetched, config: &Config) -> Result<(Package, Release, Option<String>)> {
    let Fetched { component, signature, source, pinned_source } = fetched;
    let limit = config.sections.limits.plugin_file_mib;
    if component.len() > limit.bytes() {
        return Err(too_large(limit));
    }
    Outline::of(&component)?.check_contract()?;
    let (signer, stranger) = match Signer::of(&component, signature.as_deref(), config)? {
        Signer::Nobody => (None, None),
        Signer::Stranger(id) => (None, Some(id)),
        Signer::Trusted(key) => (Some(key), None),
    };
    let package = Package::read(component)?;
    let release = Release {
        digest: package.digest().into(),
        manifest: package.manifest.text.clone(),
        exports: package.exports.clone(),
        installed: Timestamp::now(),
        source,
        pinned_source,
        signer,
    };
    Ok((package, release, stranger))
}

pub(super) fn beyond(these: &[String], those: &[String]) -> Vec<String> {
    these.iter().filter(|line| !those.contains(line)).cloned().collect()
}

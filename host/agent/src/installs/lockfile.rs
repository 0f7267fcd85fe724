//! `plugins.lock`: the operator's installed plugins, each pinned by its digest.

use std::fs::File;
use std::path::Path;

use headstall_config::home::replace_file;
use headstall_sandbox::plugins::Manifest;
use headstall_types::{Error, ErrorCode, Result, text};
use serde::{Deserialize, Serialize};

use super::source::Source;
use super::{Plugins, Proposal, oci};

const HEADER: &str = "# `headstall plugin install THIS_FILE` installs these very builds.\n\n";
/// Enough for thousands of plugins.
const MAX_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Lockfile {
    #[serde(default)]
    plugin: Vec<Pin>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pin {
    id: String,
    version: String,
    digest: String,
    source: Option<String>,
    pinned_source: Option<String>,
}

impl Plugins<'_> {
    /// Fetches each plugin in a lockfile, and refuses any build but the one that it pins.
    pub async fn fetch_locked(&self, file: &Path) -> Result<Vec<Proposal>> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::invalid_input(format!("cannot use the lockfile {}: {cause}", file.display()))
        };
        let bytes = File::open(file).and_then(|file| text::read_at_most(file, MAX_BYTES));
        let bytes = bytes
            .map_err(|cause| unusable(&cause))?
            .ok_or_else(|| unusable(&"it is over 1 MiB"))?;
        let text = text::decode(&bytes).map_err(|cause| unusable(&cause))?;
        let Lockfile { plugin } = toml::from_str(&text).map_err(|cause| unusable(&cause))?;
        if plugin.is_empty() {
            return Err(unusable(&"it lists no plugin"));
        }
        let mut proposals = Vec::new();
        for Pin { id, digest, source, pinned_source, .. } in plugin {
            let place = pinned_source.as_ref().or(source.as_ref());
            let place = place
                .ok_or_else(|| unusable(&format_args!("`{id}` was uploaded, and has no source")))?;
            let proposal = async {
                let mut fetched =
                    Source::parse(place)?.fetch(self.host).await?.expecting(Some(&digest))?;
                // The source that is shown, and later updated from, must be the one that was used.
                let used = oci::repository(place);
                if used.is_some() && used == source.as_deref().and_then(oci::repository) {
                    fetched.source.clone_from(&source);
                }
                match self.propose(fetched).await? {
                    proposal if proposal.plugin.id == id => Ok(proposal),
                    other => Err(unusable(&format_args!("that is `{}`", other.plugin.id))),
                }
            };
            let named = |error: Error| {
                error.map_message(|why| format!("cannot install `{id}` from {place}: {why}"))
            };
            proposals.push(proposal.await.map_err(named)?);
        }
        Ok(proposals)
    }

    pub(super) async fn write_lockfile(&self) -> Result<()> {
        if !self.tenant.is_local() {
            return Ok(());
        }
        let pins = self.host.storage().installations(self.tenant).await?.into_iter().map(|own| {
            let version = Manifest::of_release(&own.current)?.version.to_string();
            let headstall_types::plugin_store::Release { digest, source, pinned_source, .. } =
                own.current;
            Ok(Pin { id: own.id, version, digest, source, pinned_source })
        });
        let text = toml::to_string(&Lockfile { plugin: pins.collect::<Result<_>>()? })
            .map_err(Error::internal)?;
        let file = self.host.home().lockfile();
        replace_file(&file, format!("{HEADER}{text}").as_bytes(), 0o644).map_err(|cause| {
            let message =
                format!("the change is made, but {} cannot be written: {cause}", file.display());
            Error::new(ErrorCode::StorageFailed, message)
        })
    }
}

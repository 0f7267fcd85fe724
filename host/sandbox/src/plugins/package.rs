//! A plugin's file: one component, with its manifest in a custom section.

use std::borrow::Cow;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use headstall_types::limits::Mib;
use headstall_types::plugin_store::{PluginStore, Release};
use headstall_types::{Error, Result, TenantId, text};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::Parser;

use super::invalid;
use super::manifest::Manifest;
use super::outline::{MANIFEST_SECTION, Outline};
use crate::Code;
use crate::contract::{PACKAGE, VERSION};

/// Makes a plugin's file from the text of its `plugin.toml` and from its code, which is a
/// component or a module built with wit-bindgen. Any manifest that it had is replaced.
pub fn pack(wasm: &[u8], manifest: &[u8]) -> Result<Vec<u8>> {
    let mut component = if Parser::is_core_wasm(wasm) {
        wit_component::ComponentEncoder::default()
            .validate(true)
            .module(wasm)
            .and_then(|mut encoder| encoder.encode())
            .map_err(|cause| invalid(format!("cannot make a component of the module: {cause:#}")))?
    } else {
        wasm.to_vec()
    };
    if let Some(old) = Outline::of(&component)?.manifests.pop().map(|(_, section)| section) {
        component.drain(old);
    }
    CustomSection { name: MANIFEST_SECTION.into(), data: manifest.into() }
        .append_to_component(&mut component);
    Package::read(component.clone())?;
    Ok(component)
}

/// A plugin whose manifest has been read.
pub struct Package {
    pub manifest: Manifest,
    /// The contract's interfaces that it exports.
    pub exports: Vec<String>,
    digest: OnceLock<String>,
    place: Place,
    /// Compiled on first use, so that an unused plugin costs nothing and cannot fail a turn.
    pub(super) code: OnceCell<Result<Code>>,
}

enum Place {
    Memory(Arc<Cow<'static, [u8]>>),
    /// In the database. The component is read only if its compiled code is not in the cache.
    Stored(Arc<dyn PluginStore>, TenantId),
}

impl Package {
    pub fn read(component: impl Into<Cow<'static, [u8]>>) -> Result<Self> {
        let component = component.into();
        let outline = Outline::of(&component)?;
        let manifest = match outline.manifests[..] {
            [(manifest, _)] => Manifest::parse(manifest)?,
            [] => {
                return Err(invalid("it has no manifest; build it with `headstall plugin build`"));
            }
            _ => return Err(invalid("it has more than one manifest; build it afresh")),
        };
        let exports = outline.interfaces();
        let is_missing = |interface: &&str| !exports.iter().any(|export| export == interface);
        if let Some(missing) = manifest.interfaces().find(is_missing) {
            return Err(invalid(format!(
                "its manifest needs the export {PACKAGE}/{missing}@{VERSION}, which its code \
                 lacks; export that, or remove its section from plugin.toml"
            )));
        }
        let place = Place::Memory(component.into());
        Ok(Self { manifest, exports, digest: OnceLock::new(), place, code: OnceCell::new() })
    }

    pub(super) fn with_digest(self, digest: &str) -> Self {
        Self { digest: digest.to_owned().into(), ..self }
    }

    pub fn stored(
        release: &Release,
        store: Arc<dyn PluginStore>,
        tenant: &TenantId,
    ) -> Result<Self> {
        Ok(Self {
            manifest: Manifest::of_release(release)?,
            exports: release.exports.clone(),
            digest: release.digest.clone().into(),
            place: Place::Stored(store, tenant.clone()),
            code: OnceCell::new(),
        })
    }

    /// The digest of the whole file.
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| match &self.place {
            Place::Memory(component) => digest_of(component),
            Place::Stored(..) => unreachable!("a stored one comes with its digest"),
        })
    }

    /// Whether its code is part of this binary.
    pub fn is_bundled(&self) -> bool {
        matches!(&self.place, Place::Memory(component) if matches!(**component, Cow::Borrowed(_)))
    }

    pub fn exports(&self, interface: &str) -> bool {
        self.exports.iter().any(|export| export == interface)
    }

    pub async fn component(&self) -> Result<Arc<Cow<'static, [u8]>>> {
        let stored = match &self.place {
            Place::Memory(component) => return Ok(component.clone()),
            Place::Stored(storage, tenant) => {
                storage.component(tenant, &self.manifest.id, self.digest()).await?
            }
        };
        let whole = stored.filter(|code| digest_of(code) == self.digest());
        whole.map(|code| Arc::new(code.into())).ok_or_else(|| {
            invalid(format!(
                "its stored code is gone, or is not {}; install it again",
                self.digest()
            ))
        })
    }
}

impl Manifest {
    pub fn of_release(release: &Release) -> Result<Self> {
        Self::parse(release.manifest.as_bytes())
    }
}

pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// The bytes of a plugin's file.
pub fn read_file(file: &Path, limit: Mib) -> Result<Vec<u8>> {
    let bytes = File::open(file).and_then(|file| text::read_at_most(file, limit.bytes()));
    bytes.map_err(invalid)?.ok_or_else(|| too_large(limit))
}

pub fn too_large(limit: Mib) -> Error {
    Error::limit(format!("it is over {limit}"), "pluginFileMib")
}

//! The plugins that are part of the binary.

use std::sync::OnceLock;

use headstall_types::Result;

use super::offer::{Offer, Origin};
use super::package::Package;

struct Bundled {
    id: &'static str,
    code: &'static [u8],
    digest: &'static str,
}

macro_rules! bundled {
    ($($id:literal),*) => {
        [$(Bundled {
            id: $id,
            code: include_bytes!(concat!("../../bundled/", $id, ".wasm")),
            digest: include_str!(concat!(env!("OUT_DIR"), "/", $id, ".digest")),
        }),*]
    };
}

static ALWAYS: [Bundled; 5] = bundled!["acp", "claude-cli", "codex", "pi", "tool-policy"];
static CONNECTORS: [Bundled; 5] = bundled!["discord", "matrix", "slack", "telegram", "whatsapp"];
static PROVIDERS: [Bundled; 6] =
    bundled!["brave", "document-extract", "google", "openai", "searxng", "web-readability"];

/// Reports what a harness does, for `plugin check`.
pub const PROBE: &[u8] = include_bytes!("../../bundled/probe.wasm");

/// The bundled connectors and providers of one host. Each is read when it is first needed, so that
/// it costs nothing until then.
#[derive(Default)]
pub struct OnDemand {
    connectors: [OnceLock<Result<Offer>>; CONNECTORS.len()],
    providers: [OnceLock<Result<Offer>>; PROVIDERS.len()],
}

impl Bundled {
    fn read(&self) -> Result<Offer> {
        Ok(Offer::new(Package::read(self.code)?.with_digest(self.digest), Origin::Bundled))
    }

    fn read_into<'a>(&self, slot: &'a OnceLock<Result<Offer>>) -> Result<&'a Offer> {
        slot.get_or_init(|| self.read()).as_ref().map_err(Clone::clone)
    }
}

impl Offer {
    /// The bundled plugins that every tenant has.
    pub fn bundled() -> Result<Vec<Self>> {
        ALWAYS.iter().map(Bundled::read).collect()
    }
}

impl OnDemand {
    pub(super) fn has(id: &str) -> bool {
        CONNECTORS.iter().chain(&PROVIDERS).any(|plugin| plugin.id == id)
    }

    pub fn all(&self) -> Result<Vec<&Offer>> {
        let slots = self.connectors.iter().chain(&self.providers);
        let all = CONNECTORS.iter().chain(&PROVIDERS).zip(slots);
        all.map(|(plugin, slot)| plugin.read_into(slot)).collect()
    }

    /// The connectors among `offers`, and then the bundled ones. The first with an id is its channel's.
    pub fn connectors_after<'a>(
        &'a self,
        offers: &'a [Offer],
    ) -> Result<impl Iterator<Item = &'a Offer>> {
        let slots = CONNECTORS.iter().zip(&self.connectors);
        let bundled: Vec<_> =
            slots.map(|(plugin, slot)| plugin.read_into(slot)).collect::<Result<_>>()?;
        Ok(offers.iter().filter(|offer| offer.package.manifest.connector.is_some()).chain(bundled))
    }

    pub fn provider(&self, id: &str) -> Result<Option<&Offer>> {
        let found = PROVIDERS.iter().zip(&self.providers).find(|(plugin, _)| plugin.id == id);
        found.map(|(plugin, slot)| plugin.read_into(slot)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundled_plugin_has_its_own_digest() {
        for plugin in ALWAYS.iter().chain(&CONNECTORS).chain(&PROVIDERS) {
            assert_eq!(plugin.digest, crate::plugins::digest_of(plugin.code), "{}", plugin.id);
        }
    }
}

//! `memory.search`, at the top of the config or in an agent.

use schemars::JsonSchema;
use serde::Deserialize;

use super::media::Candidate;
use super::{Agent, Config, Secret};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct MemorySection {
    search: MemorySearch,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct MemorySearch {
    /// `false` takes `memory_search` and `memory_get` away.
    enabled: Option<bool>,
    /// The provider of embeddings. Without one, a search goes by keywords alone.
    provider: Option<String>,
    model: Option<String>,
    remote: Remote,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Remote {
    base_url: Option<String>,
    api_key: Option<Secret>,
}

impl Config {
    pub(super) fn searches_memory(&self, agent: &Agent) -> bool {
        self.memory_levels(agent).find_map(|level| level.enabled) != Some(false)
    }

    /// OpenClaw's `local` is a model in its own process, and its `auto` takes any key that it finds.
    pub(super) fn embedder(&self, agent: &Agent) -> Option<Candidate> {
        let MemorySearch { provider, model, remote, .. } =
            self.memory_levels(agent).find(|level| level.provider.is_some())?;
        let usual = Candidate::of(provider.as_ref()?, model.as_deref());
        let Remote { base_url, api_key } = remote.clone();
        (!matches!(&*usual.provider, "none" | "local" | "auto")).then_some(Candidate {
            base_url,
            api_key,
            ..usual
        })
    }

    fn memory_levels<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = &'a MemorySearch> {
        let own = agent.scopes.iter().map(|scope| &scope.settings);
        own.flat_map(|own| [&own.memory.search, &own.memory_search])
            .chain([&self.sections.memory.search])
    }
}

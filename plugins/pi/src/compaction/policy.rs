//! When to compact, and how much to keep.

use headstall_sdk::ModelInfo;
use serde::Deserialize;

/// The plugin's own settings, which take precedence over the agent's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CompactionSettings {
    #[serde(alias = "enabled")]
    auto_compact: Option<bool>,
    reserve_tokens: Option<u64>,
    reserve_tokens_floor: u64,
    keep_recent_tokens: Option<u64>,
}

/// What the host sends with a model.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelExtra {
    /// The agent's `compaction`.
    compaction: CompactionSettings,
}

pub struct CompactionPolicy {
    pub auto_compact: bool,
    pub reserve_tokens: u64,
    pub keep_recent_tokens: u64,
}

impl CompactionPolicy {
    /// The defaults are pi's own.
    pub fn new(own: CompactionSettings, model: &ModelInfo) -> Self {
        let extra = model.extra.as_deref().and_then(|json| serde_json::from_str(json).ok());
        let ModelExtra { compaction: agents } = extra.unwrap_or_default();
        let reserve = agents.reserve_tokens.unwrap_or(16_384).max(agents.reserve_tokens_floor);
        Self {
            auto_compact: own.auto_compact.or(agents.auto_compact).unwrap_or(true),
            reserve_tokens: own.reserve_tokens.unwrap_or(reserve),
            keep_recent_tokens: own
                .keep_recent_tokens
                .or(agents.keep_recent_tokens)
                .unwrap_or(20_000),
        }
    }
}

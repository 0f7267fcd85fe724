//! An agent's `compaction`, which the host hands to the harness with each model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct CompactionSection {
    /// With `false`, a session compacts only on `/compact` and when a provider refuses its size.
    #[serde(skip_serializing_if = "Option::is_none")]
    enabled: Option<bool>,
    /// How much of the window to keep free.
    #[serde(skip_serializing_if = "Option::is_none")]
    reserve_tokens: Option<u64>,
    /// The least that `reserveTokens` comes to.
    #[serde(skip_serializing_if = "Option::is_none")]
    reserve_tokens_floor: Option<u64>,
    /// How much of the latest conversation a compaction leaves as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    keep_recent_tokens: Option<u64>,
}

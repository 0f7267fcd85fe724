//! The record of a compaction.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A compaction, with as much as its runtime knows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Compaction {
    /// What started it.
    pub trigger: CompactionTrigger,
    /// Why it failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// What the model sees in place of the dropped entries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// The first entry that leaves the context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_dropped: Option<u64>,
    /// The first entry that stays in the context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_kept: Option<u64>,
    /// The context's size before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens_before: Option<u64>,
    /// The context's size after.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens_after: Option<u64>,
}

/// What started a [`Compaction`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CompactionTrigger {
    /// The user asked.
    Manual,
    /// The context came near the model's window.
    Threshold,
    /// The provider refused a request as too long.
    Overflow,
    /// Something that this version has no name for.
    Other,
}

#[doc(hidden)]
impl Compaction {
    pub fn new(trigger: CompactionTrigger) -> Self {
        Self {
            trigger,
            failure: None,
            summary: None,
            first_dropped: None,
            first_kept: None,
            tokens_before: None,
            tokens_after: None,
        }
    }
}

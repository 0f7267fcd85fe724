//! Thinking levels, under each of OpenClaw's names for them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How hard a model should think: off, minimal, low, medium, high, xhigh or max. `off` leaves it
/// to the provider.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(try_from = "String", rename_all = "lowercase")]
#[schemars(with = "String")]
#[strum(serialize_all = "lowercase")]
pub enum Thinking {
    #[default]
    Off,
    Minimal,
    Low,
    #[strum(to_string = "medium", serialize = "adaptive")]
    Medium,
    #[strum(to_string = "high", serialize = "highest")]
    High,
    #[strum(to_string = "xhigh", serialize = "extrahigh")]
    Xhigh,
    #[strum(to_string = "max", serialize = "ultra")]
    Max,
}

impl Thinking {
    /// All but `off`, the lowest first.
    pub const LEVELS: [Self; 6] =
        [Self::Minimal, Self::Low, Self::Medium, Self::High, Self::Xhigh, Self::Max];
}

impl TryFrom<String> for Thinking {
    type Error = &'static str;

    fn try_from(level: String) -> Result<Self, Self::Error> {
        let level = level.to_lowercase().replace(['-', '_', ' '], "");
        level.parse().map_err(|_| "choose off, minimal, low, medium, high, xhigh or max")
    }
}

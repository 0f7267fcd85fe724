//! The `plugins` section.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct PluginsSection {
    pub load: Load,
    pub entries: BTreeMap<String, PluginEntry>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Load {
    /// Built plugins. Listing one accepts the grants in its manifest.
    pub paths: Vec<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct PluginEntry {
    pub enabled: Option<bool>,
    /// Makes it an error, and not a warning, that the plugin is missing.
    pub required: bool,
    pub config: Map<String, Value>,
}

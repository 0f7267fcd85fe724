//! The `models` section.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct ModelsSection {
    pub providers: BTreeMap<String, ProviderSection>,
}

/// Adds a provider, or changes a built-in one.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ProviderSection {
    pub base_url: Option<String>,
    pub api: Option<Api>,
    pub api_key: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// If any are listed, only they can be used, unless the provider is built in.
    pub models: Vec<ModelRow>,
}

/// The protocol that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Api {
    OpenaiCompletions,
    OpenaiResponses,
    AnthropicMessages,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object such as { id: \"name\" }")]
pub struct ModelRow {
    pub id: String,
    /// A label, which changes nothing.
    #[serde(rename = "name")]
    _label: Option<String>,
    pub context_window: Option<NonZeroU32>,
    pub max_tokens: Option<NonZeroU32>,
    /// Without `image` here, images are replaced by a note.
    pub input: Option<Vec<String>>,
    /// With `false`, the agent's thinking level is not sent.
    pub reasoning: Option<bool>,
}

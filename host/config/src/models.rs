//! The `models` section.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use headstall_types::Result;
use headstall_types::thinking::Thinking;
use schemars::JsonSchema;
use serde::Deserialize;

use super::openclaw::runtime::AgentRuntime;
use super::{Compat, Config, Price, Secret};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct ModelsSection {
    pub mode: CatalogUse,
    pub providers: BTreeMap<String, ProviderSection>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CatalogUse {
    /// The built-in providers are there beside those of the config.
    #[default]
    Merge,
    /// Of the built-in providers, only `openai` and `anthropic` are there without an entry.
    Replace,
}

/// Adds a provider, or changes a built-in one.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ProviderSection {
    /// Such as `http://127.0.0.1:8080/v1`.
    pub base_url: Option<String>,
    pub api: Option<ApiName>,
    pub api_key: Option<Secret>,
    /// What pays, if there is both a key and a login. By default, the login.
    pub auth: Option<Auth>,
    /// Sends the key as `Authorization: Bearer`, whatever the API.
    pub auth_header: bool,
    pub headers: BTreeMap<String, Secret>,
    pub agent_runtime: Option<AgentRuntime>,
    /// The server refuses a wrong key, so a tenant who brings one is known to pay.
    pub checks_keys: bool,
    /// The longest that a request may take, and so the longest silence too.
    pub timeout_seconds: Option<NonZeroU32>,
    /// The most output, for each model whose row does not say.
    pub max_tokens: Option<NonZeroU32>,
    /// For all of its models.
    pub compat: Compat,
    /// What to change about the catalog's models. With a `baseUrl`, only these can be used, if
    /// there are any.
    pub models: Vec<ModelRow>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Auth {
    ApiKey,
    /// The login from `headstall login`.
    Oauth,
    /// OpenClaw's, and taken for `api-key`.
    Token,
    /// OpenClaw's, and taken for `api-key`.
    AwsSdk,
}

/// The protocol that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Api {
    OpenaiCompletions,
    OpenaiResponses,
    AnthropicMessages,
    Ollama,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, strum::Display)]
#[serde(
    untagged,
    expecting = "expected `openai-completions`, `openai-responses`, `anthropic-messages` or `ollama`"
)]
pub enum ApiName {
    #[strum(transparent)]
    Spoken(Api),
    #[strum(transparent)]
    Vendor(VendorApi),
    #[strum(transparent)]
    Foreign(ForeignApi),
}

/// OpenClaw's names for the APIs of two built-in providers, which are spoken to as those are.
#[derive(Clone, Copy, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum VendorApi {
    AzureOpenaiResponses,
    GoogleGenerativeAi,
}

/// OpenClaw's other protocols. A config may hold them, and a turn that needs one fails.
#[derive(Clone, Copy, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ForeignApi {
    BedrockConverseStream,
    GithubCopilot,
    GoogleVertex,
    OpenaiChatgptResponses,
    OpenaiCodexResponses,
    PiMessages,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object such as { id: \"name\" }")]
pub struct ModelRow {
    /// The provider's name for the model.
    pub id: String,
    /// A label, which changes nothing.
    #[serde(rename = "name")]
    _label: Option<String>,
    /// In place of the provider's.
    pub api: Option<ApiName>,
    /// In place of the provider's.
    pub base_url: Option<String>,
    /// In tokens.
    pub context_window: Option<NonZeroU32>,
    /// How much of the window to use.
    pub context_tokens: Option<NonZeroU32>,
    /// The most output.
    pub max_tokens: Option<NonZeroU32>,
    /// Without `image` here, images are replaced by a note.
    pub input: Option<Vec<String>>,
    /// With `false`, the agent's thinking level is not sent.
    pub reasoning: Option<bool>,
    /// The provider's name for each thinking level, or `null` for one that the model lacks.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Option<String>>")]
    pub thinking_level_map: BTreeMap<Thinking, Option<String>>,
    #[serde(default)]
    pub cost: Price,
    #[serde(default)]
    pub compat: Compat,
    pub agent_runtime: Option<AgentRuntime>,
}

impl Api {
    /// The APIs that the model proxy accepts from programs.
    pub const PROXIED: [Self; 3] =
        [Self::OpenaiCompletions, Self::OpenaiResponses, Self::AnthropicMessages];

    /// The path that is appended to a provider's base URL.
    pub fn route(self) -> &'static str {
        match self {
            Self::OpenaiCompletions => "/chat/completions",
            Self::OpenaiResponses => "/responses",
            Self::AnthropicMessages => "/v1/messages",
            Self::Ollama => "/api/chat",
        }
    }
}

impl ApiName {
    /// The wire format, or `None` if Headstall does not support it.
    pub fn spoken(self) -> Option<Api> {
        match self {
            Self::Spoken(api) => Some(api),
            Self::Vendor(VendorApi::AzureOpenaiResponses) => Some(Api::OpenaiResponses),
            Self::Vendor(VendorApi::GoogleGenerativeAi) => Some(Api::OpenaiCompletions),
            Self::Foreign(_) => None,
        }
    }
}

#[doc(hidden)]
impl Config {
    /// The section of the provider with this id, and its key as written.
    pub fn provider(&self, id: &str) -> Option<(&str, &ProviderSection)> {
        let mut providers = self.sections.models.providers.iter();
        providers.find(|(key, _)| provider_id(key) == id).map(|(key, section)| (&**key, section))
    }

    /// Whether the operator's part of the config names a model of this provider.
    pub fn names_provider(&self, id: &str) -> bool {
        let scopes = self.agents().flat_map(|agent| &agent.scopes);
        scopes
            .filter(|scope| !scope.path.is_tenants())
            .flat_map(|scope| scope.named_models().chain(scope.model_keys()))
            .filter_map(|(_, reference)| self.expand(reference).ok())
            .any(|full| full.split_once('/').is_some_and(|(own, _)| provider_id(own) == id))
    }

    pub(super) fn check_provider_ids(&self) -> Result<()> {
        let mut seen = BTreeMap::new();
        for key in self.sections.models.providers.keys() {
            if let Some(twin) = seen.insert(provider_id(key), key) {
                let message = format!("this is the same provider as `{twin}`; merge the two");
                return Err(self.error_at(&["models", "providers", key], message));
            }
        }
        Ok(())
    }
}

pub fn provider_id(as_typed: &str) -> String {
    as_typed.trim().to_lowercase()
}

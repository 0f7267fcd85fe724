//! The providers that need no entry in the config.

use url::Url;
use wildmatch::WildMatch;

use super::Api;

pub struct BuiltIn {
    pub id: &'static str,
    /// Other names that the config may use for this provider.
    aliases: &'static [&'static str],
    pub api: Api,
    /// Absent where each customer has an address of their own.
    pub base_url: Option<&'static str>,
    /// An environment variable that overrides the address.
    pub address_variable: Option<&'static str>,
    /// The path to append to an address that has only a host.
    pub base_path: &'static str,
    /// Globs of its hosts. A provider at a matching host is treated as this one, whatever its name.
    hosts: &'static [&'static str],
    /// The environment variables that may hold the key. The first that is set wins.
    pub key_variables: &'static [&'static str],
    /// The header that takes the key, if it is not the API's usual one.
    pub key_header: Option<&'static str>,
    /// The model for a user who has its key and has chosen none: good at tools, and not its dearest.
    pub usual_model: Option<&'static str>,
    /// It runs on the user's machine, and needs no key.
    pub is_local: bool,
    /// Its name means this provider even with another address, and no harness can claim the name.
    pub is_reserved: bool,
}

const HOSTED: BuiltIn = BuiltIn {
    id: "",
    aliases: &[],
    api: Api::OpenaiCompletions,
    base_url: None,
    address_variable: None,
    base_path: "",
    hosts: &[],
    key_variables: &[],
    key_header: None,
    usual_model: None,
    is_local: false,
    is_reserved: false,
};

/// Model makers come before resellers, since a bare model name resolves to the first match.
pub static BUILT_IN: [BuiltIn; 12] = [
    BuiltIn {
        id: "anthropic",
        usual_model: Some("claude-sonnet-5-6"),
        api: Api::AnthropicMessages,
        base_url: Some("https://api.anthropic.com"),
        hosts: &["api.anthropic.com"],
        key_variables: &["ANTHROPIC_API_KEY"],
        is_reserved: true,
        ..HOSTED
    },
    BuiltIn {
        id: "openai",
        usual_model: Some("gpt-5.5"),
        api: Api::OpenaiResponses,
        base_url: Some("https://api.openai.com/v1"),
        hosts: &["api.openai.com", "*.api.openai.com"],
        key_variables: &["OPENAI_API_KEY"],
        is_reserved: true,
        ..HOSTED
    },
    BuiltIn {
        id: "google",
        usual_model: Some("gemini-pro-latest"),
        base_url: Some("https://generativelanguage.googleapis.com/v1beta/openai"),
        base_path: "/v1beta/openai",
        hosts: &["generativelanguage.googleapis.com"],
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        ..HOSTED
    },
    BuiltIn {
        id: "deepseek",
        usual_model: Some("deepseek-v4-pro"),
        base_url: Some("https://api.deepseek.com"),
        hosts: &["api.deepseek.com"],
        key_variables: &["DEEPSEEK_API_KEY"],
        ..HOSTED
    },
    BuiltIn {
        id: "mistral",
        usual_model: Some("mistral-medium-latest"),
        base_url: Some("https://api.mistral.ai/v1"),
        hosts: &["*.mistral.ai"],
        key_variables: &["MISTRAL_API_KEY"],
        ..HOSTED
    },
    BuiltIn {
        id: "moonshot",
        usual_model: Some("kimi-k3"),
        base_url: Some("https://api.moonshot.ai/v1"),
        hosts: &["api.moonshot.ai"],
        key_variables: &["MOONSHOT_API_KEY", "KIMI_API_KEY"],
        ..HOSTED
    },
    BuiltIn {
        id: "xai",
        usual_model: Some("grok-4.7"),
        api: Api::OpenaiResponses,
        base_url: Some("https://api.x.ai/v1"),
        hosts: &["api.x.ai", "*.api.x.ai"],
        key_variables: &["XAI_API_KEY"],
        ..HOSTED
    },
    BuiltIn {
        id: "groq",
        usual_model: Some("openai/gpt-oss-120b"),
        base_url: Some("https://api.groq.com/openai/v1"),
        hosts: &["api.groq.com"],
        key_variables: &["GROQ_API_KEY"],
        ..HOSTED
    },
    BuiltIn {
        id: "azure",
        aliases: &["azure-openai", "azure-openai-responses"],
        api: Api::OpenaiResponses,
        address_variable: Some("AZURE_OPENAI_ENDPOINT"),
        base_path: "/openai/v1",
        hosts: &["*.openai.azure.com", "*.cognitiveservices.azure.com"],
        key_variables: &["AZURE_OPENAI_API_KEY"],
        key_header: Some("api-key"),
        ..HOSTED
    },
    BuiltIn {
        id: "openrouter",
        usual_model: Some("anthropic/claude-sonnet-5.6"),
        base_url: Some("https://openrouter.ai/api/v1"),
        hosts: &["openrouter.ai", "*.openrouter.ai"],
        key_variables: &["OPENROUTER_API_KEY"],
        ..HOSTED
    },
    BuiltIn {
        id: "ollama",
        api: Api::Ollama,
        base_url: Some("http://127.0.0.1:11434"),
        address_variable: Some("OLLAMA_HOST"),
        key_variables: &["OLLAMA_API_KEY"],
        is_local: true,
        ..HOSTED
    },
    BuiltIn {
        id: "lmstudio",
        base_url: Some("http://127.0.0.1:1234/v1"),
        base_path: "/v1",
        key_variables: &["LM_API_TOKEN"],
        is_local: true,
        ..HOSTED
    },
];

impl BuiltIn {
    pub fn named(id: &str) -> Option<&'static Self> {
        BUILT_IN.iter().find(|own| own.id == id || own.aliases.contains(&id))
    }

    pub fn at(url: &Url) -> Option<&'static Self> {
        let host = url.host_str()?;
        BUILT_IN.iter().find(|own| own.hosts.iter().any(|glob| WildMatch::new(glob).matches(host)))
    }

    /// Whether it has one public address for everyone.
    pub fn is_hosted(&self) -> bool {
        self.base_url.is_some() && !self.is_local
    }
}

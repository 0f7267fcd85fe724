//! `compat`: how a provider or a model departs from its API. The built-in rows have this shape too.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// Some of the [`Quirks`], to be laid over others.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Map<String, Value>")]
#[schemars(with = "Quirks")]
pub struct Compat(Map<String, Value>);

/// How a provider or a model departs from its API. What is not set here comes from the catalog.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Quirks {
    /// With `false`, no tools are offered, and earlier calls are retold as text.
    pub supports_tools: bool,
    /// Whether a request can demand a tool call.
    pub supports_forced_tool_choice: bool,
    /// Whether a tool's declaration may have `strict`.
    pub supports_strict_mode: bool,
    /// The dialect of JSON Schema that tools are declared in.
    pub tool_schema_profile: Option<SchemaProfile>,
    /// Keywords to take out of every tool's schema.
    pub unsupported_tool_schema_keywords: Vec<String>,

    /// Covers `top_p` too.
    pub supports_temperature: bool,
    pub supports_temperature_while_thinking: bool,
    /// A higher temperature is lowered to this.
    pub max_temperature: Option<f64>,

    /// Whether a request can limit its output.
    pub supports_max_output_tokens: bool,
    /// What Chat Completions calls that limit.
    pub max_tokens_field: MaxTokensField,
    /// The limit to send if the harness and the config name none.
    pub default_max_tokens: Option<NonZeroU32>,

    /// Whether a request can say how hard to think, beyond whether to.
    pub supports_reasoning_effort: bool,
    /// The thinking levels that the model has. Another becomes the nearest of these.
    pub supported_reasoning_efforts: Option<Vec<String>>,
    /// The provider's own name for a level.
    pub reasoning_effort_map: BTreeMap<String, String>,
    /// How Chat Completions asks for thinking.
    pub thinking_format: ThinkingFormat,
    /// Anthropic's API takes an effort, and no budget of tokens.
    pub force_adaptive_thinking: bool,
    /// It thinks even when no level is sent.
    pub thinks_by_default: bool,
    /// Reasoning goes back only while all that came before it is unchanged.
    pub binds_reasoning_to_prefix: bool,
    /// Every assistant message needs `reasoning_content`, even another model's.
    pub requires_reasoning_content_on_assistant_messages: bool,
    /// Reasoning goes back as ordinary text.
    pub requires_thinking_as_text: bool,
    /// Stands for Gemini's signature on a call that has none.
    pub placeholder_thought_signature: Option<String>,

    /// Ids of calls must have this many letters or digits, from 9 to 40.
    pub tool_call_id_length: Option<u8>,
    /// A tool's result must name its tool.
    pub requires_tool_result_name: bool,
    /// No user message may come straight after a tool's result.
    pub requires_assistant_after_tool_result: bool,
    /// No two user messages, or assistant messages, may be neighbours.
    pub requires_alternating_roles: bool,
    /// A message's content cannot be a list of parts, and so cannot hold an image.
    pub requires_string_content: bool,
    /// A message may have no field beyond the standard ones.
    pub strict_message_keys: bool,
    /// Chat Completions gets the system prompt with the role `developer`.
    pub supports_developer_role: bool,
    /// With `false`, Responses gets the system prompt as a message.
    pub supports_instructions: bool,
    /// Older images are replaced by a note.
    pub max_images: Option<usize>,
    /// Images of other media types are replaced by a note.
    pub image_types: Option<Vec<String>>,

    /// Whether Responses is told not to store the request.
    pub supports_store: bool,
    pub supports_prompt_cache_key: bool,
    /// Puts Anthropic's cache marks in a Chat Completions request.
    pub cache_control_format: Option<CacheControlFormat>,
    /// Whether Chat Completions is asked for its usage with `stream_options`.
    pub supports_usage_in_streaming: bool,
    /// `usage.cost` in a reply is what the provider bills, in US dollars.
    pub reports_cost: bool,
    /// Sent as OpenRouter's `provider`.
    pub open_router_routing: Option<Map<String, Value>>,
    /// Sent as Vercel's `providerOptions.gateway`.
    pub vercel_gateway_routing: Option<Map<String, Value>>,
    /// Sends Z.AI's `tool_stream`.
    pub zai_tool_stream: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SchemaProfile {
    /// Every array has `items`.
    Openai,
    /// Only types, properties, enums and descriptions, with references written out.
    #[serde(alias = "gemini")]
    Basic,
    /// No patterns or large bounds, which llama.cpp cannot make a grammar of.
    Llamacpp,
    /// No bounds on lengths.
    Xai,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MaxTokensField {
    MaxTokens,
    MaxCompletionTokens,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ThinkingFormat {
    Openai,
    Openrouter,
    Deepseek,
    Together,
    Qwen,
    QwenChatTemplate,
    Zai,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CacheControlFormat {
    Anthropic,
}

/// The defaults describe a server that follows its API exactly.
impl Default for Quirks {
    fn default() -> Self {
        Self {
            supports_tools: true,
            supports_forced_tool_choice: true,
            supports_strict_mode: true,
            tool_schema_profile: None,
            unsupported_tool_schema_keywords: Vec::new(),
            supports_temperature: true,
            supports_temperature_while_thinking: true,
            max_temperature: None,
            supports_max_output_tokens: true,
            max_tokens_field: MaxTokensField::MaxTokens,
            default_max_tokens: None,
            supports_reasoning_effort: true,
            supported_reasoning_efforts: None,
            reasoning_effort_map: BTreeMap::new(),
            thinking_format: ThinkingFormat::Openai,
            force_adaptive_thinking: false,
            thinks_by_default: false,
            binds_reasoning_to_prefix: false,
            requires_reasoning_content_on_assistant_messages: false,
            requires_thinking_as_text: false,
            placeholder_thought_signature: None,
            tool_call_id_length: None,
            requires_tool_result_name: false,
            requires_assistant_after_tool_result: false,
            requires_alternating_roles: false,
            requires_string_content: false,
            strict_message_keys: false,
            supports_developer_role: false,
            supports_instructions: true,
            max_images: None,
            image_types: None,
            supports_store: true,
            supports_prompt_cache_key: false,
            cache_control_format: None,
            supports_usage_in_streaming: true,
            reports_cost: false,
            open_router_routing: None,
            vercel_gateway_routing: None,
            zai_tool_stream: false,
        }
    }
}

impl Quirks {
    /// Each of `layers` overrides those before it.
    pub fn of<'a>(layers: impl IntoIterator<Item = &'a Compat>) -> Self {
        let fields = Map::from_iter(layers.into_iter().flat_map(|layer| layer.0.clone()));
        // Each layer was validated when it was parsed, so this cannot fail.
        Self::deserialize(fields).unwrap_or_default()
    }
}

impl TryFrom<Map<String, Value>> for Compat {
    type Error = String;

    fn try_from(fields: Map<String, Value>) -> Result<Self, String> {
        let quirks: Quirks =
            serde_path_to_error::deserialize(&fields).map_err(|cause| cause.to_string())?;
        match quirks.tool_call_id_length {
            None | Some(9..=40) => Ok(Self(fields)),
            Some(_) => Err("toolCallIdLength must be from 9 to 40".into()),
        }
    }
}

//! What both of OpenAI's APIs let a client ask for, and the refusal of all else.

use std::collections::BTreeMap;
use std::fmt::Display;

use headstall_agent::{ClientOptions, ClientTool};
use headstall_types::{Error, ErrorCode, Result, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// As in OpenAI's API.
const MAX_TOOLS: usize = 128;
const MAX_SCHEMA_BYTES: usize = 64 << 10;
/// These only help OpenAI to route and to police a request, and change nothing in its answer.
const HINTS: [&str; 3] = ["prompt_cache_key", "prompt_cache_retention", "safety_identifier"];

/// The fields that a request has beside those that are read.
#[derive(Default, Deserialize)]
pub struct Others(BTreeMap<String, Value>);

/// A function that the client runs. Its arguments are always checked, whatever `strict` says.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Function {
    #[serde(default)]
    pub name: String,
    pub description: Option<String>,
    /// A JSON Schema.
    pub parameters: Option<Map<String, Value>>,
    pub strict: Option<bool>,
}

/// `auto`, `none`, `required`, or one function.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`tool_choice` must be a word or an object")]
pub enum ToolChoice {
    Mode(String),
    Named(NamedTool),
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct NamedTool {
    r#type: String,
    /// In Responses.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// In Chat Completions.
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<Function>,
}

/// A JSON Schema for the answer.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct NamedSchema {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    strict: Option<bool>,
}

/// A request's options, by the names that the two APIs share.
pub struct Asked {
    /// Each with its `type`.
    pub tools: Vec<(String, Function)>,
    pub tool_choice: Option<ToolChoice>,
    pub parallel_tool_calls: Option<bool>,
    /// The `type` of the answer's format, and its schema.
    pub format: Option<(String, NamedSchema)>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_output_tokens: Option<u32>,
    pub effort: Option<String>,
}

impl Asked {
    pub fn into_options(self) -> Result<ClientOptions> {
        let Self {
            tools,
            tool_choice,
            parallel_tool_calls,
            format,
            temperature,
            top_p,
            max_output_tokens,
            effort,
        } = self;
        for (name, value, most) in [("temperature", temperature, 2.0), ("top_p", top_p, 1.0)] {
            if value.is_some_and(|value| !(0.0..=most).contains(&value)) {
                return Err(Error::invalid_input(format!("`{name}` must be from 0 to {most}")));
            }
        }
        if max_output_tokens == Some(0) {
            return Err(Error::invalid_input("the limit on output tokens must be at least 1"));
        }
        let thinking =
            effort.map(|effort| if effort == "none" { "off".into() } else { effort }.try_into());
        let thinking = thinking
            .transpose()
            .map_err(|why| Error::invalid_input(format!("for the effort, {why}")))?;
        let mut tools = client_tools(tools)?;
        Ok(ClientOptions {
            requires_call: choose(&mut tools, tool_choice)?,
            one_call_at_a_time: parallel_tool_calls == Some(false) && !tools.is_empty(),
            answer_schema: format
                .map(|(kind, named)| answer_schema(&kind, named))
                .transpose()?
                .flatten(),
            tools,
            temperature,
            top_p,
            max_output_tokens,
            thinking,
            ..ClientOptions::default()
        })
    }
}

fn client_tools(given: Vec<(String, Function)>) -> Result<Vec<ClientTool>> {
    if given.len() > MAX_TOOLS {
        return Err(Error::invalid_input(format!("a request may have {MAX_TOOLS} tools")));
    }
    let tools = given.into_iter().map(|(kind, Function { name, description, parameters, .. })| {
        if kind != "function" {
            return Err(unsupported(format_args!("a tool of the type `{kind}`")));
        }
        let mut parameters = parameters.unwrap_or_default();
        parameters.entry("type").or_insert("object".into());
        // OpenAI refuses an object's schema that has no `properties`.
        parameters.entry("properties").or_insert(json!({}));
        Ok(ClientTool {
            name,
            description: description.unwrap_or_default(),
            parameters: parameters.into(),
        })
    });
    tools.collect()
}

/// Narrows `tools` to those that may be called, and says whether one must be.
fn choose(tools: &mut Vec<ClientTool>, choice: Option<ToolChoice>) -> Result<bool> {
    let (mode, name) = match choice {
        None => return Ok(false),
        Some(ToolChoice::Mode(mode)) => (mode, None),
        Some(ToolChoice::Named(NamedTool { r#type, name, function })) => {
            (r#type, name.or(function.map(|function| function.name)))
        }
    };
    match &*mode {
        "auto" => return Ok(false),
        "none" => {
            tools.clear();
            return Ok(false);
        }
        "required" => {}
        "function" => tools.retain(|tool| Some(&tool.name) == name.as_ref()),
        _ => return Err(unsupported(format_args!("the `tool_choice` `{mode}`"))),
    }
    match tools.is_empty() {
        true => Err(Error::invalid_input(
            "`tool_choice` asks for a call, but `tools` has no such function",
        )),
        false => Ok(true),
    }
}

fn answer_schema(
    kind: &str,
    NamedSchema { description, schema, .. }: NamedSchema,
) -> Result<Option<Value>> {
    let mut schema = match (kind, schema) {
        ("text", _) => return Ok(None),
        ("json_object", _) => return Ok(Some(json!({ "type": "object" }))),
        ("json_schema", Some(schema)) => schema,
        ("json_schema", None) => {
            return Err(Error::invalid_input("the format `json_schema` needs a `schema`"));
        }
        _ => return Err(unsupported(format_args!("the format `{kind}`"))),
    };
    schema.extend(description.map(|text| ("description".into(), text.into())));
    let schema = Value::from(schema);
    match schema.to_string().len() > MAX_SCHEMA_BYTES {
        true => Err(Error::invalid_input(format!(
            "the answer's schema is over {} KiB",
            MAX_SCHEMA_BYTES >> 10
        ))),
        false => Ok(Some(schema)),
    }
}

impl Others {
    /// Refuses them by name, but for those that ask for nothing. `within` is the path to them.
    pub fn refuse(&self, within: &str) -> Result<()> {
        let asks_for_something = |(name, value): &(&String, &Value)| {
            let usual = match name.as_str() {
                "frequency_penalty" | "presence_penalty" | "top_logprobs" if *value == 0.0 => {
                    return false;
                }
                "modalities" => json!(["text"]),
                "verbosity" => json!("medium"),
                "service_tier" => json!("default"),
                // The client is given no reasoning, so it has none to carry.
                "include" => json!(["reasoning.encrypted_content"]),
                _ => Value::Null,
            };
            let is_auto =
                *value == "auto" && ["service_tier", "truncation"].contains(&name.as_str());
            let nothing = [usual, Value::Null, json!(false), json!([]), json!({})];
            !(is_auto || nothing.contains(value) || HINTS.contains(&name.as_str()))
        };
        let names = self.0.iter().filter(asks_for_something).take(20);
        match Vec::from_iter(names.map(|(name, _)| format!("`{within}{name}`"))) {
            names if names.is_empty() => Ok(()),
            names => Err(unsupported(text::list(names))),
        }
    }
}

pub fn unsupported(what: impl Display) -> Error {
    let message = format!(
        "Headstall does not support {}; leave that out",
        text::clip_line(&what.to_string())
    );
    Error::new(ErrorCode::Unsupported, message)
}

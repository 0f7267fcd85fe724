//! A tool as each protocol declares it. Tools are most of a short request, so nothing is copied.

use headstall_config::{Api, Quirks};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::ToolSpec;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Declaration<'a> {
    Chat {
        r#type: &'static str,
        function: Function<'a>,
    },
    Responses {
        r#type: &'static str,
        #[serde(flatten)]
        function: Function<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        strict: Option<bool>,
    },
    Anthropic {
        name: &'a str,
        description: &'a str,
        input_schema: &'a RawValue,
    },
}

#[derive(Serialize)]
pub struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
}

impl<'a> Declaration<'a> {
    pub fn of(tool: &'a ToolSpec, api: Api, quirks: &Quirks) -> Self {
        let ToolSpec { name, description, parameters_json: parameters, .. } = tool;
        let function = Function { name, description, parameters };
        match api {
            Api::OpenaiCompletions | Api::Ollama => Self::Chat { r#type: "function", function },
            // Strict mode has no optional arguments.
            Api::OpenaiResponses => Self::Responses {
                r#type: "function",
                function,
                strict: quirks.supports_strict_mode.then_some(false),
            },
            Api::AnthropicMessages => {
                Self::Anthropic { name, description, input_schema: parameters }
            }
        }
    }
}

//! A request of Chat Completions.

use headstall_types::{Result, SessionId};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::routes::openai::options::{
    Asked, Function, NamedSchema, Others, ToolChoice, unsupported,
};
use crate::routes::openai::prompt::{Item, Kind, Parts, Prompt};

/// Any other setting is refused by name, unless it asks for nothing.
#[derive(Deserialize, JsonSchema)]
pub struct ChatRequest {
    /// An agent's id, or `headstall` for the session's or the default one.
    model: String,
    messages: Vec<ChatMessage>,
    /// Names the session. Without it, each request starts a new one.
    user: Option<String>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// The functions that the client runs. The agent has its own tools too.
    tools: Option<Vec<ChatTool>>,
    tool_choice: Option<ToolChoice>,
    parallel_tool_calls: Option<bool>,
    response_format: Option<ResponseFormat>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    /// For each of the turn's model requests.
    max_completion_tokens: Option<u32>,
    /// Another name for `max_completion_tokens`.
    max_tokens: Option<u32>,
    reasoning_effort: Option<String>,
    /// Only 1.
    n: Option<u32>,
    #[serde(flatten)]
    #[schemars(skip)]
    others: Others,
}

#[derive(Deserialize, JsonSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct ChatMessage {
    role: String,
    #[serde(default)]
    #[schemars(extend("default" = null))]
    content: Option<Parts>,
    name: Option<String>,
    /// In an assistant's message.
    tool_calls: Option<Vec<EarlierCall>>,
    /// In a tool's message.
    tool_call_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct EarlierCall {
    id: String,
    function: CalledFunction,
}

#[derive(Deserialize, JsonSchema)]
struct CalledFunction {
    name: String,
    arguments: String,
}

#[derive(Deserialize, JsonSchema)]
struct ChatTool {
    /// Only `function`.
    r#type: String,
    function: Option<Function>,
}

#[derive(Deserialize, JsonSchema)]
struct ResponseFormat {
    /// `text`, `json_object` or `json_schema`.
    r#type: String,
    json_schema: Option<NamedSchema>,
}

impl ChatRequest {
    pub fn is_streamed(&self) -> bool {
        self.stream == Some(true)
    }

    pub fn includes_usage(&self) -> bool {
        self.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true))
    }

    pub fn session(&self) -> Result<Option<SessionId>> {
        self.user
            .as_ref()
            .filter(|user| !user.trim().is_empty())
            .map(|user| user.parse())
            .transpose()
    }

    pub fn into_prompt(self) -> Result<Prompt> {
        self.others.refuse("")?;
        if self.n.is_some_and(|n| n != 1) {
            return Err(unsupported("an `n` other than 1"));
        }
        let tools = self.tools.into_iter().flatten();
        let asked = Asked {
            tools: tools.map(|tool| (tool.r#type, tool.function.unwrap_or_default())).collect(),
            tool_choice: self.tool_choice,
            parallel_tool_calls: self.parallel_tool_calls,
            format: self
                .response_format
                .map(|format| (format.r#type, format.json_schema.unwrap_or_default())),
            temperature: self.temperature,
            top_p: self.top_p,
            max_output_tokens: self.max_completion_tokens.or(self.max_tokens),
            effort: self.reasoning_effort,
        };
        let mut items = Vec::new();
        for ChatMessage { role, content, name, tool_calls, tool_call_id } in self.messages {
            let kind = tool_call_id
                .filter(|_| role == "tool")
                .map_or_else(|| Kind::of_role(&role), Kind::Output);
            if content.is_some() || tool_calls.is_none() {
                items.push(Item::new(kind, content)?.spoken_by(name));
            }
            let calls = tool_calls.into_iter().flatten();
            items
                .extend(calls.map(|call| {
                    Item::call(&call.id, &call.function.name, call.function.arguments)
                }));
        }
        Ok(Prompt { model: self.model, items, options: asked.into_options()? })
    }
}

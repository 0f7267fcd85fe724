//! A response, and the items of its output.

use headstall_agent::Metadata;
use headstall_types::{Error, ErrorCode, SessionId, Usage};
use schemars::JsonSchema;
use serde::Serialize;

use super::request::{ResponseTool, TextFormat};
use crate::routes::openai::options::ToolChoice;

#[derive(Clone, Serialize, JsonSchema)]
pub struct ResponseObject {
    pub id: String,
    object: &'static str,
    created_at: i64,
    model: String,
    pub status: ResponseStatus,
    pub output: Vec<OutputItem>,
    pub error: Option<ResponseError>,
    pub incomplete_details: Option<IncompleteDetails>,
    pub usage: Option<ResponseUsage>,
    pub instructions: Option<String>,
    pub previous_response_id: Option<String>,
    pub conversation: Option<ConversationId>,
    pub store: bool,
    pub tools: Vec<ResponseTool>,
    pub tool_choice: ToolChoice,
    pub parallel_tool_calls: bool,
    text: ResponseText,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_output_tokens: Option<u32>,
    pub metadata: Metadata,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ResponseStatus {
    InProgress,
    Completed,
    Incomplete,
    Failed,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum OutputItem {
    Message {
        id: String,
        status: ResponseStatus,
        role: &'static str,
        content: Vec<OutputText>,
    },
    FunctionCall {
        id: String,
        status: ResponseStatus,
        call_id: String,
        name: String,
        arguments: String,
    },
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct OutputText {
    r#type: &'static str,
    text: String,
    /// Always empty.
    annotations: Vec<String>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct ResponseError {
    /// `rate_limit_exceeded` or `server_error`. The message starts with Headstall's own code.
    code: &'static str,
    message: String,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct IncompleteDetails {
    pub reason: &'static str,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct ConversationId {
    pub id: SessionId,
}

#[derive(Clone, Serialize, JsonSchema)]
struct ResponseText {
    format: TextFormat,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct ResponseUsage {
    input_tokens: u64,
    input_tokens_details: InputTokens,
    output_tokens: u64,
    output_tokens_details: OutputTokens,
    total_tokens: u64,
}

#[derive(Clone, Serialize, JsonSchema)]
struct InputTokens {
    cached_tokens: u64,
    cache_write_tokens: u64,
}

#[derive(Clone, Serialize, JsonSchema)]
struct OutputTokens {
    /// Always 0, since reasoning is not counted apart from the rest of the output.
    reasoning_tokens: u64,
}

impl ResponseObject {
    pub fn new(model: String, format: TextFormat) -> Self {
        Self {
            id: String::new(),
            object: "response",
            created_at: jiff::Timestamp::now().as_second(),
            model,
            status: ResponseStatus::InProgress,
            output: Vec::new(),
            error: None,
            incomplete_details: None,
            usage: None,
            instructions: None,
            previous_response_id: None,
            conversation: None,
            store: true,
            tools: Vec::new(),
            tool_choice: ToolChoice::Mode("auto".into()),
            parallel_tool_calls: true,
            text: ResponseText { format },
            temperature: None,
            top_p: None,
            max_output_tokens: None,
            metadata: Metadata::new(),
        }
    }
}

impl From<String> for OutputText {
    fn from(text: String) -> Self {
        Self { r#type: "output_text", text, annotations: Vec::new() }
    }
}

impl From<&Error> for ResponseError {
    fn from(error: &Error) -> Self {
        let is_limit = matches!(error.code(), ErrorCode::QuotaExceeded | ErrorCode::RateLimited);
        let code = if is_limit { "rate_limit_exceeded" } else { "server_error" };
        Self { code, message: format!("{}: {error}", error.code()) }
    }
}

impl From<Usage> for ResponseUsage {
    fn from(Usage { input, output, cache_read, cache_write, .. }: Usage) -> Self {
        Self {
            input_tokens: input,
            input_tokens_details: InputTokens {
                cached_tokens: cache_read,
                cache_write_tokens: cache_write,
            },
            output_tokens: output,
            output_tokens_details: OutputTokens { reasoning_tokens: 0 },
            total_tokens: input + output,
        }
    }
}

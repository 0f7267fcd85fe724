//! Tool calls and their results.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Content;

/// A request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique in its session.
    pub id: String,
    /// The tool.
    pub name: String,
    /// As the model wrote them, so not always valid JSON.
    pub arguments: String,
}

/// The one answer to a [`ToolCall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's id.
    pub call_id: String,
    /// What the model reads.
    pub content: Vec<Content>,
    /// The call was malformed, blocked or interrupted, or the tool failed.
    pub is_error: bool,
    /// The arguments as hooks left them, if they changed any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewritten_arguments: Option<String>,
    /// Why it is an error, unless the tool itself failed or the call was malformed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<CallCause>,
}

/// What kept a call from running, or from ending.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallCause {
    /// A hook or a rule refused it.
    Blocked,
    /// The user did not approve it.
    Denied,
    /// It needed approval, and no answer came.
    Unanswered,
    /// The turn ended first. It may have run in part or in whole.
    Stopped,
}

#[doc(hidden)]
impl ToolCall {
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }

    /// The longest id that OpenAI's Chat Completions takes.
    pub const MAX_ID_BYTES: usize = 40;

    /// The longest name that OpenAI takes.
    pub const MAX_NAME_BYTES: usize = 64;
}

#[doc(hidden)]
impl ToolResult {
    pub fn new(call_id: String, content: Vec<Content>, is_error: bool) -> Self {
        Self { call_id, content, is_error, rewritten_arguments: None, cause: None }
    }

    pub fn error(call_id: &str, text: impl Into<Content>) -> Self {
        Self::new(call_id.into(), vec![text.into()], true)
    }

    /// A placeholder result for a call that never returned one.
    pub fn interrupted(call_id: &str) -> Self {
        let text = "The call was interrupted, and has no result. It may have run in part or in \
                    whole, so check before you repeat it.";
        Self { cause: Some(CallCause::Stopped), ..Self::error(call_id, text) }
    }
}

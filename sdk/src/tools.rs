//! The host's dynamic tools. Needs `tools = true` under `[grants]`.

use futures_util::future::join_all;
use serde::de::DeserializeOwned;

pub use crate::wit::tools::{call, list, offered, repair};
use crate::{Part, Result, ToolCall, ToolResult};

/// Runs `calls` together, and returns their results in the same order.
pub async fn call_all(calls: Vec<ToolCall>) -> Result<Vec<ToolResult>> {
    join_all(calls.into_iter().map(call)).await.into_iter().collect()
}

impl ToolCall {
    /// A call of the harness's own. `id` must be new to the session.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), extra: None }
    }

    /// A call of the harness's own, under a random id.
    pub fn fresh(name: impl Into<String>, arguments: impl ToString) -> Self {
        Self::new(format!("own_{:016x}", crate::random::next_u64()), name, arguments.to_string())
    }

    /// Reads the arguments as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.arguments)?)
    }
}

impl ToolResult {
    /// The result's text, without its images.
    pub fn text(&self) -> String {
        Part::join_text(&self.content)
    }
}

impl Part {
    /// The text among `parts`, joined by line breaks.
    pub fn join_text(parts: &[Self]) -> String {
        let texts = parts.iter().filter_map(|part| match part {
            Self::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

//! What was left out of a request, or changed in it, so that its provider would accept it.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::thinking::Thinking;

/// A change to what a model is sent, after which it took a request that it had refused. The
/// history itself stays as it is. The numbers are ids of entries.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "without", rename_all = "snake_case")]
pub enum Repair {
    Reasoning {
        until: u64,
    },
    /// Those that the user sent from `turn_start` on are kept, since the turn is about them.
    Images {
        until: u64,
        turn_start: u64,
    },
    /// Calls and their results are retold as text.
    ToolCalls {
        until: u64,
    },
    /// What a turn that failed has left behind.
    Unanswered {
        first: u64,
        last: u64,
    },
    Temperature,
    ForcedToolChoice,
    FullSchemas,
    /// The agent's `level` is sent as `instead`.
    ThinkingLevel {
        level: Thinking,
        instead: Thinking,
    },
    OutputLimit,
    StreamOptions,
    Tools,
}

impl Repair {
    /// Completes "the request was sent …".
    pub fn list(repairs: &[Self]) -> String {
        crate::text::list(repairs.iter().map(Self::to_string))
    }
}

impl Display for Repair {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Reasoning { .. } => "without old reasoning",
            Self::Images { .. } => "without old images",
            Self::ToolCalls { .. } => "with old tool calls as text",
            Self::Unanswered { .. } => "without the messages of a turn that failed",
            Self::Temperature => "without a temperature",
            Self::ForcedToolChoice => "without the demand for a tool call",
            Self::FullSchemas => "with simpler schemas for tools",
            Self::ThinkingLevel { instead: Thinking::Off, .. } => "without a thinking level",
            Self::ThinkingLevel { instead, .. } => return write!(out, "with thinking {instead}"),
            Self::OutputLimit => "with the provider's own limit on output",
            Self::StreamOptions => "without stream_options",
            Self::Tools => "without tools",
        })
    }
}

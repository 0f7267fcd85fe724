//! What a session's history holds. The JSON form of these types is the storage format.

mod compaction;
mod content;
mod image;
mod repair;
mod reply;
mod tool_call;
mod usage;

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::compaction::{Compaction, CompactionTrigger};
pub use self::content::Content;
pub use self::image::Image;
pub use self::repair::Repair;
pub use self::reply::{Block, Reply, ReplyPart};
pub use self::tool_call::{CallCause, ToolCall, ToolResult};
pub use self::usage::{Dollars, Usage, to_dollars, to_units};
use crate::Origin;

/// Added to the size of each message and each part of one, so that empty ones count too.
const OVERHEAD_BYTES: usize = 64;

/// A rough average for English text and for code.
pub const BYTES_IN_A_TOKEN: usize = 4;
/// About the most tokens that a provider charges for one image.
const IMAGE_TOKENS: usize = 1_600;

/// For the wildcard arm of a match on one of these enums. They are non-exhaustive only for the
/// library's users: Headstall's own crates are released together, and match every variant.
pub fn unknown_variant() -> ! {
    unreachable!("a variant of a message type has no arm here")
}

/// One item of a session's history.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Entry {
    /// The order of writing, from 1.
    pub id: u64,
    /// When it was written.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// A harness said so; the host did not see it happen.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reported: bool,
    /// Who sent it, if it is a prompt.
    #[serde(default, skip_serializing_if = "Origin::is_user")]
    pub origin: Origin,
    /// What it says.
    #[serde(flatten)]
    pub message: Arc<Message>,
}

#[doc(hidden)]
impl Entry {
    /// What an entry takes in memory beside its text.
    pub const OVERHEAD_BYTES: usize = 640;

    pub fn new(id: u64, at: Timestamp, reported: bool, message: Arc<Message>) -> Self {
        Self { id, at, reported, origin: Origin::User, message }
    }
}

/// What an [`Entry`] says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// A prompt.
    #[non_exhaustive]
    User {
        /// Its text and images.
        content: Vec<Content>,
    },
    /// A model's reply.
    Assistant(Reply),
    /// The result of a tool call.
    Tool(ToolResult),
    /// A harness's report that it compacted the context.
    Compaction(Compaction),
}

impl Message {
    /// The tool calls in a reply.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        let blocks = if let Self::Assistant(reply) = self { &reply.content[..] } else { &[] };
        blocks.iter().filter_map(Block::call)
    }
}

#[doc(hidden)]
impl Message {
    pub fn user(content: Vec<Content>) -> Self {
        Self::User { content }
    }

    pub fn reply(&self) -> Option<&Reply> {
        if let Self::Assistant(reply) = self { Some(reply) } else { None }
    }

    /// The text and images of a prompt or of a tool's result.
    pub fn content(&self) -> &[Content] {
        match self {
            Self::User { content } | Self::Tool(ToolResult { content, .. }) => content,
            Self::Assistant(_) | Self::Compaction(_) => &[],
        }
    }

    pub fn content_mut(&mut self) -> Option<&mut Vec<Content>> {
        match self {
            Self::User { content } | Self::Tool(ToolResult { content, .. }) => Some(content),
            Self::Assistant(_) | Self::Compaction(_) => None,
        }
    }

    pub fn has_images(&self) -> bool {
        self.content().iter().any(|piece| piece.image().is_some())
    }

    /// Applies `edit` to each piece of free text in the message.
    pub fn edit_text(&mut self, edit: impl Fn(&mut String)) {
        match self {
            Self::User { content } => {
                content.iter_mut().filter_map(Content::text_mut).for_each(edit)
            }
            Self::Tool(ToolResult { content, rewritten_arguments, .. }) => {
                content
                    .iter_mut()
                    .filter_map(Content::text_mut)
                    .chain(rewritten_arguments)
                    .for_each(edit);
            }
            Self::Assistant(reply) => {
                reply.content.iter_mut().for_each(|block| block.edit_text(&edit))
            }
            Self::Compaction(Compaction { summary, failure, .. }) => {
                summary.iter_mut().chain(failure).for_each(edit);
            }
        }
    }

    /// An estimate of the message's size in tokens.
    pub fn tokens(&self) -> usize {
        match self {
            Self::User { content } | Self::Tool(ToolResult { content, .. }) => {
                let pieces = content.iter().map(|piece| match piece {
                    Content::Text { text } => (OVERHEAD_BYTES + text.len()) / BYTES_IN_A_TOKEN,
                    Content::Image(_) => IMAGE_TOKENS,
                });
                pieces.sum()
            }
            Self::Assistant(_) | Self::Compaction(_) => self.size() / BYTES_IN_A_TOKEN,
        }
    }

    /// About how many bytes it takes to hold or send.
    pub fn size(&self) -> usize {
        let own = match self {
            Self::User { content } => Content::size(content),
            Self::Tool(result) => {
                Content::size(&result.content)
                    + result.rewritten_arguments.as_ref().map_or(0, String::len)
            }
            Self::Assistant(reply) => reply.content.iter().map(Block::size).sum(),
            Self::Compaction(compaction) => compaction.summary.as_ref().map_or(0, String::len),
        };
        OVERHEAD_BYTES + own
    }
}

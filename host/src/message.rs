//! What a session's history holds. The JSON form of these types is the storage format.

use std::ops::AddAssign;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Error, Result};

/// Counted for each message and each piece of one, so that empty ones add up too.
const OVERHEAD_BYTES: usize = 64;

/// One item of a session's history.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// The order of writing, from 1.
    pub id: u64,
    /// When it was written.
    pub at: Timestamp,
    /// A harness said so; the host did not see it happen.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reported: bool,
    /// What it says.
    #[serde(flatten)]
    pub message: Arc<Message>,
}

/// What an [`Entry`] says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// A prompt.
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

/// A piece of a prompt or of a tool's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text {
        /// The text itself.
        text: String,
    },
    /// A picture.
    Image(Image),
}

/// A picture in a format that every provider takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub(crate) media_type: String,
    /// In base64, as it is stored and sent.
    pub(crate) data: String,
}

/// A model's reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// Its pieces, in order.
    pub content: Vec<Block>,
    /// `provider/model`, unless a harness reported the reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What the request cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// A piece of a [`Reply`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// What the model said.
    #[serde(flatten)]
    pub part: ReplyPart,
    /// Fields that the same model wants back with this piece, such as a signature.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(crate) carry: Map<String, Value>,
}

/// What a [`Block`] says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReplyPart {
    /// Words for the user.
    Text {
        /// The words.
        text: String,
    },
    /// Thought before the answer.
    Reasoning {
        /// What the provider lets its callers read of it.
        text: String,
    },
    /// A request to run a tool.
    ToolCall(ToolCall),
}

/// A request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
}

/// A compaction, with as much as its runtime knows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compaction {
    /// What started it.
    pub trigger: CompactionTrigger,
    /// Why it failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// What the model sees in place of the dropped entries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// The first entry that stays in the context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_kept: Option<u64>,
    /// The context's size before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens_before: Option<u64>,
    /// The context's size after.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens_after: Option<u64>,
}

/// What started a [`Compaction`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CompactionTrigger {
    /// The user asked.
    Manual,
    /// The context came near the model's window.
    Threshold,
    /// The provider refused a request as too long.
    Overflow,
    /// Something that this version has no name for.
    Other,
}

/// Tokens, as providers counted them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Whole prompts, including what was read from or written to a cache.
    pub input: u64,
    /// Whole replies, including reasoning.
    pub output: u64,
    /// The part of `input` that was read from a cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_read: u64,
    /// The part of `input` that was written to a cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write: u64,
}

fn is_zero(tokens: &u64) -> bool {
    *tokens == 0
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
    }
}

impl Message {
    /// The tool calls in a reply.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        let blocks = if let Self::Assistant(reply) = self { &reply.content[..] } else { &[] };
        blocks.iter().filter_map(Block::call)
    }

    /// About how many bytes it takes to hold or send.
    pub(crate) fn size(&self) -> usize {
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

impl Content {
    /// The text among `content`, joined by line breaks, with a mark for each image.
    pub fn describe(content: &[Self]) -> String {
        let pieces = content.iter().map(|piece| match piece {
            Self::Text { text } => text,
            Self::Image(_) => "[image]",
        });
        pieces.collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn text_mut(&mut self) -> Option<&mut String> {
        if let Self::Text { text } = self { Some(text) } else { None }
    }

    pub(crate) fn size(content: &[Self]) -> usize {
        let sizes = content.iter().map(|piece| match piece {
            Self::Text { text } => OVERHEAD_BYTES + text.len(),
            Self::Image(image) => OVERHEAD_BYTES + image.data.len(),
        });
        sizes.sum()
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::Text { text }
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Image {
    /// The largest image: 5 MiB in base64, which is as much as every provider takes.
    pub const MAX_BYTES: usize = (5 << 20) / 4 * 3;

    /// Takes the bytes of a PNG, JPEG, GIF or WebP file.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let Some(media_type) = Self::media_type_of(bytes) else {
            return Err(Error::invalid_input("it is not a PNG, JPEG, GIF or WebP image"));
        };
        if bytes.len() > Self::MAX_BYTES {
            let limit = Self::MAX_BYTES >> 10;
            return Err(Error::invalid_input(format!("it is over {limit} KiB; scale it down")));
        }
        Ok(Self { media_type: media_type.into(), data: BASE64_STANDARD.encode(bytes) })
    }

    pub(crate) fn media_type_of(bytes: &[u8]) -> Option<&'static str> {
        let media_type = infer::get(bytes)?.mime_type();
        matches!(media_type, "image/png" | "image/jpeg" | "image/gif" | "image/webp")
            .then_some(media_type)
    }
}

impl Reply {
    /// The words for the user, a paragraph for each block.
    pub fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|block| match &block.part {
            ReplyPart::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }

    pub(crate) fn of(part: ReplyPart) -> Self {
        Self { content: vec![part.into()], ..Self::default() }
    }
}

impl Block {
    pub(crate) fn call(&self) -> Option<&ToolCall> {
        if let ReplyPart::ToolCall(call) = &self.part { Some(call) } else { None }
    }

    fn size(&self) -> usize {
        let carried: usize = self.carry.values().filter_map(Value::as_str).map(str::len).sum();
        OVERHEAD_BYTES
            + carried
            + match &self.part {
                ReplyPart::Text { text } | ReplyPart::Reasoning { text } => text.len(),
                ReplyPart::ToolCall(call) => call.id.len() + call.name.len() + call.arguments.len(),
            }
    }
}

impl From<ReplyPart> for Block {
    fn from(part: ReplyPart) -> Self {
        Self { part, carry: Map::new() }
    }
}

impl ToolCall {
    /// The longest id that OpenAI's Chat Completions takes.
    pub(crate) const MAX_ID_BYTES: usize = 40;
    /// The longest name that OpenAI takes.
    pub(crate) const MAX_NAME_BYTES: usize = 64;
}

impl ToolResult {
    pub(crate) fn error(call_id: &str, text: impl Into<Content>) -> Self {
        let content = vec![text.into()];
        Self { call_id: call_id.into(), content, is_error: true, rewritten_arguments: None }
    }

    /// Stands for a result that never came.
    pub(crate) fn interrupted(call_id: &str) -> Self {
        let text = "The call was interrupted, and has no result. It may have run in part or in \
                    whole, so check before you repeat it.";
        Self::error(call_id, text)
    }
}

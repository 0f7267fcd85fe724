//! The parts of a user's message or of a tool's result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Image, OVERHEAD_BYTES};

/// A piece of a prompt or of a tool's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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

impl Content {
    /// The text among `content`, joined by line breaks, with a mark for each image.
    pub fn describe(content: &[Self]) -> String {
        let pieces = content.iter().map(|piece| match piece {
            Self::Text { text } => text,
            Self::Image(_) => "[image]",
        });
        pieces.collect::<Vec<_>>().join("\n")
    }
}

#[doc(hidden)]
impl Content {
    pub fn image(&self) -> Option<&Image> {
        if let Self::Image(image) = self { Some(image) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text { text } = self { Some(text) } else { None }
    }

    pub fn text_mut(&mut self) -> Option<&mut String> {
        if let Self::Text { text } = self { Some(text) } else { None }
    }

    pub fn size(content: &[Self]) -> usize {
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

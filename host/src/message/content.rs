use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::OVERHEAD_BYTES;
use crate::{Error, Result};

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

//! Images, checked and scaled to what providers accept.

use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use image::ImageFormat::{self, Gif, Jpeg, Png, WebP};
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// 5 MiB in base64, which is as much as every provider takes.
const MAX_SENT_BYTES: usize = (5 << 20) / 4 * 3;
/// Anthropic refuses a longer side once a request has many images.
const MAX_SIDE: u32 = 2_000;
/// A photo of 64 megapixels.
const MAX_DECODED_BYTES: u64 = 256 << 20;

/// A picture that every provider takes.
///
/// One that a provider refused would stay in the history and fail every later turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    #[doc(hidden)]
    pub media_type: String,
    /// In base64, as it is stored and sent.
    #[doc(hidden)]
    pub data: String,
}

impl Image {
    /// The largest file that [`Self::new`] takes.
    pub const MAX_BYTES: usize = 64 << 20;

    /// The bytes of its file.
    pub fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&self.data).unwrap_or_default()
    }

    /// Checks a PNG, JPEG, GIF or WebP file, and scales it down if it is too large to send. This
    /// blocks while it decodes.
    pub fn new(file: &[u8]) -> Result<Self> {
        let format = Self::format_of(file)?;
        if file.len() > Self::MAX_BYTES {
            return Err(Error::invalid_input(format!("it is over {} MiB", Self::MAX_BYTES >> 20)));
        }
        let unusable =
            |cause| Error::invalid_input(format!("the image cannot be decoded ({cause})"));
        let picture = decode(file, format).map_err(unusable)?;
        if picture.width().max(picture.height()) <= MAX_SIDE && file.len() <= MAX_SENT_BYTES {
            return Self::undecoded(file);
        }
        Self::undecoded(&shrink(&picture, format).map_err(unusable)?)
    }
}

#[doc(hidden)]
impl Image {
    /// Checks only the format and the size, for an image that is sent and never stored.
    pub fn undecoded(file: &[u8]) -> Result<Self> {
        let media_type = Self::format_of(file)?.to_mime_type().into();
        if file.len() > MAX_SENT_BYTES {
            let limit = MAX_SENT_BYTES >> 10;
            return Err(Error::invalid_input(format!("it is over {limit} KiB; scale it down")));
        }
        Ok(Self { media_type, data: BASE64_STANDARD.encode(file) })
    }

    /// About how much memory [`Self::new`] takes: the pixels, and a copy to turn or scale them.
    pub fn memory_to_decode(file: &[u8]) -> usize {
        let reader =
            Self::format_of(file).map(|format| ImageReader::with_format(Cursor::new(file), format));
        let decoder = reader.ok().and_then(|reader| reader.into_decoder().ok());
        2 * decoder.map_or(0, |decoder| decoder.total_bytes().min(MAX_DECODED_BYTES)) as usize
    }

    pub fn format_of(file: &[u8]) -> Result<ImageFormat> {
        match image::guess_format(file) {
            Ok(format @ (Png | Jpeg | Gif | WebP)) => Ok(format),
            _ => Err(Error::invalid_input("it is not a PNG, JPEG, GIF or WebP image")),
        }
    }
}

fn decode(file: &[u8], format: ImageFormat) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::with_format(Cursor::new(file), format).into_decoder()?;
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    limits.reserve(decoder.total_bytes())?;
    // Re-encoding drops the orientation tag, so apply the rotation to the pixels.
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

/// PNG keeps a screenshot's text sharp, and JPEG keeps a photo small.
fn shrink(picture: &DynamicImage, format: ImageFormat) -> ImageResult<Vec<u8>> {
    let encode = |picture: DynamicImage, format| {
        let mut file = Vec::new();
        picture.write_to(Cursor::new(&mut file), format).map(|()| file)
    };
    let small = picture.thumbnail(picture.width().min(MAX_SIDE), picture.height().min(MAX_SIDE));
    let lossless = (format != Jpeg).then(|| encode(small.clone(), Png)).transpose()?;
    match lossless.filter(|file| file.len() <= MAX_SENT_BYTES) {
        Some(file) => Ok(file),
        None => encode(small.into_rgb8().into(), Jpeg),
    }
}

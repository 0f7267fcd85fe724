//! Reading and bounding untrusted text.

use std::borrow::Cow;
use std::io::{self, Read};

use encoding_rs::DecoderResult;

/// The most that is kept of a reason or an error message from a plugin or a provider.
const MAX_MESSAGE_BYTES: usize = 2_000;
/// The most that is kept of a plugin's answer to a command: many screens of text.
const MAX_ANSWER_BYTES: usize = 256 << 10;

/// Bytes that are not text in an encoding that Headstall reads.
#[derive(Debug, thiserror::Error)]
#[error("line {line} is not UTF-8 text; save it as UTF-8")]
pub struct NotText {
    pub line: usize,
}

/// Text from a file as people save it: UTF-8, or whatever its byte-order mark says.
pub fn decode(bytes: &[u8]) -> Result<String, NotText> {
    decode_start(bytes, false)
}

/// Like [`decode`], for bytes that may be cut off within a character.
pub fn decode_start(bytes: &[u8], is_cut: bool) -> Result<String, NotText> {
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(room.unwrap_or_default());
    let (end, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, !is_cut);
    // UTF-16 without a byte-order mark decodes as valid UTF-8 that is full of zeros.
    let fault = text.find('\0').or((end != DecoderResult::InputEmpty).then_some(text.len()));
    match fault {
        Some(offset) => Err(NotText { line: line_at(&text, offset) }),
        None => Ok(text),
    }
}

/// Like [`decode`], with U+FFFD for invalid bytes. Use it for text that is not written back.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The bytes exactly, with any byte-order mark, for text that will be written back.
pub fn decode_exact(bytes: &[u8]) -> Result<&str, NotText> {
    str::from_utf8(bytes).map_err(|cause| NotText { line: line_at(bytes, cause.valid_up_to()) })
}

/// The line, from 1, that has the byte at `offset`.
pub fn line_at(text: impl AsRef<[u8]>, offset: usize) -> usize {
    text.as_ref().iter().take(offset).filter(|byte| **byte == b'\n').count() + 1
}

/// All of `source`, or `None` if it has more than `limit` bytes.
pub fn read_at_most(source: impl Read, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    source.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// `text`, cut after `limit` bytes with a mark that says so.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)]).into()
}

pub fn clip_message(text: &str) -> String {
    clip(text.trim(), MAX_MESSAGE_BYTES).into_owned()
}

/// Like [`clip_message`], on one line.
pub fn clip_line(text: &str) -> String {
    one_line(&clip_message(text))
}

/// Clips a plugin's answer to a command.
pub fn clip_answer(text: &str) -> String {
    clip(text, MAX_ANSWER_BYTES).into_owned()
}

/// `a, b, c`, or `none`.
pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

/// Whether `text` has 1 to `limit` letters, digits, `_` and `-`, as providers demand of names.
pub fn is_plain_name(text: &str, limit: usize) -> bool {
    (1..=limit).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}

/// `text` with each run of white space, line breaks too, as one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `text` with `_` for each character that a plain name may not have.
pub fn plain_name(text: &str) -> String {
    text.trim().replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}

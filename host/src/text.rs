//! Reading and bounding untrusted text.

use std::borrow::Cow;
use std::io::{self, Read};

/// The most that is kept of a reason or an error message from a plugin or a provider.
const MAX_MESSAGE_BYTES: usize = 2_000;
/// Many screens.
const MAX_ANSWER_BYTES: usize = 256 << 10;

/// Text from a file as people save it: UTF-8, or whatever its byte-order mark says.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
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

/// For what a plugin answers to a command.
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

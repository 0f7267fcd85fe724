//! What the bundled connectors share.

pub mod markup;

use headstall_sdk::connector::OutgoingFile;
use headstall_sdk::http::{FormFile, Request, Response};
use headstall_sdk::{Error, code};
use serde_json::Value;

/// Reads JSON loosely, so that one update of an unknown shape cannot hold up the others.
pub trait Loose {
    /// A string, or a number as text. `None` for anything else, and for an empty string.
    fn some_text(&self) -> Option<String>;

    /// An array's items. Anything else has none.
    fn items(&self) -> &[Value];

    fn text(&self) -> String {
        self.some_text().unwrap_or_default()
    }
}

impl Loose for Value {
    fn some_text(&self) -> Option<String> {
        match self {
            Self::String(text) if !text.is_empty() => Some(text.clone()),
            Self::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}

/// The body of a response, or null if that is no JSON.
pub fn json_of(response: &Response) -> Value {
    serde_json::from_slice(&response.body).unwrap_or_default()
}

/// `object` without its fields that are null, which most platforms refuse.
pub fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|all| all.retain(|_, field| !field.is_null()));
    object
}

/// `text` as one step of a URL's path, or as a value of its query.
pub fn encoded(text: &str) -> String {
    String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())).replace('+', "%20")
}

/// At most `limit` UTF-16 units of `text`.
pub fn clipped(text: &str, limit: usize) -> String {
    let mut used = 0;
    let fits = |letter: &char| {
        used += letter.len_utf16();
        used <= limit
    };
    text.chars().take_while(fits).collect()
}

pub fn with_method(method: &str, request: Request) -> Request {
    Request { method: method.into(), ..request }
}

pub fn wrong_setting(message: impl Into<String>) -> Error {
    Error::new(code::INVALID_CONFIG, message)
}

pub fn unsupported() -> Error {
    Error::new(code::REJECTED, "this connector cannot send that")
}

/// A POST of `fields`, and of `file` as `field`.
pub fn upload(url: String, fields: &[(&str, String)], field: &str, file: &OutgoingFile) -> Request {
    let OutgoingFile { name, media_type, data } = file;
    Request::form(url, fields, &[FormFile { field, name, media_type, data }])
}

/// Platforms show Opus in Ogg, and nothing else, as a voice note.
pub fn is_voice_note(file: &OutgoingFile) -> bool {
    file.media_type == "audio/ogg" && file.data.get(28..36) == Some(b"OpusHead")
}

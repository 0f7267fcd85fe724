//! What the bundled connectors share.

pub mod markup;

use headstall_sdk::connector::OutgoingFile;
use headstall_sdk::http::{Request, Response};
use headstall_sdk::{Error, code, random};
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

/// A POST of `fields`, and of `file` as the field `name`.
pub fn upload(url: String, fields: &[(&str, String)], name: &str, file: &OutgoingFile) -> Request {
    let boundary = format!("{:016x}{:016x}", random::next_u64(), random::next_u64());
    let opening = |name| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"");
    let fields =
        fields.iter().map(|(name, value)| format!("{}\r\n\r\n{value}\r\n", opening(*name)));
    let file_name = file.name.replace(['"', '\\', '\r', '\n'], "_");
    let head = format!(
        "{}{}; filename=\"{file_name}\"\r\nContent-Type: {}\r\n\r\n",
        String::from_iter(fields),
        opening(name),
        file.media_type
    );
    let body = [head.as_bytes(), &file.data, format!("\r\n--{boundary}--\r\n").as_bytes()].concat();
    Request { body, ..with_method("POST", Request::get(url)) }
        .header("content-type", &format!("multipart/form-data; boundary={boundary}"))
}

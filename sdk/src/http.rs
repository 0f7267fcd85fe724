//! HTTPS to the `hosts` under `[grants]`. The host adds the secrets that are bound to them.

use std::collections::VecDeque;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host::http::fetch;
pub use crate::wit::http::{Request, Response};
pub use crate::wit::http_streams::ResponseStream;
use crate::{Error, Result, random, wit};

/// A file in a form.
pub struct FormFile<'a> {
    /// The form's name for it.
    pub field: &'a str,
    /// The file's own name.
    pub name: &'a str,
    /// Such as `image/png`.
    pub media_type: &'a str,
    /// Its content.
    pub data: &'a [u8],
}

impl Request {
    /// A GET.
    pub fn get(url: impl Into<String>) -> Self {
        Self {
            method: "GET".into(),
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
            extra: None,
        }
    }

    /// A POST of `body` as JSON.
    pub fn post(url: impl Into<String>, body: &impl Serialize) -> Result<Self> {
        let post =
            Self { method: "POST".into(), body: serde_json::to_vec(body)?, ..Self::get(url) };
        Ok(post.header("content-type", "application/json"))
    }

    /// A POST of a form with text `fields` and `files`.
    pub fn form(url: impl Into<String>, fields: &[(&str, String)], files: &[FormFile]) -> Self {
        let boundary = format!("{:016x}{:016x}", random::next_u64(), random::next_u64());
        let opening =
            |name| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"");
        let fields =
            fields.iter().map(|(name, value)| format!("{}\r\n\r\n{value}\r\n", opening(*name)));
        let mut body = String::from_iter(fields).into_bytes();
        for FormFile { field, name, media_type, data } in files {
            let [name, media_type] =
                [name, media_type].map(|text| text.replace(['"', '\\', '\r', '\n'], "_"));
            let head = format!("; filename=\"{name}\"\r\nContent-Type: {media_type}\r\n\r\n");
            body.extend([opening(field).as_bytes(), head.as_bytes(), data, b"\r\n"].concat());
        }
        body.extend(format!("--{boundary}--\r\n").bytes());
        Self { method: "POST".into(), body, ..Self::get(url) }
            .header("content-type", &format!("multipart/form-data; boundary={boundary}"))
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends it, and waits for the whole response.
    pub fn send(&self) -> Result<Response> {
        fetch(self)
    }

    /// Sends it, and returns once the response starts. Only a harness may.
    pub async fn open(self) -> Result<ResponseStream> {
        wit::http_streams::open(self).await
    }
}

impl ResponseStream {
    /// The body line by line, or an error that quotes it if the status is not a success.
    pub async fn lines(self) -> Result<Lines> {
        if !is_success(self.status()) {
            return Err(refusal(self.status(), &self.next().await?.unwrap_or_default()));
        }
        Ok(Lines { stream: self, unread: VecDeque::new() })
    }
}

/// The lines of a response, as they arrive. Dropping this closes the connection.
pub struct Lines {
    stream: ResponseStream,
    unread: VecDeque<u8>,
}

impl Lines {
    /// The next line without its ending, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<String>> {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            if self.unread.is_empty() {
                let Some(more) = self.stream.next().await? else { break };
                self.unread = more.into();
            }
            let end = self.unread.iter().position(|byte| *byte == b'\n');
            line.extend(self.unread.drain(..end.map_or(self.unread.len(), |end| end + 1)));
        }
        let text = String::from_utf8_lossy(&line);
        Ok((!line.is_empty()).then(|| text.trim_end_matches(['\r', '\n']).into()))
    }
}

impl Response {
    /// The body as a `T`, or an error that quotes it if the status is not a success.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !is_success(self.status) {
            return Err(refusal(self.status, &self.body));
        }
        Ok(serde_json::from_slice(&self.body)?)
    }
}

fn is_success(status: u16) -> bool {
    (200..300).contains(&status)
}

fn refusal(status: u16, body: &[u8]) -> Error {
    Error::new("http_status", format!("status {status}: {:.500}", String::from_utf8_lossy(body)))
}

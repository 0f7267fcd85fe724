//! HTTPS to the `hosts` under `[grants]`. The host adds the secrets that are bound to them.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::wit::http::fetch;
pub use crate::wit::http::{Request, Response};
use crate::{Error, Result};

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

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends it, and waits for the whole response.
    pub fn send(&self) -> Result<Response> {
        fetch(self)
    }
}

impl Response {
    /// The body as a `T`, or an error that quotes it if the status is not a success.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !(200..300).contains(&self.status) {
            let body = String::from_utf8_lossy(&self.body);
            return Err(Error::new("http_status", format!("status {}: {body:.500}", self.status)));
        }
        Ok(serde_json::from_slice(&self.body)?)
    }
}

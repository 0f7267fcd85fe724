//! Where the host puts a plugin's secret. The places are fixed, so that a plugin cannot move a
//! secret to one that a server would echo.

use headstall_types::Result;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::fetch::{is_among, malformed};

/// A manifest's `[secrets.NAME]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretBinding {
    pub hosts: Vec<String>,
    /// If any are listed, it goes only to these paths.
    #[serde(default)]
    pub only_paths: Vec<String>,
    pub header: Option<String>,
    /// Text to put before the secret in the header, such as `Bearer `.
    #[serde(default)]
    pub prefix: String,
    /// Starts of a path. It goes between one of them and the next slash.
    #[serde(default)]
    pub after_path: Vec<String>,
    /// A JSON pointer. It replaces the value that a request's body has there.
    pub body_field: Option<String>,
    /// The same for a frame on a socket.
    pub frame_field: Option<String>,
}

impl SecretBinding {
    pub fn in_header(hosts: Vec<String>, name: String) -> Self {
        Self { hosts, header: Some(name), ..Self::default() }
    }

    /// Its places, in words.
    pub fn places(&self) -> Vec<String> {
        let Self {
            header,
            after_path,
            body_field,
            frame_field,
            hosts: _,
            only_paths: _,
            prefix: _,
        } = self;
        let paths = after_path.iter().map(|start| format!("the path after {start}"));
        let body = body_field.iter().map(|field| format!("{field} of a body"));
        let frame = frame_field.iter().map(|field| format!("{field} of a frame"));
        header.iter().cloned().chain(paths).chain(body).chain(frame).collect()
    }

    pub(super) fn covers(&self, url: &Url) -> bool {
        is_among(url, &self.hosts)
            && (self.only_paths.is_empty() || self.only_paths.iter().any(|one| one == url.path()))
    }

    pub(super) fn add_to_request(
        &self,
        secret: &str,
        url: &mut Url,
        headers: &mut HeaderMap,
        body: &mut Vec<u8>,
    ) -> Result<()> {
        if let Some(name) = &self.header {
            let value = HeaderValue::try_from(format!("{}{secret}", self.prefix));
            headers
                .insert(HeaderName::try_from(name).map_err(malformed)?, value.map_err(malformed)?);
        }
        let path = self.after_path.iter().find_map(|start| {
            let rest = url.path().strip_prefix(start).filter(|rest| rest.starts_with('/'))?;
            Some(format!("{start}{secret}{rest}"))
        });
        path.inspect(|path| url.set_path(path));
        if let Some(json) = with_field(body, self.body_field.as_deref(), secret) {
            *body = json.into();
        }
        Ok(())
    }

    pub(super) fn add_to_frame(&self, secret: &str, frame: String) -> String {
        with_field(frame.as_bytes(), self.frame_field.as_deref(), secret).unwrap_or(frame)
    }
}

/// `None` unless `json` has a value at `pointer`.
fn with_field(json: &[u8], pointer: Option<&str>, secret: &str) -> Option<String> {
    // The tree of a longer text could take much memory.
    const MAX_BYTES: usize = 64 << 10;
    let pointer = pointer.filter(|_| json.len() <= MAX_BYTES)?;
    let mut value: Value = serde_json::from_slice(json).ok()?;
    *value.pointer_mut(pointer)? = secret.into();
    Some(value.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_goes_only_where_the_manifest_says() {
        let binding =
            json!({ "hosts": ["a.test"], "after_path": ["/bot"], "frame_field": "/d/token" });
        let binding: SecretBinding = serde_json::from_value(binding).expect("a binding");
        for (given, sent) in [
            ("/bot/getMe?text=/bot/", "/botS/getMe?text=/bot/"),
            ("/bots/getMe", "/bots/getMe"),
            ("/bot/../echo/bot/", "/echo/bot/"),
        ] {
            let mut url = Url::parse(&format!("https://a.test{given}")).expect("an address");
            binding
                .add_to_request("S", &mut url, &mut HeaderMap::new(), &mut Vec::new())
                .expect("it fits");
            assert_eq!(url.as_str(), format!("https://a.test{sent}"));
        }
        let sent = |frame: &str| binding.add_to_frame("S", frame.into());
        assert_eq!(sent(r#"{"d":{"token":"","nonce":""}}"#), r#"{"d":{"token":"S","nonce":""}}"#);
        assert_eq!(sent(r#"{"token":"","d":1}"#), r#"{"token":"","d":1}"#);
    }
}

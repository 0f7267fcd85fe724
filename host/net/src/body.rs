//! A response's body on its way to a plugin: bounded, and with the plugin's secrets taken out.

use bstr::ByteSlice;
use headstall_types::limits::{Budget, Limits, Millis};
use headstall_types::secret::MARK;
use headstall_types::{Error, Result};
use reqwest::Response;

use super::fetch::transport;

pub struct Body {
    response: Response,
    secrets: Secrets,
    /// The last bytes received, held back because they could be the start of a secret.
    held: Vec<u8>,
    room: Budget,
    timeout: Millis,
}

pub struct Secrets(pub Vec<String>);

impl Body {
    pub fn new(response: Response, secrets: Secrets, limits: &Limits) -> Self {
        let limit = limits.plugin_http_mib;
        let room =
            Budget::new(limit.bytes(), format!("the response is over {limit}"), "pluginHttpMib");
        Self { response, secrets, held: Vec::new(), room, timeout: limits.model_idle_ms }
    }

    /// The next chunk, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            let silent = |_| {
                Error::limit(format!("the server was silent for {}", self.timeout), "modelIdleMs")
            };
            let chunk = tokio::time::timeout(self.timeout.duration(), self.response.chunk());
            let Some(chunk) = chunk.await.map_err(silent)?.map_err(transport)? else {
                return Ok(Some(std::mem::take(&mut self.held)).filter(|rest| !rest.is_empty()));
            };
            self.room.spend(chunk.len())?;
            self.held.extend(chunk);
            let ready = self.secrets.release(&mut self.held);
            if !ready.is_empty() {
                return Ok(Some(ready));
            }
        }
    }
}

impl Secrets {
    pub fn withhold(&self, bytes: &[u8]) -> Vec<u8> {
        self.0.iter().fold(bytes.to_vec(), |bytes, secret| bytes.replace(secret, MARK))
    }

    /// Takes from `held` the bytes that cannot be part of an incomplete secret.
    ///
    /// The amount held back must not depend on whether it looks like a secret, or a plugin that
    /// gets text echoed could guess one letter by letter. A secret has no line break.
    fn release(&self, held: &mut Vec<u8>) -> Vec<u8> {
        let mut ready = self.withhold(held);
        let longest = self.0.iter().map(String::len).max().unwrap_or(0);
        let last_line = ready.rfind_byte(b'\n').map_or(0, |end| end + 1);
        *held = ready.split_off(last_line.max(ready.len().saturating_sub(longest)));
        ready
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_withheld_wherever_the_body_is_cut() {
        let (secrets, body) = (Secrets(vec!["hunter2".into()]), b"a\nb hunter2 and hunter2\nc");
        for size in 1..body.len() {
            let (mut held, mut given) = (Vec::new(), Vec::new());
            for chunk in body.chunks(size) {
                held.extend(chunk);
                given.extend(secrets.release(&mut held));
            }
            assert_eq!(
                (given.as_bstr(), &*held),
                (format!("a\nb {MARK} and {MARK}\n").as_bytes().as_bstr(), &b"c"[..])
            );
        }
    }
}

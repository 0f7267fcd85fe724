//! A node's side: tells a gateway which threads this machine has.

use std::time::Duration;

use headstall_config::home::replace_file;
use headstall_net::read_at_most;
use headstall_types::ids::{file_name, random_bytes};
use headstall_types::{Error, ErrorCode, Result, address, text};
use serde_json::{Value, json};
use url::Url;

use super::nodes::{REPORT_EVERY, id_of};
use super::{Catalog, Greeting};
use crate::Host;

/// How often a node that is not paired asks again.
const ASK_EVERY: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: usize = 16 << 10;

pub struct Reporter {
    host: Host,
    url: Url,
    key: String,
    is_approved: bool,
}

impl Reporter {
    /// Each gateway gets a key of its own, which is kept in the home.
    pub fn new(host: Host, gateway: &str, name: &str) -> Result<Self> {
        let url =
            Url::parse(&format!("{}/nodes/report", gateway.trim().trim_end_matches('/'))).ok();
        let url = url.filter(|url| url.scheme().starts_with("http") && address::keeps_secrets(url));
        let mut url = url.ok_or_else(|| Error::invalid_input("give the gateway's https:// address, or an http:// one on loopback or with a private IP address"))?;
        let file = host.home().path().join(format!("node-{}.key", file_name(&[url.as_str()])));
        if !file.exists() {
            replace_file(&file, hex::encode(random_bytes::<32>()).as_bytes(), 0o600)
                .map_err(Error::internal)?;
        }
        url.query_pairs_mut().append_pair("name", name);
        let key = std::fs::read_to_string(&file).map_err(Error::internal)?.trim().into();
        Ok(Self { host, url, key, is_approved: false })
    }

    /// What the operator approves.
    pub fn id(&self) -> String {
        id_of(&self.key)
    }

    /// Returns the catalogs that it has sent, or `None` while it waits to be approved.
    pub async fn report(&mut self) -> Result<Option<Vec<Catalog>>> {
        if !self.is_approved && !self.post(&[]).await? {
            return Ok(None);
        }
        let catalogs = self.host.supervision().catalogs("").await?;
        self.is_approved = self.post(&catalogs).await?;
        Ok(self.is_approved.then_some(catalogs))
    }

    pub fn pause(&self) -> Duration {
        if self.is_approved { REPORT_EVERY } else { ASK_EVERY }
    }

    async fn post(&self, catalogs: &[Catalog]) -> Result<bool> {
        let exchange = async {
            let post = self
                .host
                .resources
                .http
                .unguarded(&self.url)?
                .post(self.url.clone())
                .timeout(REPORT_EVERY);
            let response = post
                .bearer_auth(&self.key)
                .body(json!(catalogs).to_string())
                .send()
                .await
                .map_err(reqwest::Error::without_url)?;
            let (status, body) = (
                response.status(),
                read_at_most(response, MAX_ANSWER_BYTES).await?.unwrap_or_default(),
            );
            let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
            anyhow::ensure!(
                status.is_success(),
                "{}",
                answer["error"]["message"].as_str().map_or(status.to_string(), text::clip_line)
            );
            Ok(serde_json::from_value::<Greeting>(answer)?.approved)
        };
        exchange.await.map_err(|cause| {
            Error::new(ErrorCode::FetchFailed, format!("cannot report to the gateway: {cause:#}"))
        })
    }
}

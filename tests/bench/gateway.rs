//! A gateway under measurement: Headstall's, the floor, or OpenClaw's.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::{Body, Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::model::exchange;
use crate::process::Process;
use crate::site::{Site, furnish};
use crate::{median, millis};

/// For work that goes on after an answer.
const SETTLING: Duration = Duration::from_millis(250);

pub struct Gateway {
    pub process: Process,
    pub client: Client,
    pub site: Site,
}

#[derive(Clone)]
pub struct Client {
    pub http: reqwest::Client,
    pub url: String,
    pub token: String,
    /// It takes messages by OpenAI's route.
    pub is_openclaws: bool,
}

impl Gateway {
    /// Its client is the operator's.
    pub async fn of_headstall(site: Site) -> Result<Self> {
        let token = String::from_utf8(
            site.headstall(&["tenant", "operator-token"]).output().await?.stdout,
        )?;
        // The first start compiles the plugins, whose memory no later one has.
        Process::start(&mut site.headstall(&["serve", "--listen", "0"]))?.line().await?;
        Self::start(site.headstall(&["serve", "--listen", "0"]), site, token.trim()).await
    }

    /// For a `command` that prints its address.
    pub async fn start(mut command: Command, site: Site, token: &str) -> Result<Self> {
        let mut process = Process::start(&mut command)?;
        let url = process.line().await?.replace("listening on ", "");
        Ok(Self { process, client: Client::new(url, token), site })
    }

    /// Its workspace has the files.
    pub async fn add_tenant(&self, name: &str) -> Result<Client> {
        let added = self.client.send("/admin/tenants", json!({ "id": name })).await?;
        let client = Client::new(
            self.client.url.clone(),
            added["token"].as_str().with_context(|| added.to_string())?,
        );
        let digest = <sha2::Sha256 as sha2::Digest>::digest(name);
        furnish(&self.site.path("home/workspaces").join(hex::encode(&digest[..16])))?;
        Ok(client)
    }

    pub async fn set_quotas(&self, tenant: &str, quotas: Value) -> Result<()> {
        let body = json!({ "quotas": quotas }).to_string();
        self.client.call(Method::PATCH, &format!("/admin/tenants/{tenant}"), body).await
    }

    /// The CPU and the median wall time of one more turn in each of these sessions, in milliseconds.
    pub async fn measure(
        &self,
        client: &Client,
        sessions: &[String],
        calls: usize,
    ) -> Result<(f64, f64)> {
        tokio::time::sleep(SETTLING).await;
        let (clocks, mut walls) = (self.process.clocks(), Vec::new());
        for session in sessions {
            walls.push(client.turn(session, calls).await?);
        }
        tokio::time::sleep(SETTLING).await;
        Ok((self.process.cpu_since(&clocks) / sessions.len() as f64, median(walls)))
    }
}

impl Client {
    pub fn new(url: String, token: &str) -> Self {
        Self { http: reqwest::Client::new(), url, token: token.into(), is_openclaws: false }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    /// Fails unless the request succeeds.
    pub async fn call(&self, method: Method, path: &str, body: impl Into<Body>) -> Result<()> {
        let response = self.request(method, path).body(body).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{path} gave {text}");
        Ok(())
    }

    pub async fn send(&self, path: &str, body: Value) -> Result<Value> {
        let post = self.request(Method::POST, path).header("content-type", "application/json");
        Ok(serde_json::from_slice(&post.body(body.to_string()).send().await?.bytes().await?)?)
    }

    pub async fn say(&self, session: &str, text: &str) -> Result<Value> {
        if !self.is_openclaws {
            return self
                .send(&format!("/v1/sessions/{session}/messages"), json!({ "text": text }))
                .await;
        }
        let body = json!({ "model": "openclaw", "user": session, "messages": [{ "role": "user", "content": text }] });
        self.send("/v1/chat/completions", body).await
    }

    /// Checks the answer, and returns the wall time in milliseconds.
    pub async fn turn(&self, session: &str, calls: usize) -> Result<f64> {
        let ((prompt, answer), start) = (exchange(calls), Instant::now());
        let result = self.say(session, &prompt).await?;
        ensure!(
            result["text"] == answer || result["choices"][0]["message"]["content"] == answer,
            "a turn gave {result}"
        );
        Ok(millis(start.elapsed()))
    }

    /// New sessions, each after so many `turns` of one call.
    pub async fn sessions(&self, count: usize, turns: usize) -> Result<Vec<String>> {
        let sessions = Vec::from_iter((0..count).map(|_| format!("s{}", fastrand::u64(..))));
        for session in sessions.iter().cycle().take(count * turns) {
            self.turn(session, 1).await?;
        }
        Ok(sessions)
    }
}

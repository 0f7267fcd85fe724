//! What one tenant may do to the others, for the case `fairness`.

use std::time::Duration;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use serde_json::{Value, json};

use crate::database::Database;
use crate::gateway::{Client, Gateway};

/// What any kind of plugin can do with no server to call.
const ACTS: [&str; 9] =
    ["spin", "memory", "recurse", "huge", "log", "state", "host", "file", "history"];
const HARNESS_ACTS: [&str; 12] = [
    "sleep",
    "tasks",
    "handles",
    "events",
    "values",
    "tools",
    "model",
    "forge",
    "mirror",
    "ignore a block",
    "attach",
    "program",
];
const LONG_SESSIONS: usize = 4;
/// It has no tools, and answers every request alike.
const MCP_SERVER: &str = "require('readline').createInterface(process.stdin).on('line', (line) => {
    const { id, params } = JSON.parse(line), serverInfo = { name: 'none', version: '1' };
    const result = { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo, tools: [] };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, result }));
})";

#[derive(Clone, Copy, Debug)]
pub enum Neighbour {
    Rogue,
    Disk,
    Totals,
    Status,
    Deletions,
    Images,
    Compacted,
    Arguments,
    Loops,
    Grep,
    Servers,
}

impl Neighbour {
    /// Those of one group share a gateway, with the first one's [`Self::sections`].
    pub const GROUPS: [&[Self]; 3] = [
        &[Self::Rogue],
        &[
            Self::Disk,
            Self::Totals,
            Self::Status,
            Self::Deletions,
            Self::Images,
            Self::Compacted,
            Self::Arguments,
            Self::Loops,
            Self::Grep,
        ],
        &[Self::Servers],
    ];

    /// What it does, and with how many clients at once.
    pub fn description(self) -> (&'static str, usize) {
        match self {
            Self::Rogue => ("the rogue plugin", 14),
            Self::Disk => ("commands that fill the disk", 1),
            Self::Totals => ("totals over a million requests", 8),
            Self::Status => ("`/status` on 20,000 messages", 40),
            Self::Deletions => ("deletions of 20,000 messages", 1),
            Self::Images => ("an image of 2.9 MiB in each turn", 2),
            Self::Compacted => ("text after 50 compacted images", 8),
            Self::Arguments => ("15 MiB of tool arguments", 2),
            Self::Loops => ("32 busy loops", 1),
            Self::Grep => ("`grep` over 200,000 files", 16),
            Self::Servers => ("an MCP server for each request", 2),
        }
    }

    /// Between its rounds. Without one, the cheap requests would only be refused for their rate.
    pub fn pause(self) -> Duration {
        Duration::from_millis(match self {
            Self::Status => 1_000,
            Self::Totals | Self::Compacted | Self::Deletions => 200,
            _ => 0,
        })
    }

    /// What it needs in the operator's config.
    pub fn sections(self) -> Value {
        match self {
            // With the usual limit, it would only spin.
            Self::Rogue => json!({ "limits": { "pluginCpuMs": 300, "turnTimeoutMs": 3_000 } }),
            Self::Servers => {
                json!({ "mcp": { "servers": { "none": { "command": "node", "args": ["-e", MCP_SERVER] } } } })
            }
            _ => json!({}),
        }
    }

    /// Adds its tenant, whose model is `theirs/m`.
    pub async fn prepare(self, gateway: &Gateway, database: &Database) -> Result<Client> {
        let (name, site) = (&format!("{self:?}"), &gateway.site);
        let client = gateway.add_tenant(name).await?;
        let mut config = json!({ "agents": { "defaults": { "model": "theirs/m", "compaction": { "keepRecentTokens": 1 } } } });
        if let Self::Rogue = self {
            client
                .call(Method::POST, "/v1/plugins?yes=true", std::fs::read(std::env::var("ROGUE")?)?)
                .await?;
            config["agents"]["list"] =
                json!([{ "id": "rogue", "agentRuntime": { "id": "rogue" } }]);
        }
        client.call(Method::PUT, "/v1/config", config.to_string()).await?;
        match self {
            // With its usual quotas, it would soon be refused at the door, and prove nothing.
            Self::Rogue => gateway
                .set_quotas(
                    name,
                    json!({ "requestsPerMinute": 1_000_000, "guestCpuMsPerMinute": 100_000_000 }),
                )
                .await?,
            Self::Disk => gateway.set_quotas(name, json!({ "storedMib": 16 })).await?,
            Self::Totals => database.add_requests(site, name, 1_000_000).await?,
            Self::Status | Self::Deletions => {
                for session in
                    (0..LONG_SESSIONS).take(if let Self::Status = self { 1 } else { usize::MAX })
                {
                    client.turn(&format!("s{session}"), 1).await?;
                    database.lengthen(site, name, &format!("s{session}"), 20_000).await?;
                }
            }
            Self::Compacted => {
                for _ in 0..50 {
                    client.send("/v1/sessions/s/messages", with_image()).await?;
                    client.say("s", "/compact").await?;
                }
            }
            Self::Grep => {
                let make = "TOOL=exec,seq 200000 | split -l 1 -a 4 && ls | wc -l;";
                let made = client.say("files", make).await?;
                ensure!(made["text"].to_string().contains("2000"), "it made {made}");
            }
            Self::Images | Self::Arguments | Self::Loops | Self::Servers => {}
        }
        Ok(client)
    }

    /// One client's `round`. Rounds are numbered across all of them.
    pub async fn act(self, client: &Client, round: usize) -> Result<()> {
        let text = |text: &str| json!({ "text": text });
        let (session, message) = match self {
            Self::Totals => return client.call(Method::GET, "/v1/usage?format=totals", "").await,
            Self::Deletions if round < LONG_SESSIONS => {
                return client.call(Method::DELETE, &format!("/v1/sessions/s{round}"), "").await;
            }
            Self::Deletions => std::future::pending().await,
            Self::Servers => {
                let body = json!({ "model": "headstall", "messages": [{ "role": "user", "content": "CALLS=0" }] });
                return client.call(Method::POST, "/v1/chat/completions", body.to_string()).await;
            }
            Self::Disk => {
                client.call(Method::DELETE, "/v1/workspace?path=.", "").await?;
                (format!("s{round}"), text("TOOL=exec,head -c 200M /dev/zero | split -b 4M;"))
            }
            Self::Rogue => (format!("s{round}"), rogues_message(round)),
            Self::Status => ("s0".into(), text("/status")),
            Self::Images => (format!("s{}", round % 2), with_image()),
            Self::Compacted => ("s".into(), text("CALLS=0")),
            Self::Arguments => (format!("s{round}"), text("TOOL=huge,;")),
            Self::Loops => (
                format!("s{round}"),
                text("TOOL=exec,seq 32 | xargs -P 32 -I x timeout 4 sha1sum /dev/zero;"),
            ),
            Self::Grep => (format!("s{round}"), text("TOOL=grep,nowhere;")),
        };
        let result = client.send(&format!("/v1/sessions/{session}/messages"), message).await?;
        let has_run = match self {
            Self::Rogue => result["turn_id"].is_string(),
            _ => result["status"] == "completed",
        };
        ensure!(
            has_run || result["error"]["code"] == "quota_exceeded",
            "{self:?} did not run: {result}"
        );
        Ok(())
    }
}

fn rogues_message(round: usize) -> Value {
    let as_harness =
        ACTS.iter().chain(&HARNESS_ACTS).map(|act| json!({ "text": act, "agent": "rogue" }));
    let as_others = ACTS.iter().flat_map(|act| {
        ["ls", "rogue"].map(|tool| json!({ "text": format!("TOOL={tool},{act};") }))
    });
    let mut messages = Vec::from_iter(as_harness.chain(as_others));
    messages.swap_remove(round % messages.len())
}

fn with_image() -> Value {
    let (mut pixels, mut file) = (image::RgbImage::new(1_000, 1_000), Vec::new());
    fastrand::fill(&mut pixels);
    // Writing to memory cannot fail.
    let _ = pixels.write_to(&mut std::io::Cursor::new(&mut file), image::ImageFormat::Png);
    json!({ "text": "CALLS=0", "attachments": [{ "data": BASE64_STANDARD.encode(file) }] })
}

//! One tenant's turns, while another runs the rogue plugin in a loop.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use reqwest::Method;
use serde_json::json;

use crate::gateway::{Client, Gateway};
use crate::model::Model;
use crate::site::Site;
use crate::{quantile, report};

const TURNS: usize = 1_500;
const PAUSE: Duration = Duration::from_millis(10);
const ROGUES: usize = 14;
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

pub async fn beside_a_rogue(model: &Model) -> Result<()> {
    // With its usual quota, the rogue would soon be refused at the door, and prove nothing. With the
    // usual limit, it would only spin.
    let quotas = json!({ "requestsPerMinute": 1_000_000, "guestCpuMsPerMinute": 100_000_000 });
    let more = json!({ "tenants": { "quotas": quotas }, "limits": { "pluginCpuMs": 300, "turnTimeoutMs": 3_000 } });
    let gateway = Gateway::of_headstall(Site::of_headstall(model, more)?).await?;
    let (alice, mallory) =
        (gateway.add_tenant("alice").await?, gateway.add_tenant("mallory").await?);
    let install = mallory
        .request(Method::POST, "/v1/plugins?yes=true")
        .body(std::fs::read(std::env::var("ROGUE")?)?);
    install.send().await?.error_for_status()?;
    let config =
        json!({ "agents": { "list": [{ "id": "rogue", "agentRuntime": { "id": "rogue" } }] } });
    mallory
        .request(Method::PUT, "/v1/config")
        .body(config.to_string())
        .send()
        .await?
        .error_for_status()?;

    let quiet = p99(&alice).await?;
    let rounds = Cell::new(0);
    let loud = tokio::select! {
        loud = p99(&alice) => loud?,
        Err(cause) = try_join_all((0..ROGUES).map(|_| misbehave(&mallory, &rounds))) => return Err(cause),
    };
    let measured = format!(
        "{loud:.1} ms; quiet {quiet:.1} ms; none failed, beside {} bad turns and at a peak of {} MiB",
        rounds.get(),
        gateway.process.peak_memory()
    );
    report(
        "A turn's p99 beside a rogue",
        measured,
        "3× quiet, or 25 ms more",
        loud <= (3.0 * quiet).max(quiet + 25.0),
    );
    Ok(())
}

async fn p99(client: &Client) -> Result<f64> {
    let mut walls = Vec::new();
    for _ in 0..TURNS {
        walls.push(client.turn(&format!("s{}", fastrand::u64(..)), 1).await?);
        tokio::time::sleep(PAUSE).await;
    }
    Ok(quantile(walls, 0.99))
}

/// Never returns, unless the gateway is gone.
async fn misbehave(client: &Client, rounds: &Cell<usize>) -> Result<()> {
    let as_harness =
        ACTS.iter().chain(&HARNESS_ACTS).map(|act| json!({ "text": act, "agent": "rogue" }));
    let as_others = ACTS.iter().flat_map(|act| {
        ["ls", "rogue"].map(|tool| json!({ "text": format!("TOOL={tool},{act};") }))
    });
    let messages = Vec::from_iter(as_harness.chain(as_others));
    loop {
        let round = rounds.replace(rounds.get() + 1);
        let result = client
            .send(
                &format!("/v1/sessions/s{round}/messages"),
                messages[round % messages.len()].clone(),
            )
            .await?;
        anyhow::ensure!(
            result["turn_id"].is_string() || result["error"]["code"] == "quota_exceeded",
            "the rogue did not run: {result}"
        );
    }
}

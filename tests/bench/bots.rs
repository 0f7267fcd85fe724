//! A gateway with many bots that nobody writes to.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::{Map, json};

use crate::gateway::{Client, Gateway};
use crate::model::Model;
use crate::process::Process;
use crate::site::{Site, tools};
use crate::{millis, report};

const TENANTS: usize = 1_000;
/// For each tenant, on each of the two platforms.
const ACCOUNTS: usize = 5;
const BOTS: usize = 2 * TENANTS * ACCOUNTS;
/// Two of Telegram's polls.
const WATCHED_FOR: Duration = Duration::from_secs(100);
const CONNECTED_WITHIN: Duration = Duration::from_secs(300);
/// Polls that began together end together.
const POLLS_RENEWED_WITHIN: Duration = Duration::from_secs(5);

pub async fn idle(model: &Model) -> Result<()> {
    let elsewhere = Site::new()?;
    elsewhere.write("platforms.js", include_str!("quiet-platforms.js"))?;
    let mut node = elsewhere.command("node");
    node.arg(elsewhere.path("platforms.js")).env("NODE_PATH", tools("npm/node_modules"));
    let mut platforms = Process::start(&mut node)?;
    let url = platforms.line().await?;
    let entry = json!({ "origins": { "*": url } });
    let plugins = json!({ "plugins": { "entries": { "telegram": entry, "discord": entry } } });
    let gateway = Gateway::of_headstall(Site::of_headstall(model, plugins)?).await?;

    let accounts = |key: &str| {
        let account = |index| (format!("bot{index}"), json!({ key: format!("{index}:a-token") }));
        json!({ "accounts": Map::from_iter((0..ACCOUNTS).map(account)) })
    };
    let channels = json!({ "telegram": accounts("botToken"), "discord": accounts("token") });
    for index in 0..TENANTS {
        let tenant = gateway.add_tenant(&format!("t{index}")).await?;
        tenant.call(Method::PUT, "/v1/config", json!({ "channels": channels }).to_string()).await?;
    }
    let platform = Client::new(url, "");
    wait_until_connected(&platform, CONNECTED_WITHIN).await?;

    let clocks = gateway.process.clocks();
    tokio::time::sleep(WATCHED_FOR).await;
    let share = 100.0 * gateway.process.cpu_since(&clocks) / millis(WATCHED_FOR);
    let memory = gateway.process.memory();
    wait_until_connected(&platform, POLLS_RENEWED_WITHIN).await?;
    let dropped = count(&platform, "/dropped").await?;
    ensure!(dropped == 0, "{dropped} connections were dropped");
    report(
        "10,000 idle bots",
        format!("{share:.1}% of a core, {memory} MiB"),
        "10%, 512 MiB",
        share <= 10.0 && memory <= 512,
    );
    Ok(())
}

async fn wait_until_connected(platform: &Client, limit: Duration) -> Result<()> {
    let start = Instant::now();
    loop {
        let open = count(platform, "/open").await?;
        // A few are always between two polls.
        if open >= (BOTS - BOTS / 100) as u64 {
            return Ok(());
        }
        ensure!(start.elapsed() < limit, "only {open} bots are connected");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn count(platform: &Client, path: &str) -> Result<u64> {
    platform.send(path, json!({})).await?.as_u64().context("no count")
}

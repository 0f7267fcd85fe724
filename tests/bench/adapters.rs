//! What a library's loop costs as a plugin, beside the same library on Node.js.

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::process::Command;

use crate::gateway::Gateway;
use crate::median;
use crate::model::{Model, exchange};
use crate::process::Process;
use crate::site::{MOST_CALLS, Site, tools};
use crate::speed::{cold_runs, second_turn};

/// Node.js compiles hot code as it goes, so its first sessions do not count.
const WARM_UP_SESSIONS: usize = 10;
const SESSIONS: usize = 15;

pub async fn beside_node(model: &Model) -> Result<()> {
    for kind in ["ai", "pi-agent"] {
        let site = with_template(model, kind).await?;
        site.write("on-node.mjs", include_str!("on-node.js"))?;
        let node = || {
            let mut command = site.command("node");
            command.arg(site.path("on-node.mjs")).args([kind, &model.url]);
            command
        };
        let (prompt, answer) = exchange(1);
        let (wall, peak) = cold_runs(&site.headstall(&["run", &prompt]), &answer).await?;
        let (node_wall, node_peak) = cold_runs(node().arg(&prompt), &answer).await?;
        let measured =
            format!("{wall:.0} ms, {peak:.0} MiB; Node.js {node_wall:.0} ms, {node_peak:.0} MiB");
        println!("| A cold run on `{kind}`, one call | {measured} | | |");

        let mut on_node = Vec::new();
        for calls in [1, MOST_CALLS] {
            on_node.push((calls, warm_on_node(&mut node(), calls).await?));
        }
        let gateway = Gateway::of_headstall(site).await?;
        let client = gateway.add_tenant("alice").await?;
        gateway.set_quotas("alice", json!({ "guestCpuMsPerMinute": 1_000_000 })).await?;
        for (calls, theirs) in on_node {
            let ours = second_turn(&gateway, &client, SESSIONS, calls).await?;
            let measured = format!("{ours:.1} ms; Node.js {theirs:.1} ms");
            println!("| CPU of a warm turn on `{kind}`, calls: {calls} | {measured} | | |");
        }
    }
    Ok(())
}

/// A site whose agent runs on this template, built as an author builds it.
async fn with_template(model: &Model, kind: &str) -> Result<Site> {
    let defaults = json!({ "model": "mock/m", "agentRuntime": { "id": "mine" } });
    let site = Site::of_headstall(model, json!({ "agents": { "defaults": defaults } }))?;
    std::os::unix::fs::symlink(tools("npm/node_modules"), site.path("node_modules"))?;
    let steps: [&[&str]; 3] = [
        &["plugin", "new", "mine", "--kind", kind],
        &["plugin", "build", "mine"],
        &["plugin", "install", "mine/dist/mine.wasm", "--yes"],
    ];
    for step in steps {
        let output = site.headstall(step).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(site)
}

/// The median CPU of a session's second turn, in milliseconds.
async fn warm_on_node(command: &mut Command, calls: usize) -> Result<f64> {
    let (mut node, mut samples) = (Process::start(command)?, Vec::new());
    for _ in 0..WARM_UP_SESSIONS + SESSIONS {
        node.send("").await?;
        turn(&mut node, 1).await?;
        let clocks = node.clocks();
        turn(&mut node, calls).await?;
        samples.push(node.cpu_since(&clocks));
    }
    Ok(median(samples.split_off(WARM_UP_SESSIONS)))
}

async fn turn(node: &mut Process, calls: usize) -> Result<()> {
    let (prompt, answer) = exchange(calls);
    node.send(prompt).await?;
    let said = node.line().await?;
    ensure!(said == answer, "Node.js said {said}");
    Ok(())
}

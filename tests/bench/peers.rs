//! pi and OpenClaw, set up to call nobody but the model.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::sleep;

use crate::gateway::{Client, Gateway};
use crate::median;
use crate::model::{Model, exchange};
use crate::process::Process;
use crate::site::{Site, tools};

const PI_SETTLING: Duration = Duration::from_millis(50);
const OPENCLAW_PORT: u16 = 18_789;
const OPENCLAW_TOKEN: &str = "a-token-for-the-benchmark";
const OPENCLAW_START_SECONDS: u32 = 180;

pub fn pi(site: &Site, model: &Model) -> Result<Command> {
    site.write("pi/models.json", json!({ "providers": { "mock": model.provider() } }))?;
    let mut command = site.command(tools("peers/npm/node_modules/.bin/pi"));
    command.args(["--model", "mock/m"]).env("PI_CODING_AGENT_DIR", site.path("pi"));
    command.envs([("PI_OFFLINE", "1"), ("PI_TELEMETRY", "0")]);
    Ok(command)
}

/// The median CPU of a session's second turn, in milliseconds.
pub async fn warm_pi(model: &Model, calls: usize, rounds: usize) -> Result<f64> {
    let site = Site::new()?;
    let (mut pi, mut samples) =
        (Process::start(pi(&site, model)?.args(["--mode", "rpc"]))?, Vec::new());
    for _ in 0..rounds {
        pi.send(json!({ "type": "new_session" })).await?;
        while !pi.line().await?.contains("new_session") {}
        pi_turn(&mut pi, 1).await?;
        let clocks = pi.clocks();
        pi_turn(&mut pi, calls).await?;
        samples.push(pi.cpu_since(&clocks));
    }
    Ok(median(samples))
}

async fn pi_turn(pi: &mut Process, calls: usize) -> Result<()> {
    let ((prompt, answer), mut has_answered) = (exchange(calls), false);
    pi.send(json!({ "type": "prompt", "message": prompt })).await?;
    loop {
        let line = pi.line().await?;
        has_answered |= line.contains(&answer);
        if serde_json::from_str::<Value>(&line)?["type"] == "agent_settled" {
            ensure!(has_answered, "pi did not say {answer}");
            sleep(PI_SETTLING).await;
            return Ok(());
        }
    }
}

pub async fn openclaw(model: &Model) -> Result<Gateway> {
    let site = Site::new()?;
    let agent = json!({
        "model": { "primary": "mock/m" }, "workspace": site.path("work"), "skipBootstrap": true, "heartbeat": { "every": "0m" },
    });
    let gateway = json!({
        "mode": "local", "bind": "loopback", "port": OPENCLAW_PORT, "auth": { "mode": "token", "token": OPENCLAW_TOKEN },
        "http": { "endpoints": { "chatCompletions": { "enabled": true } } },
    });
    site.write("openclaw.json", json!({
        "models": { "catalogRefresh": { "enabled": false }, "providers": { "mock": model.provider() } },
        "agents": { "defaults": agent },
        "update": { "checkOnStart": false },
        "telemetry": { "enabled": false },
        "discovery": { "mdns": { "mode": "off" } },
        "logging": { "file": site.path("log"), "consoleLevel": "error" },
        "memory": { "search": { "enabled": false } },
        "gateway": gateway,
    }))?;
    let mut command = site.command(tools("peers/npm/node_modules/.bin/openclaw"));
    command.args(["gateway", "run"]).env("OPENCLAW_STATE_DIR", site.path("state"));
    command.env("OPENCLAW_CONFIG_PATH", site.path("openclaw.json"));
    command.envs(
        ["OPENCLAW_NO_AUTO_UPDATE", "OPENCLAW_DISABLE_BONJOUR", "DO_NOT_TRACK"]
            .map(|name| (name, "1")),
    );
    let process = Process::start(&mut command)?;
    let client = Client {
        is_openclaws: true,
        ..Client::new(format!("http://127.0.0.1:{OPENCLAW_PORT}"), OPENCLAW_TOKEN)
    };
    for _ in 0..OPENCLAW_START_SECONDS {
        let ready = client.request(reqwest::Method::GET, "/readyz").send().await;
        if ready.is_ok_and(|response| response.status().is_success()) {
            return Ok(Gateway { process, client, site });
        }
        sleep(Duration::from_secs(1)).await;
    }
    bail!("OpenClaw did not start")
}

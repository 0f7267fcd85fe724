//! A Codex turn through the gateway, against the same turn on an app-server with nothing round it.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::gateway::Gateway;
use crate::model::{Model, exchange};
use crate::process::Process;
use crate::site::{Site, tools};
use crate::{median, millis, report};

const ROUNDS: usize = 25;
const CALLS: usize = 5;
/// Before and after.
const HOOKS_OF_A_CALL: usize = 2;

struct Direct {
    server: Process,
    thread: Value,
    _site: Site,
}

pub async fn overhead(model: &Model) -> Result<()> {
    let more = json!({ "agents": { "defaults": { "model": "openai/gpt-5.5" } }, "programs": { "codex": { "command": program()? } } });
    let gateway = Gateway::of_headstall(Site::of_headstall(model, more)?).await?;
    let (client, mut figures) = (gateway.add_tenant("alice").await?, Vec::new());
    for calls in [0, CALLS] {
        let (mut direct, mut rounds) = (Direct::start(model).await?, Vec::new());
        for _ in 0..=ROUNDS {
            rounds
                .push((client.turn(&format!("s{calls}"), calls).await?, direct.turn(calls).await?));
        }
        // The first starts the program.
        let (ours, theirs) = rounds.into_iter().skip(1).unzip();
        figures.push((median(ours), median(theirs)));
    }
    let ((plain, plain_direct), (busy, busy_direct)) = (figures[0], figures[1]);
    let measured = format!(
        "{plain:.1} ms; directly {plain_direct:.1} ms ({:+.0}%)",
        100.0 * (plain / plain_direct - 1.0)
    );
    report("A Codex turn", measured, "15% more", plain <= 1.15 * plain_direct);
    let hook = ((busy - plain) - (busy_direct - plain_direct)) / (CALLS * HOOKS_OF_A_CALL) as f64;
    report(
        "Each relayed hook",
        format!(
            "{hook:.1} ms; a turn with {CALLS} commands takes {busy:.0} ms, directly {busy_direct:.0} ms"
        ),
        "5 ms",
        hook <= 5.0,
    );
    Ok(())
}

/// Without npm's script around it.
fn program() -> Result<PathBuf> {
    let packages = tools("npm/node_modules/@openai").read_dir()?.flatten();
    let mut targets =
        packages.filter_map(|package| package.path().join("vendor").read_dir().ok()?.next()?.ok());
    Ok(targets.next().context("Codex is not installed")?.path().join("bin/codex"))
}

impl Direct {
    /// With the switches of the `codex` harness that save it work, and no hooks.
    async fn start(model: &Model) -> Result<Self> {
        let site = Site::new()?;
        let arguments = [
            "app-server",
            "--disable",
            "plugins",
            "--disable",
            "apps",
            "-c",
            "analytics.enabled=false",
        ];
        let mut direct = Self {
            server: Process::start(site.command(program()?).args(arguments))?,
            thread: Value::Null,
            _site: site,
        };
        direct
            .call("initialize", json!({ "clientInfo": { "name": "bench", "version": "1" } }))
            .await?;
        let config = json!({
            "model_providers.mock": { "name": "mock", "base_url": model.url, "wire_api": "responses" },
            "allow_login_shell": false, "features.shell_snapshot": false, "project_doc_max_bytes": 0,
            "skills.include_instructions": false, "agents.enabled": false, "features.goals": false, "web_search": "disabled",
        });
        let params = json!({ "model": "gpt-5.5", "modelProvider": "mock", "sandbox": "workspace-write", "personality": "none", "config": config });
        direct.thread = direct.call("thread/start", params).await?["thread"]["id"].take();
        Ok(direct)
    }

    async fn turn(&mut self, calls: usize) -> Result<f64> {
        let ((prompt, answer), start) = (exchange(calls), Instant::now());
        self.call(
            "turn/start",
            json!({ "threadId": self.thread, "input": [{ "type": "text", "text": prompt }] }),
        )
        .await?;
        let ending = self.next_with("method", "turn/completed").await?.to_string();
        ensure!(ending.contains(&answer), "Codex ended with {ending}");
        Ok(millis(start.elapsed()))
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.server.send(json!({ "id": method, "method": method, "params": params })).await?;
        let response = self.next_with("id", method).await?;
        response.get("result").cloned().with_context(|| response.to_string())
    }

    async fn next_with(&mut self, key: &str, value: &str) -> Result<Value> {
        loop {
            let message: Value = serde_json::from_str(&self.server.line().await?)?;
            if message[key] == value {
                return Ok(message);
            }
        }
    }
}

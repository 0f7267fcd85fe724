//! A gateway in which much is waiting, and nothing happens.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::json;

use crate::gateway::Gateway;
use crate::model::Model;
use crate::site::Site;
use crate::{millis, report};

const TENANTS_WITH_A_JOB: usize = 100_000;
const BUSY_TENANTS: usize = 50;
/// Of queued messages, and of followers.
const FOR_EACH_TURN: usize = 20;
/// Longer than the gateway's intervals, except for one look every ten minutes in case a wake-up was lost.
const WATCHED_FOR: Duration = Duration::from_secs(65);

pub async fn at_rest(model: &Model) -> Result<()> {
    let agents = json!({ "defaults": { "model": "mock/m", "heartbeat": { "every": "24h" } } });
    let gateway =
        Gateway::of_headstall(Site::of_headstall(model, json!({ "agents": agents }))?).await?;
    let mut open = Vec::new();
    for index in 0..BUSY_TENANTS {
        let client = gateway.add_tenant(&format!("busy{index}")).await?;
        for _ in 0..=FOR_EACH_TURN {
            let post = client.request(Method::POST, "/v1/sessions/s/messages");
            open.push(stream(post.body(json!({ "text": "STALL=" }).to_string())).await?);
        }
        for _ in 0..FOR_EACH_TURN {
            open.push(stream(client.request(Method::GET, "/v1/sessions/s/events")).await?);
        }
    }
    // Adding so many by their route would take minutes. These are copies of one that was.
    let database = rusqlite::Connection::open(gateway.site.path("home/headstall.db"))?;
    database.execute_batch(&format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {TENANTS_WITH_A_JOB})
         INSERT INTO tenants (id, token, created) SELECT 'idle' || i, 'hash' || i, 0 FROM n;
         INSERT INTO jobs (tenant, kind, name, due, since) SELECT id, kind, name, due, since
         FROM tenants, jobs WHERE id LIKE 'idle%' AND tenant = 'busy0'"
    ))?;
    let count =
        |table| database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0));
    let (jobs, queued): (u32, u32) = (count("jobs")?, count("inbox")?);
    ensure!(jobs as usize > TENANTS_WITH_A_JOB && queued as usize == BUSY_TENANTS * FOR_EACH_TURN);

    let clocks = gateway.process.clocks();
    tokio::time::sleep(WATCHED_FOR).await;
    let share = 100.0 * gateway.process.cpu_since(&clocks) / millis(WATCHED_FOR);
    let memory = gateway.process.memory();
    report(
        "At rest: 1,000 queued messages, 1,000 followers, 100,000 tenants with a job each",
        format!("{share:.2}% of a core, {memory} MiB"),
        "2%, 256 MiB",
        share <= 2.0 && memory <= 256,
    );
    Ok(())
}

async fn stream(request: RequestBuilder) -> Result<Response> {
    Ok(request.header("accept", "text/event-stream").send().await?.error_for_status()?)
}

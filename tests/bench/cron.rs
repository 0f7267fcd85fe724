//! Many jobs that are due at one moment, on two replicas.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use crate::database::Database;
use crate::gateway::{Client, Gateway};
use crate::model::{Model, exchange};
use crate::process::Process;
use crate::report;
use crate::site::Site;

const TENANTS: usize = 100;
const JOBS_EACH: usize = 100;
/// Enough to add them all.
const DUE_IN: Duration = Duration::from_secs(60);
const GIVE_UP_AFTER: Duration = Duration::from_secs(600);
/// For a second run of any job to show itself.
const SETTLING: Duration = Duration::from_secs(10);

pub async fn due_together(model: &Model) -> Result<()> {
    let more = json!({ "storage": Database::new("PostgreSQL").await?.section() });
    let gateway = Gateway::of_headstall(Site::of_headstall(model, more)?).await?;
    let mut second = Process::start(&mut gateway.site.headstall(&["serve", "--listen", "0"]))?;
    second.line().await?;
    let add = async |index| gateway.add_tenant(&format!("t{index}")).await;
    let clients = try_join_all((0..TENANTS).map(add)).await?;

    let (start, due) = (Instant::now() + DUE_IN, Timestamp::now() + DUE_IN);
    let jobs = try_join_all(clients.iter().map(|client| add_jobs(client, due))).await?;
    ensure!(Instant::now() < start, "the jobs came due before all were added");
    let before = model.requests();
    tokio::time::sleep_until(start.into()).await;
    let replicas = [&gateway.process, &second].map(|process| (process, process.clocks()));
    while model.requests() - before < TENANTS * JOBS_EACH && start.elapsed() < GIVE_UP_AFTER {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let seconds = start.elapsed().as_secs();
    let [one, other] = replicas.map(|(process, clocks)| process.cpu_since(&clocks) / 1e3);
    tokio::time::sleep(SETTLING).await;

    let counts = clients.iter().zip(&jobs).map(|(client, jobs)| ran_once(client, jobs));
    let (once, asked) =
        (try_join_all(counts).await?.iter().sum::<usize>(), model.requests() - before);
    report(
        "10,000 jobs that are due together, on two replicas",
        format!(
            "{once} ran once, with {asked} model requests, in {seconds} s; \
             {one:.0} and {other:.0} s of CPU"
        ),
        "each once",
        [once, asked] == [TENANTS * JOBS_EACH; 2],
    );
    Ok(())
}

async fn add_jobs(client: &Client, due: Timestamp) -> Result<Vec<String>> {
    let job = json!({ "schedule": { "at": due }, "payload": { "message": exchange(0).0 } });
    let mut ids = Vec::new();
    for _ in 0..JOBS_EACH {
        let added = client.send("/v1/cron", job.clone()).await?;
        ids.push(added["id"].as_str().with_context(|| added.to_string())?.to_owned());
    }
    Ok(ids)
}

/// How many of the jobs have one run, with the right answer.
async fn ran_once(client: &Client, jobs: &[String]) -> Result<usize> {
    let mut count = 0;
    for id in jobs {
        let response = client.request(Method::GET, &format!("/v1/cron/{id}/runs")).send().await?;
        let runs: Vec<Value> = serde_json::from_slice(&response.bytes().await?)?;
        count += usize::from(matches!(&runs[..], [run] if run["text"] == exchange(0).1));
    }
    Ok(count)
}

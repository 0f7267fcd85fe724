//! One tenant's turns, alone and then beside each bad neighbour.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use reqwest::Method;
use serde_json::json;
use tokio::runtime::{Builder, Handle};
use tokio_util::task::AbortOnDropHandle;

use crate::database::{Database, KINDS};
use crate::gateway::{Client, Gateway};
use crate::model::Model;
use crate::neighbours::Neighbour;
use crate::site::Site;
use crate::{quantile, report};

const SESSIONS: usize = 10;
const TURNS: usize = 500;
const PAUSE: Duration = Duration::from_millis(5);

pub async fn beside_each_neighbour(model: &Model) -> Result<()> {
    // Neighbours' clients and their model stand for other machines, so they give way to the gateway.
    let elsewhere = Builder::new_multi_thread()
        .worker_threads(1)
        .on_thread_start(|| headstall_types::cpu::run_when_idle(0))
        .enable_all()
        .build()?;
    let outcome = on_both_databases(model, elsewhere.handle()).await;
    elsewhere.shutdown_background();
    outcome
}

async fn on_both_databases(model: &Model, elsewhere: &Handle) -> Result<()> {
    let theirs = elsewhere.spawn(Model::start()).await??;
    for (kind, group) in
        KINDS.into_iter().flat_map(|kind| Neighbour::GROUPS.map(|group| (kind, group)))
    {
        let (database, mut more) = (Database::new(kind).await?, group[0].sections());
        more["storage"] = database.section();
        more["models"] =
            json!({ "providers": { "mock": model.provider(), "theirs": theirs.provider() } });
        more["tenants"] = json!({});
        let gateway = Gateway::of_headstall(Site::of_headstall(model, more)?).await?;
        let quiet = p99(&gateway, "alone", async { std::future::pending().await }).await?;
        for &neighbour in group {
            let (client, rounds) =
                (neighbour.prepare(&gateway, &database).await?, Arc::<AtomicUsize>::default());
            // Its connections must belong to the other runtime too.
            let noise =
                misbehave(neighbour, Client::new(client.url, &client.token), rounds.clone());
            let noise = async { AbortOnDropHandle::new(elsewhere.spawn(noise)).await? };
            let loud = p99(&gateway, &format!("beside-{neighbour:?}"), noise).await?;
            report(
                format!("A turn's p99 on {kind}, beside {}", neighbour.description().0),
                format!(
                    "{loud:.1} ms; quiet {quiet:.1} ms; {} rounds, a peak of {} MiB",
                    rounds.load(Relaxed),
                    gateway.process.peak_memory()
                ),
                "3× quiet, or 25 ms more",
                loud <= (3.0 * quiet).max(quiet + 25.0),
            );
            gateway
                .client
                .call(Method::DELETE, &format!("/admin/tenants/{neighbour:?}"), "")
                .await?;
        }
    }
    Ok(())
}

/// Of a new tenant's turns during `noise`, which returns only if it fails. So does any failed turn.
async fn p99(
    gateway: &Gateway,
    tenant: &str,
    noise: impl Future<Output = Result<()>>,
) -> Result<f64> {
    let client = gateway.add_tenant(tenant).await?;
    gateway.set_quotas(tenant, json!({ "requestsPerMinute": 1_000_000 })).await?;
    let (sessions, mut walls) = (client.sessions(SESSIONS, 1).await?, Vec::new());
    let turns = async {
        for session in sessions.iter().cycle().take(TURNS) {
            walls.push(client.turn(session, 1).await?);
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    };
    tokio::select! {
        outcome = turns => outcome,
        outcome = noise => outcome,
    }
    .map(|()| quantile(walls, 0.99))
}

async fn misbehave(neighbour: Neighbour, client: Client, rounds: Arc<AtomicUsize>) -> Result<()> {
    let (client, rounds) = (&client, &rounds);
    let repeat = |_| async move {
        loop {
            neighbour.act(client, rounds.fetch_add(1, Relaxed)).await?;
            tokio::time::sleep(neighbour.pause()).await;
        }
    };
    try_join_all((0..neighbour.description().1).map(repeat)).await.map(|_: Vec<()>| ())
}

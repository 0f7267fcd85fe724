//! Many tenants, many turns at once, and many turns in a row.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::{try_join, try_join_all};
use serde_json::Value;

use crate::gateway::{Client, Gateway};
use crate::model::Model;
use crate::site::Site;
use crate::{peers, report};

async fn with_tenants(model: &Model, count: usize) -> Result<(Gateway, Vec<Client>)> {
    let (gateway, mut clients) =
        (Gateway::of_headstall(Site::of_headstall(model, Value::Null)?).await?, Vec::new());
    for index in 0..count {
        clients.push(gateway.add_tenant(&format!("t{index}")).await?);
    }
    Ok((gateway, clients))
}

pub async fn tenants(model: &Model) -> Result<()> {
    let (gateway, clients) = with_tenants(model, 1_000).await?;
    for client in &clients {
        client.turn("s", 1).await?;
    }
    let openclaw = peers::openclaw(model).await?;
    openclaw.client.turn("s", 1).await?;
    let (ours, theirs) = (gateway.process.memory(), openclaw.process.memory());
    report(
        "1,000 tenants, each after a turn",
        format!("{ours} MiB; OpenClaw {theirs} MiB for one"),
        "150 MiB",
        ours <= 150,
    );
    Ok(())
}

pub async fn in_flight(model: &Model) -> Result<()> {
    const TURNS: usize = 8_000;
    let (gateway, clients) = with_tenants(model, TURNS / 32).await?;
    let turns = clients.iter().cycle().zip(0..TURNS).map(async |(client, index)| {
        client.say(&format!("s{index}"), &format!("HOLD={TURNS}")).await
    });
    let at_the_peak = async {
        while model.held() < TURNS {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(gateway.process.descriptors() as f64 / TURNS as f64)
    };
    // If one fails, the model holds the others for ever.
    let both = try_join(try_join_all(turns), at_the_peak);
    let (results, descriptors) = tokio::time::timeout(Duration::from_secs(180), both).await??;
    let failed = results.iter().filter(|result| result["text"] != "HELD ok=true").count();
    let peak = gateway.process.peak_memory();
    report(
        "8,000 turns in flight",
        format!("{peak} MiB, {descriptors:.2} descriptors each, {failed} calls blocked or failed"),
        "900 MiB, 2 each, none blocked",
        peak <= 900 && descriptors.round() <= 2.0 && failed == 0,
    );
    Ok(())
}

pub async fn soak(model: &Model) -> Result<()> {
    const CLIENTS: usize = 10;
    const TURNS_IN_A_SESSION: usize = 5;
    let ((gateway, clients), mut marks, start) =
        (with_tenants(model, CLIENTS).await?, Vec::new(), Instant::now());
    for turns in [10_000, 40_000] {
        try_join_all(clients.iter().map(|client| {
            client.sessions(turns / CLIENTS / TURNS_IN_A_SESSION, TURNS_IN_A_SESSION)
        }))
        .await?;
        marks.push((
            gateway.process.memory(),
            gateway.process.descriptors(),
            gateway.process.family().len(),
        ));
    }
    let (early, late, rate) = (marks[0], marks[1], 50_000.0 / start.elapsed().as_secs_f64());
    let measured = format!(
        "{} → {} MiB, {} → {} descriptors, {} → {} processes; {rate:.0} turns a second",
        early.0, late.0, early.1, late.1, early.2, late.2
    );
    let is_flat =
        late.0 <= early.0 + early.0 / 10 && late.1 <= early.1 + CLIENTS && late.2 == early.2;
    report("From turn 10,000 to turn 50,000", measured, "flat", is_flat);
    Ok(())
}

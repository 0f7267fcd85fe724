//! Turns a second, beside an earlier release.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::database::{Database, KINDS};
use crate::gateway::Gateway;
use crate::model::Model;
use crate::site::Site;
use crate::{median, report};

const TENANTS: usize = 32;
const SESSIONS_EACH: usize = 4;
const TURNS_IN_A_SESSION: usize = 5;
/// The two take turns, so that a busy moment falls on both.
const ROUNDS: usize = 3;

pub async fn on_both_databases(model: &Model) -> Result<()> {
    let baseline = PathBuf::from(std::env::var_os("BASELINE").context("BASELINE is not set")?);
    for database in KINDS {
        let mut contenders = Vec::new();
        for program in [None, Some(baseline.clone())] {
            let more = json!({ "storage": Database::new(database).await?.section() });
            let mut site = Site::of_headstall(model, more)?;
            site.program = program.unwrap_or(site.program);
            let gateway = Gateway::of_headstall(site).await?;
            let add = async |index| gateway.add_tenant(&format!("t{index}")).await;
            contenders.push((try_join_all((0..TENANTS).map(add)).await?, Vec::new(), gateway));
        }
        for _ in 0..ROUNDS {
            for (clients, rates, _) in &mut contenders {
                let start = Instant::now();
                try_join_all(
                    clients.iter().map(|one| one.sessions(SESSIONS_EACH, TURNS_IN_A_SESSION)),
                )
                .await?;
                rates.push(
                    (TENANTS * SESSIONS_EACH * TURNS_IN_A_SESSION) as f64
                        / start.elapsed().as_secs_f64(),
                );
            }
        }
        let [now, before] = [0, 1].map(|index| median(contenders[index].1.clone()));
        let measured = format!("{now:.0}; 0.1.0 {before:.0} ({:.2}×)", now / before);
        report(
            format!("Turns a second on {database}"),
            measured,
            "twice 0.1.0's",
            now >= 2.0 * before,
        );
    }
    Ok(())
}

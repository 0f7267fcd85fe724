//! The benchmark. `scripts/bench` runs it, and `docs/performance.md` has its method.

mod adapters;
mod bots;
mod codex;
mod cron;
mod database;
mod fairness;
mod floor;
mod gateway;
mod growth;
mod memory;
mod model;
mod neighbours;
mod peers;
mod process;
mod rest;
mod scale;
mod site;
mod speed;
mod throughput;

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::model::Model;

const CASES: [&str; 17] = [
    "cold",
    "warm",
    "calls",
    "history",
    "compacted",
    "throughput",
    "tenants",
    "flight",
    "rest",
    "bots",
    "cron",
    "memory",
    "codex",
    "adapters",
    "growth",
    "fairness",
    "soak",
];

#[tokio::main]
async fn main() -> Result<()> {
    headstall::prepare_tls();
    let mut words = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    if let [role, url] = &words[..]
        && role == floor::ROLE
    {
        return floor::serve(url).await;
    }
    if words.is_empty() {
        words = CASES.map(Into::into).into();
    }
    let model = Model::start().await?;
    println!("| Case | Measured | Aim | |\n|---|---|---|---|");
    for case in words {
        match &*case {
            "cold" => speed::cold(&model).await?,
            "warm" => speed::warm(&model).await?,
            "calls" => speed::system_calls(&model).await?,
            "compacted" => speed::compacted(&model).await?,
            "throughput" => throughput::on_both_databases(&model).await?,
            "rest" => rest::at_rest(&model).await?,
            "bots" => bots::idle(&model).await?,
            "cron" => cron::due_together(&model).await?,
            "memory" => memory::search(&model).await?,
            "history" => speed::history(&model).await?,
            "tenants" => scale::tenants(&model).await?,
            "flight" => scale::in_flight(&model).await?,
            "codex" => codex::overhead(&model).await?,
            "adapters" => adapters::beside_node(&model).await?,
            "growth" => growth::at_ten_times_the_rows(&model).await?,
            "fairness" => fairness::beside_each_neighbour(&model).await?,
            "soak" => scale::soak(&model).await?,
            _ => bail!("there is no case `{case}`; there are {}", CASES.join(", ")),
        }
    }
    Ok(())
}

fn report(case: impl Display, measured: impl Display, aim: &str, is_met: bool) {
    println!("| {case} | {measured} | {aim} | {} |", if is_met { "met" } else { "**not met**" });
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

fn quantile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

fn median(samples: Vec<f64>) -> f64 {
    quantile(samples, 0.5)
}

//! `headstall usage` and `headstall audit`.

use std::pin::pin;

use clap::Args;
use futures_util::TryStreamExt;
use headstall::{Charge, Dollars, Period, Records, Result, Total};

use crate::output::{note, print, print_json, print_table};

#[derive(Args)]
pub struct Range {
    /// The first day in UTC, such as 2026-01-01, or a time
    #[arg(long, value_name = "DATE")]
    from: Option<String>,
    /// The last day
    #[arg(long, value_name = "DATE")]
    to: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct UsageOptions {
    #[command(flatten)]
    range: Range,
    /// Print each request, as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub async fn usage(records: Records, UsageOptions { range, csv }: UsageOptions) -> Result<()> {
    let period = range.period()?;
    if csv {
        print(Charge::CSV_HEADER.trim_end())?;
        return records
            .charges(period)
            .try_for_each(async |charge| print(charge.to_csv().trim_end()))
            .await;
    }
    let totals = records.totals(period).await?;
    if range.json {
        return print_json(&totals);
    }
    if totals.is_empty() {
        note("No model was asked in that time.");
        return Ok(());
    }
    let known = totals.iter().filter_map(|total| total.cost).reduce(|sum, cost| sum + cost);
    let is_partial = totals.iter().any(|total| total.cost.is_none() && total.input > 0);
    let estimated: u64 = totals.iter().map(|total| total.estimated).sum();
    let header =
        ["TENANT", "MODEL", "PAYER", "REQUESTS", "INPUT", "OF THAT CACHED", "OUTPUT", "COST"]
            .map(String::from);
    print_table(std::iter::once(header).chain(totals.into_iter().map(|total| {
        let Total { tenant, model, payer, requests, input, cache_read, output, cost, .. } = total;
        [
            tenant,
            model,
            payer,
            requests.to_string(),
            input.to_string(),
            cache_read.to_string(),
            output.to_string(),
            cost.map_or("unknown".into(), |cost| Dollars(cost).to_string()),
        ]
    })))?;
    if let Some(cost) = known {
        note(format_args!(
            "In all: {}{}",
            if is_partial { "at least " } else { "" },
            Dollars(cost)
        ));
    }
    if estimated > 0 {
        note(format_args!(
            "Tokens are estimated for {estimated} of the requests; --csv says which."
        ));
    }
    Ok(())
}

/// With `--json`, one object a line.
pub async fn audit(records: Records, range: Range) -> Result<()> {
    let mut entries = pin!(records.audited(range.period()?));
    while let Some(entry) = entries.try_next().await? {
        match range.json {
            true => print_json(&entry)?,
            false => print(format_args!(
                "{}  {}  {}  {}",
                entry.at.strftime("%F %T"),
                entry.tenant,
                entry.action,
                entry.detail
            ))?,
        }
    }
    Ok(())
}

impl Range {
    fn period(&self) -> Result<Period> {
        Period::parse(self.from.as_deref(), self.to.as_deref())
    }
}

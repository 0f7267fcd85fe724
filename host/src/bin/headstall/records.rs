//! `headstall usage` and `headstall audit`.

use std::pin::pin;

use clap::Args;
use futures_util::TryStreamExt;
use headstall::{Charge, Dollars, Grouping, Period, Records, Result, Total};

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
    /// Split the totals further: user, day, or user,day
    #[arg(long, value_name = "LIST")]
    by: Option<Grouping>,
    /// Print CSV: each request, or with --by the totals
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub async fn usage(records: Records, UsageOptions { range, by, csv }: UsageOptions) -> Result<()> {
    let period = range.period()?;
    if csv && by.is_none() {
        print(Charge::CSV_HEADER.trim_end())?;
        return records
            .charges(period)
            .try_for_each(async |charge| print(charge.to_csv().trim_end()))
            .await;
    }
    let totals = records.totals_by(period, by.unwrap_or_default()).await?;
    if csv {
        print(Total::CSV_HEADER.trim_end())?;
        return totals.iter().try_for_each(|total| print(total.to_csv().trim_end()));
    }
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
    let Grouping { by_user, by_day, .. } = by.unwrap_or_default();
    let whose = |tenant: &str, user: &str, day: &str| {
        let parts = [Some(tenant), by_user.then_some(user), by_day.then_some(day)];
        Vec::from_iter(parts.into_iter().flatten()).join(" / ")
    };
    let first = whose("TENANT", "USER", "DAY");
    let header =
        [&first, "MODEL", "PAYER", "REQUESTS", "INPUT", "OF THAT CACHED", "OUTPUT", "COST"]
            .map(String::from);
    print_table(std::iter::once(header).chain(totals.into_iter().map(|total| {
        let Total {
            tenant,
            user,
            day,
            model,
            payer,
            requests,
            input,
            cache_read,
            output,
            cost,
            ..
        } = total;
        [
            whose(&tenant, user.as_deref().unwrap_or("-"), &day.unwrap_or_default().to_string()),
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

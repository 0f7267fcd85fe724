//! `headstall runtimes`.

use std::iter::once;

use clap::Args;
use headstall::{Contract, Result, Runtime, Tenant};

use crate::output::{print, print_json, print_table};

#[derive(Args)]
pub struct Options {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    /// Print a Markdown table, with a column for each runtime
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

type Row = (&'static str, fn(&Contract) -> String);

const ROWS: [Row; 9] = [
    ("Execution", |contract| contract.execution.clone()),
    ("Owner of the loop", |contract| contract.loop_owner.clone()),
    ("Owner of the history", |contract| contract.history_owner.clone()),
    ("Dynamic tools", |contract| yes_or_no(contract.dynamic_tools)),
    ("Dynamic tool hooks", |contract| yes_or_no(contract.dynamic_tool_hooks)),
    ("Native tool hooks", |contract| contract.native_tool_hooks.clone()),
    ("Context engine", |contract| list(&contract.context_engine, ", ")),
    ("Compaction data", |contract| list(&contract.compaction, ", ")),
    ("Unsupported on purpose", |contract| list(&contract.unsupported, "; ")),
];

pub async fn run(tenant: &Tenant, options: Options) -> Result<()> {
    let runtimes = tenant.runtimes().await?;
    match options {
        Options { json: true, .. } => print_json(&runtimes),
        Options { markdown: true, .. } => print_markdown(&runtimes),
        _ => runtimes.iter().enumerate().try_for_each(|(index, runtime)| {
            let Runtime { id, version, description, .. } = runtime;
            let gap = if index == 0 { "" } else { "\n" };
            let purpose = description.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
            print(format_args!("{gap}{id} {version}{purpose}"))?;
            print_table(
                facts(runtime).into_iter().map(|(label, fact)| [format!("  {label}"), fact]),
            )
        }),
    }
}

fn facts(runtime: &Runtime) -> Vec<(&'static str, String)> {
    let mut facts = vec![("May claim", list(&runtime.claims, ", "))];
    facts.extend(runtime.unavailable.clone().map(|why| ("Unavailable", why)));
    if let Some(contract) = &runtime.contract {
        facts.extend(ROWS.map(|(label, fact)| (label, fact(contract))));
    }
    facts
}

fn print_markdown(runtimes: &[Runtime]) -> Result<()> {
    let available: Vec<_> = runtimes.iter().filter(|runtime| runtime.contract.is_some()).collect();
    let columns: Vec<_> = available.iter().map(|runtime| facts(runtime)).collect();
    let line = |label: &str, cells: Vec<String>| {
        print(format_args!("| {} |", Vec::from_iter(once(label.into()).chain(cells)).join(" | ")))
    };
    line("Runtime", available.iter().map(|runtime| literal(&runtime.id)).collect())?;
    line("---", vec!["---".into(); available.len()])?;
    columns.first().into_iter().flatten().enumerate().try_for_each(|(row, (label, _))| {
        line(label, columns.iter().map(|facts| literal(&facts[row].1)).collect())
    })
}

/// Escapes a plugin's text, so that it cannot act as Markdown or HTML.
fn literal(text: &str) -> String {
    let escape = |letter| r"\|<>[]*_`&~".contains(letter).then_some('\\');
    text.chars().flat_map(|letter| escape(letter).into_iter().chain([letter])).collect()
}

fn yes_or_no(holds: bool) -> String {
    if holds { "yes" } else { "no" }.into()
}

fn list(items: &[String], separator: &str) -> String {
    if items.is_empty() { "none".into() } else { items.join(separator) }
}

//! `headstall models`.

use clap::Args;
use headstall::{ListedModel, Result, Tenant};

use crate::output::{note, print_json, print_table};

#[derive(Args)]
pub struct Options {
    /// Show only the models whose id has these words in it, such as openai/ or opus
    filter: Option<String>,
    /// Show only the models that can be asked as things stand
    #[arg(long)]
    ready: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(tenant: &Tenant, Options { filter, ready, json }: Options) -> Result<()> {
    let (mut list, filter) = (tenant.models().await?, filter.unwrap_or_default().to_lowercase());
    let fits = |id: String| filter.split_whitespace().all(|word| id.contains(word));
    list.models.retain(|model| fits(model.id.to_lowercase()) && (model.ready || !ready));
    if json {
        print_json(&list.models)?;
    } else if list.models.is_empty() {
        note("No model fits. One that is not listed still runs, as provider/name.");
    } else {
        let header = [
            "MODEL",
            "READY",
            "WINDOW",
            "OUTPUT",
            "INPUT",
            "THINKING",
            "$/M IN",
            "OUT",
            "CACHE READ",
            "WRITE",
            "MORE FROM",
        ];
        print_table(
            [header.map(String::from)].into_iter().chain(list.models.into_iter().map(row)),
        )?;
    }
    let is_relevant = |notice: &&String| notice.starts_with(filter.trim_end_matches('/'));
    list.notices.iter().filter(is_relevant).for_each(note);
    Ok(())
}

fn row(model: ListedModel) -> [String; 11] {
    fn cell(value: Option<impl ToString>) -> String {
        value.map_or("?".into(), |value| value.to_string())
    }
    let list = |items: Vec<String>| if items.is_empty() { "-".into() } else { items.join(",") };
    [
        model.id,
        if model.ready { "yes" } else { "no" }.into(),
        cell(model.context_window),
        cell(model.max_output_tokens),
        cell(model.input.map(list)),
        cell(model.thinking.map(list)),
        cell(model.cost.map(|rates| rates.input)),
        cell(model.cost.map(|rates| rates.output)),
        cell(model.cost.map(|rates| rates.cache_read)),
        cell(model.cost.map(|rates| rates.cache_write)),
        model.other_cost_from.map(|tokens| format!("{tokens} tokens")).unwrap_or_default(),
    ]
}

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

/// A model to choose from.
pub struct Offer {
    pub id: String,
    pub is_ready: bool,
    /// Absent for one that only the config names.
    pub listed: Option<ListedModel>,
}

/// Those that the config names, then those that are ready, then the rest.
pub async fn offered(tenant: &Tenant) -> Result<Vec<Offer>> {
    let listed = tenant.models().await?.models.into_iter();
    let mut offers = Vec::from_iter(listed.map(|model| Offer {
        id: model.id.clone(),
        is_ready: model.ready,
        listed: Some(model),
    }));
    let named = tenant.choices().await?.into_iter().flat_map(|agent| agent.models);
    let named = Vec::from_iter(named.map(|model| model.id));
    for id in &named {
        if offers.iter().all(|offer| offer.id != *id) {
            offers.push(Offer { id: id.clone(), is_ready: true, listed: None });
        }
    }
    offers.sort_by_key(|offer| (!named.contains(&offer.id), !offer.is_ready));
    Ok(offers)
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

/// What `/think` takes. It is empty for a model that has no levels.
pub fn thinking_choices(status: &headstall::Status) -> Vec<String> {
    let off = status.thinking_levels.first().map(|_| "off".into());
    off.into_iter().chain(status.thinking_levels.iter().cloned()).collect()
}

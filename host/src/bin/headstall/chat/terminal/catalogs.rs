//! What the pickers and the completion of `@` offer.

use std::path::Path;

use headstall::SessionSummary;
use jiff::Timestamp;

use super::picker::Item;
use super::status::tokens;
use crate::models::Offer;

/// A folder with more, such as a home, is listed only in part.
const MOST_FILES: usize = 50_000;

pub fn model(Offer { id, is_ready, listed }: Offer) -> Item {
    let (window, rates) =
        listed.map(|model| (model.context_window, model.cost)).unwrap_or_default();
    let facts = [
        (!is_ready).then(|| "needs a key".into()),
        window.map(|window| tokens(window.into())),
        rates.map(|rates| format!("${} in, ${} out", rates.input, rates.output)),
    ];
    Item::new(id, Vec::from_iter(facts.into_iter().flatten()).join(" · "))
}

pub fn session(session: SessionSummary) -> Item {
    let age = match Timestamp::now().duration_since(session.updated).as_mins() {
        ..1 => "just now".into(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2_880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1_440),
    };
    let detail = format!("{age} · {}", session.runtime.as_deref().unwrap_or("new"));
    Item { label: session.title.unwrap_or(session.id.clone()), value: session.id, detail }
}

/// The paths in `folder` that Git does not ignore, the shallowest first. This blocks.
pub fn files(folder: &Path) -> Vec<Item> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    let entries = walk.build().flatten().skip(1).take(MOST_FILES);
    let mut paths = Vec::from_iter(entries.filter_map(|entry| {
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        Some((entry.depth(), entry.path().strip_prefix(folder).ok()?.to_str()?.to_owned() + slash))
    }));
    paths.sort();
    paths.into_iter().map(|(_, path)| Item::new(path, "")).collect()
}

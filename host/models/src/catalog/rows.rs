//! What is known of the built-in providers' models.

use headstall_config::{BuiltIn, ModelRow, Price};

/// One provider's models, a line each.
#[derive(Clone, Copy)]
pub struct Rows(&'static str);

impl Rows {
    /// A local server has no rows, since its models are fetched from the server.
    pub fn of(provider: &BuiltIn) -> Self {
        Self(match provider.id {
            "anthropic" => include_str!("data/anthropic.jsonl"),
            "azure" => include_str!("data/azure.jsonl"),
            "deepseek" => include_str!("data/deepseek.jsonl"),
            "google" => include_str!("data/google.jsonl"),
            "groq" => include_str!("data/groq.jsonl"),
            "mistral" => include_str!("data/mistral.jsonl"),
            "moonshot" => include_str!("data/moonshot.jsonl"),
            "openai" => include_str!("data/openai.jsonl"),
            "openrouter" => include_str!("data/openrouter.jsonl"),
            "xai" => include_str!("data/xai.jsonl"),
            _ => "",
        })
    }

    pub fn all(self) -> impl Iterator<Item = ModelRow> {
        self.0.lines().filter_map(|line| serde_json::from_str(line).ok())
    }

    /// Parses only that model's line, so that the catalog's size costs a turn nothing.
    pub fn get(self, name: &str) -> Option<ModelRow> {
        let start = format!("{{\"id\":\"{name}\",");
        serde_json::from_str(self.0.lines().find(|line| line.starts_with(&start))?).ok()
    }

    /// Falls back from a dated snapshot or a `:variant` to its base model. The price is dropped,
    /// since it may differ.
    pub fn nearest(self, name: &str) -> Option<ModelRow> {
        self.get(name).or_else(|| {
            let is_date = |rest: &str| rest.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-'));
            let dated = name.split_once("-20").filter(|(_, rest)| is_date(rest));
            let mut row = self.get(dated.or(name.rsplit_once(':'))?.0)?;
            row.cost = Price::default();
            Some(row)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use headstall_config::BUILT_IN;

    #[test]
    fn every_line_of_the_catalog_is_a_row_that_can_be_found() {
        for provider in BUILT_IN.iter().filter(|provider| !provider.is_local) {
            let rows = Rows::of(provider);
            assert_eq!(rows.all().count(), rows.0.lines().count(), "{}", provider.id);
            assert!(rows.all().count() > 0, "{}", provider.id);
            for row in rows.all() {
                let found = rows.get(&row.id).unwrap();
                assert!(found.context_window.and(found.max_tokens).is_some(), "{}", row.id);
            }
        }
    }
}

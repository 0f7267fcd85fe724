//! Finds the rows of `quirks.toml` that apply to a model.

use std::sync::LazyLock;

use headstall_config::{Api, Compat};
use serde::Deserialize;
use wildmatch::WildMatch;

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("quirks.toml")).expect("a test reads the table"));

#[derive(Deserialize)]
struct Table {
    row: Vec<Row>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    api: Option<Api>,
    providers: Option<Vec<String>>,
    models: Option<Vec<String>>,
    login: Option<bool>,
    compat: Compat,
}

/// The facts that a row's conditions are matched against.
pub struct Subject<'a> {
    pub api: Option<Api>,
    /// The id of the matching built-in provider.
    pub provider: Option<&'a str>,
    pub model: &'a str,
    pub is_on_login: bool,
}

/// The quirks that apply to `subject`. Later ones override earlier ones.
pub fn built_in(subject: &Subject) -> Vec<&'static Compat> {
    let name = subject.model.to_lowercase();
    let is_provider = |id: &String| subject.provider == Some(id);
    let is_model = |glob: &String| WildMatch::new(glob).matches(&name);
    let holds = |row: &&Row| {
        row.api.is_none_or(|api| subject.api == Some(api))
            && row.login.is_none_or(|login| login == subject.is_on_login)
            && row.providers.as_ref().is_none_or(|ids| ids.iter().any(is_provider))
            && row.models.as_ref().is_none_or(|globs| globs.iter().any(is_model))
    };
    TABLE.row.iter().filter(holds).map(|row| &row.compat).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use headstall_config::BuiltIn;
    use headstall_config::Quirks;

    #[test]
    fn the_table_names_only_known_providers_and_keys() {
        let known = headstall_types::schema::of::<Quirks>();
        let table: serde_json::Value = toml::from_str(include_str!("quirks.toml")).unwrap();
        for row in table["row"].as_array().unwrap() {
            for key in row["compat"].as_object().unwrap().keys() {
                assert!(known["properties"].get(key).is_some(), "{key}");
            }
        }
        for id in TABLE.row.iter().flat_map(|row| row.providers.iter().flatten()) {
            assert_eq!(BuiltIn::named(id).map(|provider| provider.id), Some(&**id));
        }
    }

    #[test]
    fn thinking_is_asked_for_as_each_generation_of_claude_wants() {
        let is_adaptive = |model| {
            let api = Some(Api::AnthropicMessages);
            let subject = Subject { api, provider: None, model, is_on_login: false };
            Quirks::of(built_in(&subject)).force_adaptive_thinking
        };
        for model in
            ["claude-opus-4-6", "claude-opus-4-7", "claude-sonnet-5", "claude-mythos-preview"]
        {
            assert!(is_adaptive(model), "{model}");
        }
        for model in
            ["claude-haiku-4-5-20251001", "claude-sonnet-4-20250514", "claude-3-7-sonnet", "qwen"]
        {
            assert!(!is_adaptive(model), "{model}");
        }
    }
}

//! `tool_search`: finds tools in a large catalog, and has them offered from then on.

use headstall_types::{Content, text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError};

const DEFAULT_MATCHES: usize = 5;
/// A word in a tool's name says more than one in its description.
const NAME_WEIGHT: f64 = 3.0;
const MAX_QUERY_WORDS: usize = 32;

pub struct Search;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// Words for what the tool should do, or its name.
    query: String,
    /// How many tools to find. The default is 5.
    #[schemars(range(min = 1, max = 20))]
    limit: Option<usize>,
}

impl Tool for Search {
    const NAME: &str = "tool_search";
    const DESCRIPTION: &str = "Find more tools. Those that it lists can be called from then on.";
    type Arguments = Arguments;

    async fn call(
        &self,
        given: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let tools: Vec<_> = context.tools.searchable().map(|tool| &tool.spec).collect();
        let texts: Vec<_> = tools
            .iter()
            .map(|tool| [&tool.name, &tool.description].map(|text| text.to_lowercase()))
            .collect();
        let found = rank(&texts, &given.query.to_lowercase());
        let found = Vec::from_iter(
            found
                .into_iter()
                .take(given.limit.unwrap_or(DEFAULT_MATCHES))
                .map(|index| tools[index]),
        );
        if found.is_empty() {
            return Ok(vec![
                format!("None of the {} tools matches. Try other words.", tools.len()).into(),
            ]);
        }
        context.tools.load(&Vec::from_iter(found.iter().map(|tool| &*tool.name))).await?;
        let lines = found.iter().map(|tool| {
            format!("- {}: {}\n", tool.name, text::one_line(&text::clip(&tool.description, 300)))
        });
        Ok(vec![format!("You can now call:\n{}", String::from_iter(lines)).into()])
    }
}

/// The indexes of the tools that match `query`, the best first. Rare words count most.
fn rank(tools: &[[String; 2]], query: &str) -> Vec<usize> {
    let mut scores = Vec::from_iter(
        tools.iter().map(|[name, _]| if name == query.trim() { f64::INFINITY } else { 0.0 }),
    );
    let words =
        query.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    for word in words.take(MAX_QUERY_WORDS) {
        let word = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
        let weight = |[name, description]: &[String; 2]| {
            NAME_WEIGHT * f64::from(name.contains(word)) + f64::from(description.contains(word))
        };
        let weights: Vec<_> = tools.iter().map(weight).collect();
        let holders = weights.iter().filter(|weight| **weight > 0.0).count().max(1);
        let rarity = (tools.len() as f64 / holders as f64).ln_1p();
        scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += weight * rarity);
    }
    let mut found: Vec<_> = (0..tools.len()).filter(|index| scores[*index] > 0.0).collect();
    found.sort_by(|one, other| scores[*other].total_cmp(&scores[*one]));
    found
}

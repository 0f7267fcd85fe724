//! A tool for what models do badly: counting.

use std::collections::BTreeMap;

use headstall_sdk::{Result, Scope, Tool, ToolOutput};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct CountWords {
    /// The text to count the words of.
    text: String,
}

impl Tool for CountWords {
    const NAME: &str = "count_words";
    const DESCRIPTION: &str = "Count the words in a text, and find the most frequent one.";

    fn call(self, _: &Scope) -> Result<ToolOutput> {
        let mut counts = BTreeMap::<_, usize>::new();
        for word in self.text.split_whitespace() {
            *counts.entry(word.to_lowercase()).or_default() += 1;
        }
        let top = counts.iter().max_by_key(|(_, count)| **count);
        let top = top.map(|(word, _)| format!("; the most frequent is \"{word}\""));
        Ok(format!("{} words{}", counts.values().sum::<usize>(), top.unwrap_or_default()).into())
    }
}

headstall_sdk::export!(tools = [CountWords]);

#[cfg(test)]
mod tests {
    use headstall_sdk::testing::scope;

    use super::*;

    #[test]
    fn a_blank_text_has_no_most_frequent_word() -> Result<()> {
        assert_eq!(CountWords { text: " \n".into() }.call(&scope())?.text(), "0 words");
        Ok(())
    }
}

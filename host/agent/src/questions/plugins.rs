//! A question from a plugin's tool or command. The plugin returns it, and is called again with the
//! answers, so that no instance waits for a person.

use headstall_types::{Error, Result, text};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Asker, Field};

/// The most questions of one call, and the most fields and options of each.
const MOST: usize = 20;

#[derive(Deserialize)]
pub struct PluginQuestion {
    ask: Vec<Field>,
    /// The plugin's own note of how far it has got.
    #[serde(default)]
    resume: Value,
}

impl PluginQuestion {
    /// `None` if `json` asks nothing.
    pub fn in_json(json: Option<&str>) -> Option<Self> {
        serde_json::from_str(json?).ok()
    }

    /// Returns the `extra` of the next call. `asked` counts the questions of this one so far.
    pub async fn put(self, asker: &Asker, plugin: &str, asked: &mut usize) -> Result<String> {
        *asked += 1;
        if *asked > MOST || !(1..=MOST).contains(&self.ask.len()) {
            return Err(Error::invalid_request(format!(
                "plugin `{plugin}` may ask {MOST} times in a call, for 1 to {MOST} things each"
            )));
        }
        // A secret never enters a plugin.
        let shown = |Field { question, options, secret: _ }| Field {
            question: format!("{plugin}: {}", text::clip_message(&question)),
            options: options.iter().take(MOST).map(|one| text::clip_message(one)).collect(),
            secret: false,
        };
        let answers = asker.input(&mut Vec::from_iter(self.ask.into_iter().map(shown))).await?;
        Ok(json!({ "answers": answers.ok(), "resume": self.resume }).to_string())
    }
}

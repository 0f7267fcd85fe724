//! Passes what a backend's model says to the user and the history.

use std::mem::take;

use headstall_sdk::{Event, Part, Result, Turn, native};

/// What has been said since the last tool call. Unless another follows, its text is the answer.
#[derive(Default)]
pub struct ModelOutput {
    pub text: String,
    reasoning: String,
}

impl ModelOutput {
    pub fn say(&mut self, turn: &Turn, more: &str) {
        self.text += more;
        turn.emit(&Event::Text(more.into()));
    }

    pub fn think(&mut self, turn: &Turn, more: &str) {
        self.reasoning += more;
        turn.emit(&Event::Reasoning(more.into()));
    }

    /// Puts it in the history, since it is not the answer.
    pub async fn mirror(&mut self) -> Result<()> {
        let Self { text, reasoning } = take(self);
        let said = |text: String| (!text.trim().is_empty()).then_some(text);
        let parts = Vec::from_iter(
            said(reasoning).map(Part::Reasoning).into_iter().chain(said(text).map(Part::Text)),
        );
        if parts.is_empty() { Ok(()) } else { native::mirror(parts).await }
    }

    /// The answer of a turn that ends with `outcome`.
    pub async fn conclude(mut self, outcome: Result<()>) -> Result<String> {
        let answer = outcome.map(|()| take(&mut self.text));
        self.mirror().await.and(answer)
    }
}

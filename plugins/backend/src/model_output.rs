//! Passes what a backend's model says to the user and the history.

use std::mem::take;

use headstall_sdk::{Event, Part, Result, Turn, native};

/// What the model has said since the last tool call. Unless another call follows, this text is the
/// answer.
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

    /// Moves the buffered output to the history, once it is known not to be the answer.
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

//! A turn's text, as one stream. OpenAI's APIs cannot take text back, so each of the agent's replies
//! is a paragraph of its own.

use headstall_agent::Event;

#[derive(Default)]
pub struct Paragraphs {
    /// Nothing but the answer is passed on, since the client is going to parse it.
    is_held: bool,
    /// The text so far of the current reply, which may turn out to be the answer.
    current: String,
    previous: String,
}

impl Paragraphs {
    pub fn new(is_held: bool) -> Self {
        Self { is_held, ..Self::default() }
    }

    /// The text that `event` adds.
    pub fn after(&mut self, event: Event) -> Option<String> {
        match event {
            Event::Text { text, .. } if !self.is_held => return Some(self.say(&text)),
            Event::ToolCall(_)
            | Event::Retry { .. }
            | Event::Fallback { .. }
            | Event::Revision { .. } => self.end_reply(),
            _ => {}
        }
        None
    }

    /// The part of `answer` that has yet to be passed on.
    pub fn rest_of(&mut self, answer: &str, ends_in_calls: bool) -> Option<String> {
        if ends_in_calls && (self.is_held || self.current.is_empty() && self.previous == answer) {
            return None;
        }
        // A hook may have held back or changed the answer, or a slow client missed its end.
        if !answer.starts_with(&self.current) {
            self.end_reply();
        }
        Some(&answer[self.current.len()..])
            .filter(|rest| !rest.is_empty())
            .map(|rest| self.say(rest))
    }

    fn say(&mut self, text: &str) -> String {
        let gap = if self.current.is_empty() && !self.previous.is_empty() { "\n\n" } else { "" };
        self.current += text;
        format!("{gap}{text}")
    }

    fn end_reply(&mut self) {
        if !self.current.is_empty() {
            self.previous = std::mem::take(&mut self.current);
        }
    }
}

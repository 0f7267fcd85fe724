//! Text into speech.

use headstall_config::{Candidate, MediaTask};
use headstall_sandbox::contract::exports::media::{Task, Utterance};
use headstall_types::{Error, Result};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::Media;
use crate::delivery::Attachment;

impl Media {
    /// A chat gets Opus, which its app shows as a voice note.
    pub async fn speak(&self, markdown: &str, is_for_a_chat: bool) -> Result<Vec<Attachment>> {
        let (text, limit) =
            (spoken(markdown), self.services.config.max_spoken_letters(&self.agent));
        let letters = text.chars().count();
        if !(1..=limit).contains(&letters) {
            let why = format!(
                "{letters} characters cannot be spoken; give 1 to {limit} (tts.maxTextLength)"
            );
            return Err(Error::invalid_input(why));
        }
        let task = |Candidate { voice, .. }: &Candidate| {
            let usual = if is_for_a_chat { "opus" } else { "mp3" };
            Task::Speech(Utterance {
                text: text.clone(),
                voice: voice.speaker_voice.clone().or(voice.voice.clone()),
                instructions: voice.instructions.clone(),
                format: voice.response_format.clone().unwrap_or(usual.into()),
            })
        };
        self.run(MediaTask::Speech, letters as f64 / 1e3, task).await?.files()
    }
}

/// The words of `markdown`, without its signs, addresses and blocks of code.
fn spoken(markdown: &str) -> String {
    let (mut words, mut is_code) = (String::new(), false);
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_code = true,
            Event::End(TagEnd::CodeBlock) => is_code = false,
            Event::Text(text) | Event::Code(text) if !is_code => words += &text,
            Event::SoftBreak | Event::End(TagEnd::TableCell) => words.push(' '),
            Event::HardBreak
            | Event::End(
                TagEnd::Paragraph
                | TagEnd::Heading(_)
                | TagEnd::Item
                | TagEnd::TableRow
                | TagEnd::TableHead,
            ) => words.push('\n'),
            _ => {}
        }
    }
    words.trim().into()
}

//! Takes the answer to an approval or a question.
//!
//! No single key answers, and Enter alone refuses, so keys that were meant for something else
//! approve nothing.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use headstall::{Answer, Field, Question, Topic};
use tokio::sync::oneshot;

use super::editor::Editor;
use super::picker::{Item, Menu};
use super::text::{BOLD, DIM, Line, WARNING, line, paragraph, span};
use super::transcript::Transcript;
use crate::calls::{describe_always, describe_host};
use crate::questions::decision;

const EDITOR_ROWS: usize = 5;

pub struct Dialog {
    topic: Topic,
    pub reply: oneshot::Sender<Answer>,
    menu: Menu,
    editor: Editor,
    /// The answers to the fields so far.
    values: Vec<String>,
}

impl Dialog {
    /// Puts what is asked in the scrollback, where it may be of any length.
    pub fn open(
        question: Question,
        reply: oneshot::Sender<Answer>,
        transcript: &mut Transcript,
    ) -> Self {
        let choice = |key: &str, label: &str, detail: String| Item {
            value: key.into(),
            label: format!("{key}  {label}"),
            detail,
        };
        let (items, hint) = match &question.topic {
            Topic::Approval { call, reasons, always_ms, .. } => {
                transcript.ask_about(call, reasons);
                let always = choice("a", "Always", describe_always(*always_ms));
                (
                    vec![choice("y", "Yes", "once".into()), always],
                    "y, a, n, or tell the model why not",
                )
            }
            Topic::Network { host, server, key, .. } => {
                transcript.show_running_calls();
                let text = describe_host(host, server.as_deref());
                transcript.add(paragraph(
                    span("? ", WARNING.bold()),
                    &text,
                    BOLD,
                    transcript.width,
                ));
                let items = vec![
                    choice("y", "Yes", "until the next command".into()),
                    choice("s", "Session", "for the rest of this session".into()),
                    choice("a", "Always", format!("adds it to {key} in the config")),
                ];
                (items, "y, s, a or n")
            }
            _ => (Vec::new(), ""),
        };
        let selected = items.len();
        let items = items.into_iter().chain([choice("n", "No", String::new())]).collect();
        let (menu, editor) = (Menu { items, selected }, Editor::new(hint));
        let mut dialog = Self { topic: question.topic, reply, menu, editor, values: Vec::new() };
        dialog.ask_for_field(transcript);
        dialog
    }

    pub fn paste(&mut self, text: &str) {
        self.editor.insert(text);
        self.follow_text();
    }

    /// Never takes the answer to a field, which may well start with a slash.
    pub fn take_text_if(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
        let text =
            Some(self.editor.text()).filter(|text| self.field().is_none() && is_wanted(text))?;
        self.editor.set_text("");
        Some(text)
    }

    /// Returns the answer once it is whole, and any message to send after it.
    pub fn press(
        &mut self,
        key: KeyEvent,
        transcript: &mut Transcript,
    ) -> Option<(Answer, Option<String>)> {
        if (key.code, key.modifiers) != (KeyCode::Enter, KeyModifiers::NONE) {
            if self.menu.press(key) {
                self.editor.set_text("");
            } else {
                self.editor.press(key);
                self.follow_text();
            }
            return None;
        }
        let (typed, chosen) = (self.editor.text(), self.menu.chosen().cloned());
        if let Some(field) = self.field() {
            let value = chosen.map_or(typed.trim().into(), |item| item.value);
            transcript.user(if field.secret { "(hidden)" } else { &value });
            self.values.push(value);
            self.ask_for_field(transcript);
            return self.field().is_none().then(|| (Answer::Values(self.values.clone()), None));
        }
        let chosen = chosen.and_then(|item| decision(&item.value)).unwrap_or(Answer::Deny);
        let reason = Some(typed.trim().to_owned());
        let reason = reason.filter(|text| !text.is_empty() && self.typed_choice().is_none());
        Some(match (reason, &self.topic) {
            (Some(reason), Topic::Approval { takes_reason: true, .. }) => {
                (Answer::DenyBecause(reason), None)
            }
            (reason, _) => (chosen, reason),
        })
    }

    pub fn render(&self, width: usize, height: usize) -> Vec<Line> {
        let title = match (self.field(), &self.topic) {
            (Some(_), _) => "Your answer?",
            (None, Topic::Network { .. }) => "Allow it?",
            (None, _) => "Run this?",
        };
        let heading = [span(title, BOLD), span("  Enter confirms, Esc stops the turn", DIM)];
        let editor = self.editor.render(width, EDITOR_ROWS.min(height / 4));
        let menu = self.menu.render(width, height.saturating_sub(1 + editor.len()));
        [vec![Line::from_iter(heading)], menu, editor].concat()
    }

    fn field(&self) -> Option<&Field> {
        let Topic::Input { fields, .. } = &self.topic else { return None };
        fields.get(self.values.len())
    }

    /// The text says who asks, so that a model's question cannot pose as an approval.
    fn ask_for_field(&mut self, transcript: &mut Transcript) {
        let Some(Field { question, options, secret, .. }) = self.field().cloned() else { return };
        let text = format!("The agent asks: {question}");
        let mut lines = paragraph(span("? ", WARNING.bold()), &text, BOLD, transcript.width);
        if secret {
            lines.push(line("  It is hidden here, but the model will read it.", DIM));
        }
        transcript.add(lines);
        let items = options.into_iter().zip(1..).map(|(option, number): (_, u32)| Item {
            label: format!("{number}  {option}"),
            ..Item::new(option, "")
        });
        self.menu = Menu::of(items);
        self.editor = if secret { Editor::secret() } else { Editor::new("Type an answer") };
    }

    /// The item that the text names, by its key or its number.
    fn typed_choice(&self) -> Option<usize> {
        let (typed, items) = (self.editor.text(), &self.menu.items);
        if self.field().is_none() {
            let wanted = decision(&typed)?;
            return items.iter().position(|item| decision(&item.value).as_ref() == Some(&wanted));
        }
        let numbered =
            || typed.trim().parse::<usize>().ok()?.checked_sub(1).filter(|at| *at < items.len());
        items.iter().position(|item| item.value == typed.trim()).or_else(numbered)
    }

    /// Other text is a reason to refuse, or an answer of the user's own.
    fn follow_text(&mut self) {
        let count = self.menu.items.len();
        let otherwise = if self.field().is_some() { count } else { count - 1 };
        self.menu.selected = self.typed_choice().unwrap_or(otherwise);
    }
}

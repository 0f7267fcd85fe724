//! Turns a session's events into finished lines, and holds what is still going on.

use std::mem::take;

use headstall::{
    Child, ChildStatus, Content, Entry, Event, File, FileChange, Message, Outcome, ReplyPart,
    ToolCall, TurnResult, describe_tree,
};
use ratatui_core::style::Style;

use super::call::{Call, Ending, decision};
use super::stream::MarkdownStream;
use super::text::{ACCENT, BAD, BOLD, DIM, Line, PLAIN, WARNING, line, paragraph, span};
use super::{diff, markdown};
use crate::calls::last_output;
use crate::progress::{Opening, describe, ends_in_words};

const REASONING_ROWS: usize = 3;
/// Enough text to fill those rows.
const REASONING_BYTES: usize = 2_000;
/// How many folded calls Ctrl-O can go back through.
const MOST_FOLDED: usize = 50;

#[derive(Default)]
pub struct Transcript {
    pub width: usize,
    finished: Vec<Line>,
    reply: MarkdownStream,
    /// The text of the latest reply and of the `message` tool, which the result may repeat.
    said: [String; 2],
    delivered: Vec<File>,
    reasoning: String,
    calls: Vec<Call>,
    /// The children that are running.
    children: Vec<Child>,
    /// The lines on children that have ended, which follow the current reply.
    reports: Vec<Line>,
    folded: Vec<Folded>,
    opening: Opening,
}

enum Folded {
    Call(Call, Ending),
    Reasoning(String),
}

impl Transcript {
    pub fn take_finished(&mut self) -> Vec<Line> {
        let lines = self.reply.take_finished(self.width);
        self.finished.extend(lines);
        take(&mut self.finished)
    }

    pub fn live(&self, spinner: &str) -> Vec<Line> {
        let mut lines = self.reply.preview(self.width);
        if !self.reasoning.trim().is_empty() {
            let start = self.reasoning.len().saturating_sub(REASONING_BYTES);
            let rows = self.thoughts(&self.reasoning[self.reasoning.ceil_char_boundary(start)..]);
            lines.push(Line::default());
            lines.extend_from_slice(&rows[rows.len().saturating_sub(REASONING_ROWS)..]);
        }
        for call in &self.calls {
            lines.push(Line::default());
            lines.extend(call.running(spinner, self.width));
        }
        if !self.children.is_empty() {
            lines.push(Line::default());
            let tree = describe_tree(self.children.clone());
            lines.extend(tree.lines().flat_map(|row| {
                paragraph(span(format!("{spinner} "), ACCENT), row, DIM, self.width)
            }));
        }
        lines
    }

    /// Adds lines after a gap, behind all that has been said.
    pub fn add(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.end_reply();
        self.finished.push(Line::default());
        self.finished.extend(lines);
    }

    pub fn user(&mut self, text: &str) {
        self.add(paragraph(span("› ", ACCENT.bold()), text, BOLD, self.width));
    }

    pub fn notice(&mut self, text: &str, style: Style) {
        self.add(paragraph(span("", PLAIN), text, style, self.width));
    }

    pub fn error(&mut self, error: &headstall::Error) {
        self.notice(&format!("error: {error}"), BAD);
    }

    pub fn show(&mut self, event: Event) {
        if self.opening.repeats(&event) {
            return;
        }
        match event {
            Event::Text { text, .. } => self.say(&text),
            Event::Reasoning { text, .. } => self.think(&text),
            Event::ToolCall(call) => self.start_call(call),
            Event::Hook { call_id: Some(ref id), .. } if let Some(call) = self.call(id) => {
                call.add_decision(&event)
            }
            Event::Hook { .. } => {
                let lines = decision(&event).map(|text| super::text::wrap(text, self.width));
                self.add(lines.unwrap_or_default());
            }
            Event::ToolOutput { call_id, text, .. } if let Some(call) = self.call(&call_id) => {
                call.output = text
            }
            Event::ToolResult { call_id, text, is_error, cause, .. } => {
                self.end_call(&call_id, text, Ending { is_error, cause })
            }
            Event::Message { text, files, .. } => {
                self.add(markdown::render(&text, self.width, true));
                self.said[1] += &text;
                self.deliver(&files);
            }
            Event::Retry { .. } | Event::Fallback { .. } | Event::Revision { .. } => {
                let was_said = !take(&mut self.said[0]).trim().is_empty();
                let void = if was_said { "\nThe answer above does not count." } else { "" };
                self.notice(&(describe(&event).unwrap_or_default() + void), WARNING);
            }
            Event::Child(ref child) => {
                self.children.retain(|other| other.id != child.id);
                if child.status == ChildStatus::Running {
                    self.children.push((**child).clone());
                    self.children.sort_by_key(|child| child.started);
                } else {
                    let style = if child.status == ChildStatus::Ok { DIM } else { WARNING };
                    self.reports.extend(paragraph(
                        span("", PLAIN),
                        &describe(&event).unwrap_or_default(),
                        style,
                        self.width,
                    ));
                    // The line must not cut a reply that is streaming in two.
                    if self.reply.is_unused() {
                        self.end_reply();
                    }
                }
            }
            // A turn on a child's report follows the last with no result in between.
            Event::Started { .. } => self.end_reply(),
            Event::Compaction(_) => self.notice(&describe(&event).unwrap_or_default(), DIM),
            Event::Notice { .. } | Event::CapWarning(_) => {
                self.notice(&describe(&event).unwrap_or_default(), WARNING)
            }
            _ => {}
        }
    }

    pub fn set_changes(&mut self, id: &str, changes: Vec<FileChange>) {
        if let Some(call) = self.call(id) {
            call.changes = changes;
        }
    }

    /// Shows the call that an approval is for, with the arguments that it would run with.
    pub fn ask_about(&mut self, asked: &ToolCall, reasons: &[String]) {
        let (width, mut apart) = (self.width, Call::new(asked.clone()));
        let call = self.call(&asked.id).filter(|call| call.call.name == asked.name);
        let call = call.unwrap_or(&mut apart);
        call.call = asked.clone();
        let lines = call.for_approval(reasons, width);
        self.add(lines);
    }

    /// Shows each call that is running whole, since one of them may be what asks for a host.
    pub fn show_running_calls(&mut self) {
        let headings = self.calls.iter().flat_map(|call| call.heading(span("… ", DIM), self.width));
        if let lines @ [_, ..] = &Vec::from_iter(headings)[..] {
            self.add(lines.to_vec());
        }
    }

    pub fn end_turn(&mut self, result: &TurnResult) {
        self.end_reply();
        self.stop_calls();
        let said = take(&mut self.said);
        match &result.outcome {
            Outcome::Completed { text } if said.iter().any(|said| ends_in_words(said, text)) => {}
            Outcome::Completed { text } => self.add(markdown::render(text, self.width, true)),
            Outcome::Failed { error } => self.error(error),
            Outcome::Interrupted => self.notice("Interrupted.", WARNING),
        }
        self.deliver(&result.files);
        self.delivered.clear();
    }

    /// A command's answer is plain text, laid out already.
    pub fn end_command(&mut self, result: &TurnResult, is_patch: bool) {
        match &result.outcome {
            Outcome::Completed { text } if is_patch => self.add(diff::of_patch(text)),
            Outcome::Completed { text } => self.notice(text, PLAIN),
            Outcome::Failed { error } => self.error(error),
            Outcome::Interrupted => self.notice("Interrupted.", WARNING),
        }
        self.deliver(&result.files);
    }

    /// Shows the latest thing that was folded, in full. Each call goes back by one more.
    pub fn unfold(&mut self) {
        match self.folded.pop() {
            Some(Folded::Call(call, ending)) => self.add(call.ended(ending, false, self.width).0),
            Some(Folded::Reasoning(text)) => self.add(self.thoughts(&text)),
            None => {}
        }
    }

    /// Shows stored entries as their turns did.
    pub fn replay(&mut self, entries: &[Entry]) {
        for entry in entries {
            match &*entry.message {
                Message::User { content, .. } => self.user(&Content::describe(content)),
                Message::Assistant(reply) => {
                    self.end_reply();
                    for block in &reply.content {
                        match &block.part {
                            ReplyPart::Text { text, .. } => self.say(text),
                            ReplyPart::ToolCall(call) => self.start_call(call.clone()),
                            _ => {}
                        }
                    }
                }
                Message::Tool(result) => {
                    let rewritten = result.rewritten_arguments.as_ref();
                    if let Some((call, arguments)) = self.call(&result.call_id).zip(rewritten) {
                        call.call.arguments.clone_from(arguments);
                    }
                    let ending = Ending { is_error: result.is_error, cause: result.cause };
                    self.end_call(&result.call_id, Content::describe(&result.content), ending);
                }
                Message::Compaction(done) if done.failure.is_none() => {
                    self.notice("compacted the context", DIM)
                }
                _ => {}
            }
        }
        self.end_reply();
        self.stop_calls();
        self.said = Default::default();
    }

    fn say(&mut self, text: &str) {
        self.end_reasoning();
        if self.reply.is_unused() && !text.trim().is_empty() {
            self.finished.push(Line::default());
        }
        self.reply.push(text);
        self.said[0] += text;
    }

    fn think(&mut self, text: &str) {
        if !self.reply.is_unused() {
            self.end_reply();
        }
        self.reasoning += text;
    }

    fn thoughts(&self, text: &str) -> Vec<Line> {
        paragraph(span("  ", PLAIN), text.trim(), DIM.italic(), self.width)
    }

    fn end_reasoning(&mut self) {
        let text = take(&mut self.reasoning);
        if text.trim().is_empty() {
            return;
        }
        let mut rows = self.thoughts(&text);
        if let hidden @ 2.. = rows.len().saturating_sub(REASONING_ROWS) {
            rows.splice(REASONING_ROWS.., [line(format!("  … {hidden} more lines (Ctrl-O)"), DIM)]);
            self.keep(Folded::Reasoning(text));
        }
        self.finished.push(Line::default());
        self.finished.extend(rows);
    }

    fn end_reply(&mut self) {
        self.end_reasoning();
        self.finished.extend(take(&mut self.reply).finish(self.width));
        if !self.reports.is_empty() {
            self.finished.push(Line::default());
            self.finished.append(&mut self.reports);
        }
    }

    fn call(&mut self, id: &str) -> Option<&mut Call> {
        self.calls.iter_mut().find(|call| call.call.id == id)
    }

    fn start_call(&mut self, call: ToolCall) {
        self.end_reply();
        self.said[0].clear();
        self.calls.push(Call::new(call));
    }

    fn end_call(&mut self, id: &str, output: String, ending: Ending) {
        let Some(mut call) = self.calls.extract_if(.., |call| call.call.id == id).next() else {
            return;
        };
        call.output = last_output(&call.output, output, ending.cause);
        let (lines, has_more) = call.ended(ending, true, self.width);
        self.add(lines);
        if has_more {
            self.keep(Folded::Call(call, ending));
        }
    }

    /// Ends the calls that have had no result, with their output so far.
    fn stop_calls(&mut self) {
        while let Some(Call { call, output, .. }) = self.calls.first() {
            self.end_call(&call.id.clone(), output.clone(), Ending { is_error: true, cause: None });
        }
    }

    fn keep(&mut self, folded: Folded) {
        self.folded.push(folded);
        self.folded.drain(..self.folded.len().saturating_sub(MOST_FOLDED));
    }

    fn deliver(&mut self, files: &[File]) {
        for file in files {
            if !self.delivered.contains(file) {
                self.add([line(format!("file: {}", file.path.display()), ACCENT)]);
                self.delivered.push(file.clone());
            }
        }
    }
}

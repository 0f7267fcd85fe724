//! Shows one tool call: while it runs, when it needs approval, and once it has its result.

use headstall::{CallCause, Event, FileChange, HookDecision, ToolCall};

use super::diff;
use super::highlight::Highlighter;
use super::text::{
    ACCENT, BAD, BOLD, DIM, GOOD, Line, PLAIN, Span, WARNING, clip, indent, line, paragraph, span,
};
use crate::calls::{Action, Summary, describe_decision, rewritten_arguments};

/// How many rows are shown of a command, of its output, and of a diff.
const SUBJECT_ROWS: usize = 4;
const OUTPUT_ROWS: usize = 5;
const DIFF_ROWS: usize = 40;
const MARGIN: &str = "  ";

pub struct Call {
    pub call: ToolCall,
    pub changes: Vec<FileChange>,
    /// The last lines so far, and at the end the result.
    pub output: String,
    decisions: Vec<Line>,
    /// An approval has put the call and its diff in the scrollback.
    was_shown: bool,
}

#[derive(Clone, Copy)]
pub struct Ending {
    pub is_error: bool,
    pub cause: Option<CallCause>,
}

impl Call {
    pub fn new(call: ToolCall) -> Self {
        let (changes, output, decisions) = Default::default();
        Self { call, changes, output, decisions, was_shown: false }
    }

    pub fn add_decision(&mut self, event: &Event) {
        if let Some(arguments) = rewritten_arguments(event) {
            self.call.arguments = arguments.into();
        }
        self.decisions.extend(decision(event));
    }

    pub fn running(&self, spinner: &str, width: usize) -> Vec<Line> {
        let (summary, room) = (self.summary(), width.saturating_sub(MARGIN.len()));
        let name = [span(format!("{spinner} "), ACCENT), span(self.call.name.clone() + " ", BOLD)];
        let subject = String::from_iter(summary.subject.chars().take(width));
        let mut lines = vec![Line::from_iter(name.into_iter().chain([span(subject, PLAIN)]))];
        let output = Vec::from_iter(self.output_lines().map(|text| clip(line(text, DIM), room)));
        let latest = &output[output.len().saturating_sub(OUTPUT_ROWS)..];
        lines.extend(in_margin(self.decisions.iter().chain(latest).cloned(), width));
        lines
    }

    /// Nothing is left out of this, since what is cut off could be what matters.
    pub fn for_approval(&mut self, reasons: &[String], width: usize) -> Vec<Line> {
        self.was_shown = true;
        let mut lines = self.heading(span("? ", WARNING.bold()), width);
        // The reasons repeat the decisions to ask.
        self.decisions.retain(|decision| decision.style != WARNING);
        lines.extend(in_margin(self.decisions.drain(..), width));
        lines.extend(self.diffs(width));
        let reasons =
            reasons.iter().map(|reason| paragraph(span(MARGIN, PLAIN), reason, WARNING, width));
        lines.extend(reasons.flatten());
        lines
    }

    /// Also says whether anything was left out, which `is_folded` allows.
    pub fn ended(&self, ending: Ending, is_folded: bool, width: usize) -> (Vec<Line>, bool) {
        let mark = if ending.is_error { span("✗ ", BAD) } else { span("✓ ", GOOD) };
        let (action, mut has_more) = (self.summary().action, false);
        let mut fold = |mut rows: Vec<Line>, limit: usize, keeps_end: bool| {
            // The note takes a row too.
            let hidden = rows.len().saturating_sub(limit);
            if is_folded && (hidden > 1 || hidden > limit) {
                has_more = true;
                let start = if keeps_end { 0 } else { limit };
                let more = if limit == 0 { "" } else { "more " };
                let noun = if hidden == 1 { "line" } else { "lines" };
                let note = format!("{MARGIN}… {hidden} {more}{noun} (Ctrl-O)");
                rows.splice(start..start + hidden, [line(note, DIM)]);
            }
            rows
        };
        let mut lines = fold(self.heading(mark, width), SUBJECT_ROWS, false);
        lines.extend(in_margin(self.decisions.iter().cloned(), width));
        let diffs = self.diffs(width);
        let has_diff = !diffs.is_empty() && !ending.is_error;
        if has_diff && !(self.was_shown && is_folded) {
            lines.extend(fold(diffs, DIFF_ROWS, false));
        }
        // A block's result only repeats the hook's decision.
        let is_explained = ending.cause == Some(CallCause::Blocked) && !self.decisions.is_empty();
        if !(has_diff || is_explained) {
            let style = if ending.is_error && action != Action::Execute { BAD } else { DIM };
            let output = in_margin(self.output_lines().map(|text| line(text, style)), width);
            let limit = if action == Action::Read && !ending.is_error { 0 } else { OUTPUT_ROWS };
            lines.extend(fold(output, limit, action == Action::Execute));
        }
        (lines, has_more)
    }

    fn known_changes(&self) -> Vec<FileChange> {
        match &self.changes[..] {
            [] => Vec::from_iter(FileChange::of(&self.call)),
            changes => changes.to_vec(),
        }
    }

    fn summary(&self) -> Summary {
        Summary::of(&self.call, !self.changes.is_empty() || FileChange::of(&self.call).is_some())
    }

    pub fn heading(&self, mark: Span, width: usize) -> Vec<Line> {
        let Summary { action, mut subject, patch, rest } = self.summary();
        if patch.is_some() {
            subject = Vec::from_iter(self.changes.iter().map(|one| one.path.to_string_lossy()))
                .join(", ");
        }
        let mut highlighter = Highlighter::new(if action == Action::Execute { "sh" } else { "" });
        let mut lines =
            Vec::from_iter(subject.trim_end().split('\n').map(|text| highlighter.line(text)));
        lines[0].spans.insert(0, span(self.call.name.clone() + " ", BOLD));
        let gap = if subject.is_empty() || rest.is_empty() { "" } else { " " };
        lines
            .last_mut()
            .into_iter()
            .for_each(|last| last.push_span(span(gap.to_owned() + &rest, DIM)));
        indent(mark, lines, width)
    }

    fn diffs(&self, width: usize) -> Vec<Line> {
        let room = width.saturating_sub(MARGIN.len());
        let changes = self.known_changes();
        // A move or a deletion comes as a file that is emptied, which the patch itself says better.
        let says_all = |change: &FileChange| change.is_whole && !change.new.is_empty();
        let lines = match self.summary().patch {
            Some(patch) if changes.is_empty() || !changes.iter().all(says_all) => {
                diff::of_patch(&patch).collect()
            }
            _ => Vec::from_iter(changes.iter().flat_map(|one| diff::of_change(one, room))),
        };
        in_margin(lines, width)
    }

    /// Without colors, and with only the last state of a progress bar.
    fn output_lines(&self) -> impl Iterator<Item = String> {
        self.output.trim_end().lines().map(|text| {
            anstream::adapter::strip_str(text.rsplit('\r').next().unwrap_or(text)).to_string()
        })
    }
}

/// A hook's decision. It has the style of a warning only if the hook asks for approval.
pub fn decision(event: &Event) -> Option<Line> {
    let style = match event {
        Event::Hook { decision: HookDecision::Ask, .. } => WARNING,
        Event::Hook { decision: HookDecision::Block | HookDecision::Failed, .. } => BAD,
        _ => ACCENT,
    };
    Some(Line::styled(format!("◆ {}", describe_decision(event)?), style))
}

fn in_margin(lines: impl IntoIterator<Item = Line>, width: usize) -> Vec<Line> {
    indent(span(MARGIN, PLAIN), lines, width)
}

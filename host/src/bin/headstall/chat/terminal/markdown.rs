//! Renders Markdown as styled lines.

use std::mem::take;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui_core::style::Style;

use super::highlight::Highlighter;
use super::text::{ACCENT, BOLD, DIM, Line, PLAIN, Span, line, printable, span, wrap};

const COLUMN_GAP: &str = " │ ";
const NARROWEST_COLUMN: usize = 6;

#[derive(Default)]
struct Renderer {
    width: usize,
    colors_code: bool,
    lines: Vec<Line>,
    /// The text of the line or the cell that is being read.
    spans: Vec<Span>,
    styles: Vec<Style>,
    /// For each enclosing quote or item, what its next row starts with, and what the later ones do.
    margins: Vec<(Span, Span)>,
    /// For each enclosing list, the number of its next item.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    code: Option<(Highlighter, String)>,
    table: Vec<Vec<Line>>,
    alignments: Vec<Alignment>,
    owes_gap: bool,
}

pub fn parser(text: &str) -> Parser<'_> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(text, options)
}

pub fn render(text: &str, width: usize, colors_code: bool) -> Vec<Line> {
    let mut renderer = Renderer { width, colors_code, ..Renderer::default() };
    parser(text).for_each(|event| renderer.read(event));
    renderer.end_line();
    renderer.lines
}

/// The first word after a fence.
pub fn language(info: &str) -> &str {
    info.split([' ', ',']).next().unwrap_or_default()
}

/// The line above a block of code. The code itself has no margin, so that it can be copied.
pub fn code_heading(info: &str) -> Line {
    line(format!("── {info}").trim_end(), DIM)
}

pub fn code_ending() -> Line {
    line("──", DIM)
}

impl Renderer {
    fn read(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) if let Some((_, code)) = &mut self.code => *code += &text,
            Event::Text(text) | Event::InlineHtml(text) => self.push(&text, PLAIN),
            Event::Html(text) => {
                self.push(text.trim_end(), PLAIN);
                self.end_line();
            }
            Event::Code(text) => self.push(&text, ACCENT),
            // A model that breaks a line means it.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.start_block();
                self.emit(line("─".repeat(self.room().min(40)), DIM));
                self.owes_gap = true;
            }
            Event::TaskListMarker(is_done) => self.push(if is_done { "[x] " } else { "[ ] " }, DIM),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Paragraph if !self.spans.is_empty() && !self.owes_gap => {}
            Tag::Paragraph | Tag::HtmlBlock => self.start_block(),
            Tag::Heading { level, .. } => {
                self.start_block();
                self.push_style(if level <= HeadingLevel::H2 { ACCENT.bold() } else { BOLD });
            }
            Tag::BlockQuote(_) => {
                self.start_block();
                self.margins.push((span("│ ", DIM), span("│ ", DIM)));
            }
            Tag::CodeBlock(kind) => {
                self.start_block();
                let info = if let CodeBlockKind::Fenced(info) = &kind { info } else { "" };
                self.emit(code_heading(info));
                let language = if self.colors_code { language(info) } else { "" };
                self.code = Some((Highlighter::new(language), String::new()));
            }
            Tag::List(first) => {
                self.start_block();
                self.lists.push(first);
            }
            Tag::Item => {
                self.start_block();
                let marker = match self.lists.last_mut() {
                    Some(Some(next)) => format!("{}. ", std::mem::replace(next, *next + 1)),
                    _ => "• ".into(),
                };
                let blank = span(" ".repeat(marker.chars().count()), PLAIN);
                self.margins.push((span(marker, ACCENT), blank));
            }
            Tag::Table(alignments) => {
                self.start_block();
                self.alignments = alignments;
            }
            Tag::TableHead => {
                self.table.push(Vec::new());
                self.push_style(BOLD);
            }
            Tag::TableRow => self.table.push(Vec::new()),
            Tag::Emphasis => self.push_style(PLAIN.italic()),
            Tag::Strong => self.push_style(BOLD),
            Tag::Strikethrough => self.push_style(PLAIN.crossed_out()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.into_string());
                self.push_style(PLAIN.underlined());
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.end_block();
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                self.margins.pop();
            }
            TagEnd::CodeBlock => {
                let (mut highlighter, code) = self.code.take().unwrap_or_default();
                code.lines().for_each(|text| self.emit(highlighter.line(text)));
                self.emit(code_ending());
                self.owes_gap = true;
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.owes_gap |= self.lists.is_empty();
            }
            TagEnd::TableCell => {
                let cell = take(&mut self.spans).into();
                self.table
                    .last_mut()
                    .into_iter()
                    .zip([cell])
                    .for_each(|(row, cell)| row.push(cell));
            }
            TagEnd::Table => self.end_table(),
            TagEnd::TableHead | TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {
                self.styles.pop();
            }
            // The address is always shown, so that a link cannot pose as another.
            TagEnd::Link | TagEnd::Image => {
                self.styles.pop();
                let url = self.links.pop().unwrap_or_default();
                if self.spans.last().is_none_or(|text| text.content != url) {
                    self.push(&format!(" ({url})"), DIM);
                }
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn push_style(&mut self, style: Style) {
        self.styles.push(self.style().patch(style));
    }

    fn push(&mut self, text: &str, style: Style) {
        self.spans.push(span(printable(text), self.style().patch(style)));
    }

    fn start_block(&mut self) {
        self.end_line();
        if take(&mut self.owes_gap) {
            let margins = self.shown_margins().iter().map(|(_, later)| later.clone());
            self.lines.push(margins.collect());
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        self.owes_gap = true;
    }

    fn end_line(&mut self) {
        if !self.spans.is_empty() {
            wrap(take(&mut self.spans).into(), self.room())
                .into_iter()
                .for_each(|row| self.emit(row));
        }
    }

    /// Text that is nested more deeply than this is indented no further.
    fn shown_margins(&self) -> &[(Span, Span)] {
        &self.margins[..self.margins.len().min(self.width / 8)]
    }

    fn room(&self) -> usize {
        self.width.saturating_sub(self.shown_margins().iter().map(|(next, _)| next.width()).sum())
    }

    fn emit(&mut self, row: Line) {
        let shown = self.shown_margins().len();
        let margins = self.margins[..shown].iter_mut();
        let margins = margins.map(|(next, later)| std::mem::replace(next, later.clone()));
        self.lines.push(margins.chain(row.spans).collect());
    }

    fn end_table(&mut self) {
        let (table, alignments) = (take(&mut self.table), take(&mut self.alignments));
        let room = self.room().saturating_sub(3 * alignments.len().saturating_sub(1));
        let widest = |column| table.iter().filter_map(|row| row.get(column)).map(Line::width).max();
        let wanted = Vec::from_iter((0..alignments.len()).map(|at| widest(at).unwrap_or(0)));
        let fits = |cap: &usize| wanted.iter().map(|width| width.min(cap)).sum::<usize>() <= room;
        let Some(cap) = (NARROWEST_COLUMN..=room).rfind(fits) else { return self.list_rows(table) };
        let widths = Vec::from_iter(wanted.iter().map(|width| cap.min(*width)));
        for (number, row) in table.into_iter().enumerate() {
            let cells = row.into_iter().zip(&widths).map(|(cell, width)| wrap(cell, *width));
            let cells = Vec::from_iter(cells);
            for at in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let columns = cells.iter().zip(&widths).zip(&alignments);
                let spans = columns.flat_map(|((cell, width), alignment)| {
                    let text = cell.get(at).cloned().unwrap_or_default();
                    [span(COLUMN_GAP, DIM)].into_iter().chain(padded(text, *width, *alignment))
                });
                self.emit(spans.skip(1).collect());
            }
            if number == 0 {
                let rules = Vec::from_iter(widths.iter().map(|width| "─".repeat(*width)));
                self.emit(line(rules.join("─┼─"), DIM));
            }
        }
        self.owes_gap = true;
    }

    /// For a table that is too wide: each cell on a line of its own, after its column's name.
    fn list_rows(&mut self, table: Vec<Vec<Line>>) {
        let Some((names, rows)) = table.split_first() else { return };
        for row in rows {
            for (name, cell) in names.iter().zip(row) {
                let named =
                    name.iter().cloned().chain([span(": ", DIM)]).chain(cell.iter().cloned());
                wrap(named.collect(), self.room()).into_iter().for_each(|line| self.emit(line));
            }
            self.owes_gap = true;
        }
    }
}

fn padded(text: Line, width: usize, alignment: Alignment) -> impl Iterator<Item = Span> {
    let spare = width.saturating_sub(text.width());
    let before = match alignment {
        Alignment::Right => spare,
        Alignment::Center => spare / 2,
        Alignment::Left | Alignment::None => 0,
    };
    let [before, after] = [before, spare - before].map(|count| span(" ".repeat(count), PLAIN));
    [before].into_iter().chain(text.spans).chain([after])
}

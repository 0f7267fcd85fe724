//! A field of text that wraps and grows.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui_core::buffer::{Buffer, CellWidth};
use ratatui_core::layout::Rect;
use ratatui_core::style::Modifier;
use ratatui_core::widgets::Widget;
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};

use super::text::{ACCENT, DIM, Line, PLAIN, span};

pub struct Editor(TextArea<'static>);

impl Editor {
    pub fn new(placeholder: &str) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(PLAIN);
        area.set_selection_style(PLAIN.underlined());
        area.set_placeholder_text(placeholder);
        area.set_placeholder_style(DIM);
        Self(area)
    }

    pub fn secret() -> Self {
        let mut editor = Self::new("");
        editor.0.set_mask_char('•');
        editor
    }

    pub fn text(&self) -> String {
        self.0.lines().join("\n")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn set_text(&mut self, text: &str) {
        self.0.clear();
        self.insert(text);
    }

    /// Terminals paste a line's end as a carriage return. Other controls could not be seen.
    pub fn insert(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        self.0.insert_str(text.replace(|one: char| one.is_control() && !"\n\t".contains(one), ""));
    }

    /// The word that ends at the cursor.
    pub fn word(&self) -> &str {
        let DataCursor(row, column) = self.0.cursor();
        let line = &self.0.lines()[row];
        let before = line.char_indices().nth(column).map_or(&**line, |(at, _)| &line[..at]);
        before.rsplit(char::is_whitespace).next().unwrap_or_default()
    }

    pub fn replace_word(&mut self, text: &str) {
        for _ in 0..self.word().chars().count() {
            self.0.delete_char();
        }
        self.insert(text);
    }

    /// Returns false if the cursor could go no further that way.
    pub fn step(&mut self, way: CursorMove) -> bool {
        let before = self.0.cursor();
        self.0.move_cursor(way);
        self.0.cursor() != before
    }

    /// The keys are Emacs's, but for those where a shell's differ.
    pub fn press(&mut self, key: KeyEvent) {
        match (key.code, key.modifiers) {
            (KeyCode::Char('j'), KeyModifiers::CONTROL) => self.0.insert_newline(),
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => drop(self.0.delete_line_by_head()),
            // Terminals send Ctrl-_ as Ctrl-7.
            (KeyCode::Char('_' | '-' | '7'), KeyModifiers::CONTROL) => drop(self.0.undo()),
            (KeyCode::Left, KeyModifiers::ALT) => self.0.move_cursor(CursorMove::WordBack),
            (KeyCode::Right, KeyModifiers::ALT) => self.0.move_cursor(CursorMove::WordForward),
            (KeyCode::Tab | KeyCode::BackTab, _) => {}
            _ => drop(self.0.input(key)),
        }
    }

    /// Up to `height` rows, behind a prompt.
    pub fn render(&self, width: usize, height: usize) -> Vec<Line> {
        let size = |cells: usize| u16::try_from(cells.max(1)).unwrap_or(u16::MAX);
        let area = Rect::new(0, 0, size(width.saturating_sub(3)), size(height));
        let mut buffer = Buffer::empty(area);
        self.0.render(area, &mut buffer);
        let mut rows = Vec::from_iter(buffer.content.chunks(area.width.into()));
        let is_blank = |row: &[ratatui_core::buffer::Cell]| {
            row.iter()
                .all(|cell| cell.symbol() == " " && !cell.modifier.contains(Modifier::REVERSED))
        };
        while rows.len() > self.0.lines().len() && rows.last().is_some_and(|row| is_blank(row)) {
            rows.pop();
        }
        let lines = rows.into_iter().enumerate().map(|(number, row)| {
            let mut spans = vec![span(if number == 0 { "› " } else { "  " }, ACCENT.bold())];
            let mut rest = &row[..row
                .iter()
                .rposition(|cell| !is_blank(std::slice::from_ref(cell)))
                .map_or(0, |at| at + 1)];
            while let Some(cell) = rest.first() {
                let style = PLAIN.add_modifier(cell.modifier);
                match spans.last_mut().filter(|last| last.style == style) {
                    Some(last) => *last.content.to_mut() += cell.symbol(),
                    None => spans.push(span(cell.symbol(), style)),
                }
                // A wide character also takes the next cell.
                rest = rest.get(usize::from(cell.cell_width().max(1))..).unwrap_or_default();
            }
            Line::from(spans)
        });
        lines.collect()
    }
}

//! Lists to choose from, narrowed by what is typed.

use std::cmp::Reverse;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use unicode_width::UnicodeWidthStr;

use super::editor::Editor;
use super::text::{ACCENT, BOLD, DIM, Line, PLAIN, clip, line, span};

const SHOWN_ROWS: usize = 8;
/// Nobody scrolls through more.
const MOST_MATCHES: usize = 1_000;

#[derive(Clone)]
pub struct Item {
    /// What choosing it gives.
    pub value: String,
    pub label: String,
    pub detail: String,
}

#[derive(Default)]
pub struct Menu {
    pub items: Vec<Item>,
    pub selected: usize,
}

/// A menu with a field to search it.
pub struct Picker {
    title: &'static str,
    /// The command that gets the chosen value. With none, the value goes in the editor.
    pub command: Option<&'static str>,
    items: Vec<Item>,
    query: Editor,
    menu: Menu,
}

impl Item {
    pub fn new(value: impl Into<String>, detail: impl Into<String>) -> Self {
        let value = value.into();
        Self { label: value.clone(), value, detail: detail.into() }
    }
}

impl Menu {
    pub fn of(items: impl IntoIterator<Item = Item>) -> Self {
        Self { items: items.into_iter().collect(), selected: 0 }
    }

    /// The items whose labels have the letters of `query` in order, the best match first.
    pub fn matching(items: &[Item], query: &str) -> Self {
        let pattern =
            Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let (mut matcher, mut buffer) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
        let mut scored = Vec::from_iter(items.iter().filter_map(|item| {
            Some((pattern.score(Utf32Str::new(&item.label, &mut buffer), &mut matcher)?, item))
        }));
        scored.sort_by_key(|(score, item)| (item.label != query, Reverse(*score)));
        Self::of(scored.into_iter().take(MOST_MATCHES).map(|(_, item)| item.clone()))
    }

    pub fn chosen(&self) -> Option<&Item> {
        self.items.get(self.selected)
    }

    /// Returns false for a key that does not move the selection.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        let count = self.items.len().max(1);
        self.selected += match (key.code, key.modifiers) {
            (KeyCode::Up, _) | (KeyCode::Char('p'), KeyModifiers::CONTROL) => count - 1,
            (KeyCode::Down, _) | (KeyCode::Char('n' | 'r'), KeyModifiers::CONTROL) => 1,
            _ => return false,
        };
        self.selected %= count;
        true
    }

    pub fn render(&self, width: usize, height: usize) -> Vec<Line> {
        let is_whole = self.items.len() <= SHOWN_ROWS.min(height);
        // The place in the list takes a row too.
        let count = height.saturating_sub((!is_whole).into()).clamp(1, SHOWN_ROWS);
        let first = (self.selected + 1).saturating_sub(count);
        let shown = Vec::from_iter(self.items.iter().enumerate().skip(first).take(count));
        let widest = shown.iter().map(|(_, item)| item.label.width()).max().unwrap_or(0);
        let has_details = shown.iter().any(|(_, item)| !item.detail.is_empty());
        let column = widest.min(if has_details { width * 3 / 5 } else { width });
        let rows = shown.into_iter().map(|(number, item)| {
            let (mark, style) =
                if number == self.selected { ("→ ", ACCENT.bold()) } else { ("  ", PLAIN) };
            let label = clip(line(&item.label, style), column);
            let gap = " ".repeat(column.saturating_sub(label.width()) + 2);
            let detail = span(gap + &item.detail, DIM);
            [span(mark, style)].into_iter().chain(label).chain([detail]).collect()
        });
        let place = format!("  {} of {}", self.selected + 1, self.items.len());
        rows.chain((!is_whole).then(|| line(place, DIM))).collect()
    }
}

impl Picker {
    pub fn new(title: &'static str, command: Option<&'static str>, items: Vec<Item>) -> Self {
        let (query, menu) = (Editor::new("Type to search"), Menu::of(items.clone()));
        Self { title, command, items, query, menu }
    }

    pub fn select(mut self, value: &str) -> Self {
        self.menu.selected = self.items.iter().position(|item| item.value == value).unwrap_or(0);
        self
    }

    /// With no match, a command gets what was typed, such as a model that is not listed.
    pub fn chosen(&self) -> Option<String> {
        let typed = Some(self.query.text()).filter(|text| !text.trim().is_empty());
        self.menu.chosen().map(|item| item.value.clone()).or(self.command.and(typed))
    }

    pub fn press(&mut self, key: KeyEvent) {
        if !self.menu.press(key) {
            self.query.press(key);
            self.paste("");
        }
    }

    pub fn paste(&mut self, text: &str) {
        self.query.insert(text);
        self.menu = Menu::matching(&self.items, self.query.text().trim());
    }

    pub fn render(&self, width: usize, height: usize) -> Vec<Line> {
        let menu = self.menu.render(width, height.saturating_sub(2));
        let heading = [span(self.title, BOLD), span("  Enter chooses, Esc cancels", DIM)];
        [vec![Line::from_iter(heading)], self.query.render(width, 1), menu].concat()
    }
}

//! Colors source code.

use std::sync::LazyLock;

use ratatui_core::style::{Color, Style};
use syntect::easy::HighlightLines;
use syntect::highlighting::Theme;
use syntect::parsing::SyntaxSet;
use two_face::theme::EmbeddedThemeName;

use super::text::{Line, PLAIN, line, span};

/// The grammars are regular expressions that backtrack, so a long line could take very long.
const MAX_LINE_BYTES: usize = 500;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);
static THEME: LazyLock<Theme> =
    LazyLock::new(|| two_face::theme::extra().get(EmbeddedThemeName::Ansi).clone());

/// Takes the lines of one block in order. The default colors nothing.
#[derive(Default)]
pub struct Highlighter(Option<HighlightLines<'static>>);

impl Highlighter {
    /// `language` is a name or a file's extension.
    pub fn new(language: &str) -> Self {
        let language = match language {
            "" => return Self(None),
            "shell" | "console" => "sh",
            "jsx" => "tsx",
            "json5" | "jsonc" => "js",
            other => other,
        };
        let syntax = SYNTAXES.find_syntax_by_token(language);
        Self(syntax.map(|syntax| HighlightLines::new(syntax, &THEME)))
    }

    pub fn line(&mut self, text: &str) -> Line {
        let whole = format!("{text}\n");
        let state = self.0.as_mut().filter(|_| text.len() <= MAX_LINE_BYTES);
        match state.map(|state| state.highlight_line(&whole, &SYNTAXES)) {
            Some(Ok(pieces)) => pieces
                .into_iter()
                .map(|(style, text)| span(text.trim_end_matches('\n'), in_palette(style)))
                .collect(),
            _ => line(text, PLAIN),
        }
    }
}

/// The theme puts an index of the palette in `r`, and marks it with an `a` of 0.
fn in_palette(style: syntect::highlighting::Style) -> Style {
    match style.foreground {
        color if color.a == 0 => PLAIN.fg(Color::Indexed(color.r)),
        _ => PLAIN,
    }
}

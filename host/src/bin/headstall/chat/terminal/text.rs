//! Styled lines, and fitting them to a width.

use ratatui_core::style::{Color, Style};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::output::harmless;

pub type Line = ratatui_core::text::Line<'static>;
pub type Span = ratatui_core::text::Span<'static>;

// Only the terminal's own palette is used, so that any theme suits, light or dark.
pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dim();
pub const BOLD: Style = Style::new().bold();
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const WARNING: Style = Style::new().fg(Color::Yellow);
pub const BAD: Style = Style::new().fg(Color::Red);

pub fn span(text: impl Into<String>, style: Style) -> Span {
    Span::styled(text.into(), style)
}

pub fn line(text: impl Into<String>, style: Style) -> Line {
    span(text, style).into()
}

/// `text` as it can be shown on one line.
pub fn printable(text: &str) -> String {
    harmless(text).replace('\t', "    ").replace('\n', " ")
}

/// Each line of `text`, wrapped. The first row starts with `lead`, and the others are indented.
pub fn paragraph(lead: Span, text: &str, style: Style, width: usize) -> Vec<Line> {
    let lines = text.trim_end().split('\n').map(|text| line(text, style));
    indent(lead, lines, width)
}

/// Wraps `lines` into the room that `lead` leaves.
pub fn indent(lead: Span, lines: impl IntoIterator<Item = Line>, width: usize) -> Vec<Line> {
    let room = width.saturating_sub(lead.width());
    let mut leads = [span(" ".repeat(lead.width()), PLAIN)].into_iter().cycle();
    let mut lead = Some(lead);
    let rows = lines.into_iter().flat_map(|line| wrap(line, room));
    rows.map(|row| {
        Line::from_iter(lead.take().or_else(|| leads.next()).into_iter().chain(row.spans))
    })
    .collect()
}

/// Breaks `line` at spaces, or inside a word that is longer than a row.
pub fn wrap(line: Line, width: usize) -> Vec<Line> {
    let spans = printable_spans(line);
    let cells = Vec::from_iter(cells(&spans));
    let (mut rows, mut rest) = (Vec::new(), &cells[..]);
    loop {
        let fitting = count_fitting(rest, width).max(1);
        if fitting >= rest.len() {
            rows.push(join(rest));
            return rows;
        }
        let text_starts = rest.iter().position(|(text, _)| *text != " ").unwrap_or(fitting);
        let space = rest[..=fitting].iter().rposition(|(text, _)| *text == " ");
        let (end, next) = match space.filter(|space| *space > text_starts) {
            Some(space) => (space, space + 1),
            None => (fitting, fitting),
        };
        rows.push(join(&rest[..end]));
        rest = &rest[next..];
    }
}

/// Cuts `line` to one row.
pub fn clip(line: Line, width: usize) -> Line {
    let spans = printable_spans(line);
    if spans.iter().map(Span::width).sum::<usize>() <= width {
        return spans.into();
    }
    // A character that takes no room cannot make this long.
    let mut cells = Vec::from_iter(cells(&spans).take(4 * width));
    cells.truncate(count_fitting(&cells, width.saturating_sub(1)));
    cells.push(("…", DIM));
    join(&cells)
}

fn printable_spans(line: Line) -> Vec<Span> {
    let style = line.style;
    line.into_iter().map(|one| span(printable(&one.content), style.patch(one.style))).collect()
}

fn cells(spans: &[Span]) -> impl Iterator<Item = (&str, Style)> {
    spans.iter().flat_map(|span| span.content.graphemes(true).map(|text| (text, span.style)))
}

fn count_fitting(cells: &[(&str, Style)], width: usize) -> usize {
    let ends = cells.iter().scan(0, |end, (text, _)| {
        *end += text.width();
        Some(*end)
    });
    ends.take_while(|end| *end <= width).count()
}

fn join(cells: &[(&str, Style)]) -> Line {
    let runs = cells.chunk_by(|one, next| one.1 == next.1);
    runs.map(|run| span(String::from_iter(run.iter().map(|(text, _)| *text)), run[0].1)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapped_rows_fit_and_lose_only_spaces() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", "word", " ", "  ", "日本", "e\u{301}", "👩‍🌾", "\t", "\u{1b}"];
        for _ in 0..500 {
            let text = String::from_iter((0..30).map(|_| pieces[random.usize(..pieces.len())]));
            let width = random.usize(2..30);
            let rows = wrap(line(&text, PLAIN), width);
            assert!(rows.iter().all(|row| row.width() <= width), "{rows:?}");
            let shown = String::from_iter(rows.iter().map(Line::to_string));
            assert_eq!(shown.replace(' ', ""), printable(&text).replace(' ', ""));
            assert!(clip(line(&text, PLAIN), width).width() <= width);
        }
    }
}

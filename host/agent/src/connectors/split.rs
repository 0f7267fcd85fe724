//! Splits Markdown into messages, each of which is whole Markdown by itself.

use unicode_segmentation::UnicodeSegmentation;

/// A fence that is longer is not repeated, since it would leave no room for its code.
const MAX_FENCE_UNITS: usize = 40;

/// `text` as a block of code, whatever backticks it has.
pub fn fenced(language: &str, text: &str) -> String {
    // Some platforms know no longer fence, so the text's own are broken up instead.
    format!("```{language}\n{}\n```", text.replace("``", "`\u{200b}`\u{200b}"))
}

/// Pieces of at most `limit` UTF-16 units, which is how the platforms count. It cuts between
/// paragraphs if it can, then between lines, words and characters. A block of code that is cut is
/// closed, and opened again in the next piece.
pub fn split(markdown: &str, limit: usize) -> Vec<String> {
    let (mut pieces, mut rest, mut fence) = (Vec::new(), markdown.trim_end(), None);
    loop {
        rest = rest.trim_start_matches(if fence.is_some() { &[][..] } else { &['\n', '\r'] });
        if rest.is_empty() {
            return pieces;
        }
        let opening = fence.map_or(String::new(), |line| format!("{line}\n"));
        let room = limit.saturating_sub(units(&opening));
        let is_last = start_within(rest, room).len() == rest.len();
        let own = if is_last { rest } else { cut(rest, room.saturating_sub(MAX_FENCE_UNITS + 1)) };
        rest = &rest[own.len()..];
        fence = own.lines().fold(fence, fence_after);
        let closing = fence
            .filter(|_| !is_last)
            .map_or(String::new(), |line| format!("\n{}", marks_of(line)));
        if !own.trim().is_empty() {
            pieces.push(format!("{opening}{}{closing}", own.trim_end_matches(['\n', '\r'])));
        }
    }
}

fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// The longest start of `text` that has at most `room` units.
fn start_within(text: &str, room: usize) -> &str {
    let mut used = 0;
    let over = text.char_indices().find(|(_, letter)| {
        used += letter.len_utf16();
        used > room
    });
    over.map_or(text, |(at, _)| &text[..at])
}

/// A start of `text` that fits, and is never empty.
fn cut(text: &str, room: usize) -> &str {
    let most = start_within(text, room.max(2));
    let after = |gap: &str| most.rfind(gap).map(|at| at + gap.len());
    let late = |gap| after(gap).filter(|at| *at > most.len() / 2);
    // The last character may go on in the rest of the text.
    let whole = || most.grapheme_indices(true).next_back().map(|(at, _)| at).filter(|at| *at > 0);
    &most[..late("\n\n").or(after("\n")).or(late(" ")).or_else(whole).unwrap_or(most.len())]
}

/// The line that has opened the block of code that `line` leaves open, if any.
fn fence_after<'a>(open: Option<&'a str>, line: &'a str) -> Option<&'a str> {
    let (line, marks) = (line.trim(), marks_of(line.trim()));
    match open {
        Some(opening) if marks == line && marks.starts_with(marks_of(opening)) => None,
        Some(_) => open,
        None => (marks.len() >= 3
            && !line[marks.len()..].contains('`')
            && units(line) <= MAX_FENCE_UNITS)
            .then_some(line),
    }
}

/// The backticks or tildes that `line` starts with.
fn marks_of(line: &str) -> &str {
    let mark = if line.starts_with('~') { '~' } else { '`' };
    &line[..line.len() - line.trim_start_matches(mark).len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_of_code_is_closed_and_opened_again() {
        let code = "let hay = 1;\n".repeat(20);
        let pieces = split(&format!("Here:\n\n```rust\n{code}```\nDone."), 200);
        assert_eq!(pieces.len(), 2);
        assert!(
            pieces[0].ends_with("1;\n```") && pieces[1].starts_with("```rust\nlet"),
            "{pieces:?}"
        );
        assert_eq!(pieces.concat().matches("let hay = 1;\n").count(), 20);
    }

    #[test]
    fn no_character_is_cut() {
        let family = "👨‍👩‍👧";
        let pieces = split(&family.repeat(100), 200);
        assert!(pieces.iter().all(|piece| piece.replace(family, "").is_empty()), "{pieces:?}");
        assert_eq!(pieces.concat(), family.repeat(100));
    }

    #[test]
    fn each_piece_fits_and_no_word_is_lost() {
        let words = ["hay ", "🐴", "é", "\n", "\n\n", "\n```\n", "\n~~~~\n", "x", "\r\n"];
        let mut random = fastrand::Rng::with_seed(24);
        let letters =
            |text: &str| text.replace(|one: char| one.is_whitespace() || "`~".contains(one), "");
        for _ in 0..500 {
            let text = String::from_iter(
                (0..random.usize(..60))
                    .map(|_| words[random.usize(..words.len())].repeat(random.usize(1..40))),
            );
            let pieces = split(&text, 200);
            assert!(pieces.iter().all(|piece| (1..=200).contains(&units(piece))), "{text:?}");
            assert_eq!(letters(&pieces.concat()), letters(&text));
        }
    }
}

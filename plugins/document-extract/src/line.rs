//! One line's glyphs as text, in the order in which it is read.

use unicode_bidi::{BidiClass, BidiInfo, Level, ParagraphBidiInfo, bidi_class};
use unicode_bidi_mirroring::get_mirrored;

/// Kerning stays below this share of the font's size, and a narrow space above it.
const WORD_GAP: f64 = 0.15;
/// As between the cells of a table.
const WIDE_GAP: f64 = 2.0;

/// A glyph, with its place along the line.
pub struct Placed {
    pub letters: String,
    pub start: f64,
    pub end: f64,
    pub font_size: f64,
}

pub fn text(glyphs: &[Placed]) -> String {
    let count = |wanted: &[BidiClass]| {
        glyphs.iter().filter(|glyph| wanted.contains(&bidi_class(first(&glyph.letters)))).count()
    };
    let right_to_left = count(&[BidiClass::R, BidiClass::AL]);
    if right_to_left == 0 {
        return with_gaps(glyphs).concat();
    }
    let level = if right_to_left < count(&[BidiClass::L]) { Level::ltr() } else { Level::rtl() };
    // Some programs draw a line's parts from the right, and others all of it from the left.
    let mut parts = Vec::from_iter(
        glyphs.chunk_by(|one, next| one.is_mark() || next.is_mark() || next.start >= one.start),
    );
    parts.sort_by(|one, other| one[0].start.total_cmp(&other[0].start));
    in_reading_order(&with_gaps(parts.into_iter().flatten()), level)
}

/// The letters of each glyph, and the spaces and tabs that the gaps between them stand for.
fn with_gaps<'a>(glyphs: impl IntoIterator<Item = &'a Placed>) -> Vec<&'a str> {
    let (mut pieces, mut last, mut marks) = (Vec::new(), None::<&Placed>, Vec::new());
    for glyph in glyphs {
        if glyph.is_mark() {
            marks.push(glyph);
            continue;
        }
        // A mark stays on the side of a gap where its letter is.
        let gap = last.and_then(|last| Some((last.gap_to(glyph)?, (last.end + glyph.start) / 2.0)));
        let before = gap.map_or(0, |(_, middle)| marks.partition_point(|mark| mark.start < middle));
        pieces.extend(marks.drain(..before).map(|mark| &*mark.letters));
        pieces.extend(gap.map(|(gap, _)| gap));
        pieces.extend(marks.drain(..).chain([glyph]).map(|one| &*one.letters));
        last = Some(glyph);
    }
    pieces.extend(marks.iter().map(|mark| &*mark.letters));
    pieces
}

/// `pieces` go from left to right. Unicode's algorithm for showing text nearly undoes itself.
fn in_reading_order(pieces: &[&str], level: Level) -> String {
    let class_of = |piece: &&str| match bidi_class(first(piece)) {
        // A mark here comes before its letter, and would take the direction of the one before.
        BidiClass::NSM => '\u{200f}',
        _ => first(piece),
    };
    let shown = String::from_iter(pieces.iter().map(class_of));
    let levels =
        ParagraphBidiInfo::new(&shown, Some(level)).reordered_levels_per_char(0..shown.len());
    let letters = BidiInfo::reorder_visual(&levels).into_iter().flat_map(|index| {
        let is_mirrored = levels[index].is_rtl();
        pieces[index]
            .chars()
            .map(move |one| get_mirrored(one).filter(|_| is_mirrored).unwrap_or(one))
    });
    letters.collect()
}

fn first(letters: &str) -> char {
    letters.chars().next().unwrap_or(' ')
}

impl Placed {
    fn is_mark(&self) -> bool {
        bidi_class(first(&self.letters)) == BidiClass::NSM
    }

    fn gap_to(&self, next: &Self) -> Option<&'static str> {
        let gap = (next.start - self.end) / self.font_size;
        if gap.abs() > WIDE_GAP {
            return Some("\t");
        }
        (gap > WORD_GAP && !self.letters.ends_with(' ') && next.letters != " ").then_some(" ")
    }
}

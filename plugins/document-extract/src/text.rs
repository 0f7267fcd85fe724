//! A page's text. A PDF only places glyphs, so spaces and lines are told from the gaps between them.
//!
//! Glyphs are taken in the order in which they are drawn, which keeps columns apart.

use hayro::hayro_interpret::font::{Glyph, GlyphRun};
use hayro::hayro_interpret::hayro_cmap::BfString;
use hayro::hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, InterpreterSettings, SoftMask, interpret_page,
};
use hayro::hayro_syntax::page::Page;
use hayro::kurbo::{Affine, BezPath, Point, Rect};
use unicode_normalization::UnicodeNormalization;

use crate::line::{self, Placed};

/// A glyph's own coordinates have this many units to the font's size.
const EM: f64 = 1_000.0;
/// More than a subscript is lowered.
const LINE_GAP: f64 = 0.6 * EM;
const PARAGRAPH_GAP: f64 = 1.8 * EM;
/// A page with a picture and less text than this is taken for a scan or a figure.
const LEAST_TEXT_BYTES: usize = 200;
/// A page of text that was turned into outlines has more paths than this, and a ruled one fewer.
const MANY_PATHS: usize = 50;
/// Far more than fits on a page.
const MAX_TEXT_BYTES: usize = 256 << 10;
/// Each glyph is charged for a gap, which is not known until its line has ended.
const LONGEST_GAP: usize = "\n\n".len();

#[derive(Default)]
pub struct Content {
    /// The lines that have ended.
    text: String,
    line: Vec<Placed>,
    /// These lead from the page to the coordinates of the line's first glyph, and of its last.
    to_first: Affine,
    to_last: Affine,
    bytes: usize,
    /// The glyphs for which the font names no letter.
    unknown: usize,
    has_image: bool,
    paths: usize,
}

pub fn of<'a>(page: &'a Page<'a>) -> Content {
    let (cache, settings, mut content) =
        (InterpreterCache::new(), InterpreterSettings::default(), Content::default());
    let everywhere = Rect::new(-1e6, -1e6, 1e6, 1e6);
    let mut context = Context::new(Affine::IDENTITY, everywhere, &cache, page.xref(), settings);
    interpret_page(page, &mut context, &mut content);
    content.end_line("");
    content
}

impl Content {
    pub fn needs_a_picture(&self) -> bool {
        self.text.len() < LEAST_TEXT_BYTES && (self.has_image || self.paths > MANY_PATHS)
            || self.unknown * 10 > self.text.len()
    }

    pub fn finish(self) -> String {
        Vec::from_iter(self.text.lines().map(str::trim_end)).join("\n").trim().nfc().collect()
    }

    fn end_line(&mut self, gap: &str) {
        self.text.extend([&line::text(&self.line), gap]);
        self.line.clear();
    }

    /// `place` leads from the glyph's own coordinates to the page.
    fn add(&mut self, letters: String, place: Affine, width: f64) {
        if let Some(last) = self.line.last() {
            let Point { x, y } = self.to_last * place * Point::ZERO;
            match y.abs() {
                // Bold is sometimes made by drawing a letter twice.
                _ if x.hypot(y) < 0.05 * EM && last.letters == letters => return,
                down if down > PARAGRAPH_GAP => self.end_line("\n\n"),
                down if down > LINE_GAP => self.end_line("\n"),
                _ => {}
            }
        }
        self.to_last = place.inverse();
        if self.line.is_empty() {
            self.to_first = self.to_last;
        }
        let along = |x| (self.to_first * place * Point::new(x, 0.0)).x;
        let (start, end, font_size) = (along(0.0), along(width), along(EM) - along(0.0));
        self.bytes += letters.len() + LONGEST_GAP;
        self.line.push(Placed { letters, start, end, font_size });
    }
}

impl Device<'_> for Content {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, props: DrawProps<'_>, _: &DrawMode) {
        for glyph in run.glyphs() {
            let letters = match glyph.as_unicode() {
                _ if self.bytes > MAX_TEXT_BYTES => return,
                // These are ligatures, such as the one for "fi", and the shapes of Arabic letters.
                Some(BfString::Char(one @ ('\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}'))) => {
                    [one].into_iter().nfkc().collect()
                }
                Some(BfString::Char(one)) => one.into(),
                Some(BfString::String(several)) => several,
                None => {
                    self.unknown += 1;
                    continue;
                }
            };
            let width = match &**glyph {
                Glyph::Outline(outline) => outline.advance_width(),
                Glyph::Type3(drawn) => drawn.advance_width(),
            };
            self.add(
                letters,
                props.transform * glyph.transform(),
                width.map_or(EM / 2.0, f64::from),
            );
        }
    }

    fn draw_image(&mut self, _: Image<'_, '_>, _: ImageDrawProps<'_>) {
        self.has_image = true;
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'_>, _: &DrawMode) {
        self.paths += 1;
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn pop_clip(&mut self) {}

    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'_>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }

    fn pop_transparency_group(&mut self) {}
}

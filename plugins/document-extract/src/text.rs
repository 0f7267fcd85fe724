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

/// A glyph's own coordinates have this many units to the font's size.
const EM: f64 = 1_000.0;
/// Kerning stays below this, and a narrow space above it.
const WORD_GAP: f64 = 0.15 * EM;
/// As between the cells of a table.
const WIDE_GAP: f64 = 2.0 * EM;
/// More than a subscript is lowered.
const LINE_GAP: f64 = 0.6 * EM;
const PARAGRAPH_GAP: f64 = 1.8 * EM;
/// A page with a picture and less text than this is taken for a scan or a figure.
const LEAST_TEXT_BYTES: usize = 200;
/// A page of text that was turned into outlines has more paths than this, and a ruled one fewer.
const MANY_PATHS: usize = 50;
/// Far more than fits on a page.
const MAX_TEXT_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Content {
    text: String,
    /// Leads from the page to the coordinates of the last glyph, and gives that glyph's width.
    last: Option<(Affine, f64)>,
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

    /// What stands between the last glyph and one at `origin`. `None` if it is drawn over that one.
    fn gap_before(&self, origin: Point, letters: &str) -> Option<&'static str> {
        let Some((to_last, width)) = self.last else { return Some("") };
        let Point { x, y } = to_last * origin;
        Some(match (x - width, y.abs()) {
            // Bold is sometimes made by drawing a letter twice.
            _ if x.hypot(y) < 0.05 * EM && self.text.ends_with(letters) => return None,
            (_, down) if down > PARAGRAPH_GAP => "\n\n",
            (_, down) if down > LINE_GAP => "\n",
            (gap, _) if gap.abs() > WIDE_GAP => "\t",
            (gap, _) if gap > WORD_GAP && !self.text.ends_with(' ') && letters != " " => " ",
            _ => "",
        })
    }
}

impl Device<'_> for Content {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, props: DrawProps<'_>, _: &DrawMode) {
        for glyph in run.glyphs() {
            let letters = match glyph.as_unicode() {
                _ if self.text.len() > MAX_TEXT_BYTES => return,
                // These are ligatures, such as the one for "fi".
                Some(BfString::Char(one @ '\u{fb00}'..='\u{fb06}')) => {
                    [one].into_iter().nfkc().collect()
                }
                Some(BfString::Char(one)) => one.into(),
                Some(BfString::String(several)) => several,
                None => {
                    self.unknown += 1;
                    continue;
                }
            };
            let place = props.transform * glyph.transform();
            let Some(gap) = self.gap_before(place * Point::ZERO, &letters) else { continue };
            self.text.extend([gap, &letters]);
            let width = match &**glyph {
                Glyph::Outline(outline) => outline.advance_width(),
                Glyph::Type3(drawn) => drawn.advance_width(),
            };
            self.last = Some((place.inverse(), width.map_or(EM / 2.0, f64::from)));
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

//! Reads PDFs. It runs in the sandbox, since anyone can send one.

mod line;
mod text;

use hayro::hayro_interpret::InterpreterSettings;
use hayro::hayro_syntax::page::Page as PdfPage;
use hayro::hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::{PixmapSettings, RenderCache, RenderSettings};
use headstall_sdk::media::{Document, Job, Next, Output, Page, Pages, Task, unsupported};
use headstall_sdk::{Error, Media, Result, code};
use image::ExtendedColorType;
use image::codecs::jpeg::JpegEncoder;

/// Small print is still legible at this size.
const LONGEST_SIDE: f32 = 1_600.0;
const JPEG_QUALITY: u8 = 80;
/// Each picture takes a model some 1,500 tokens, so reading stops before one more.
const MOST_PICTURES: usize = 5;

struct Reader;

impl Media for Reader {
    fn start(job: Job) -> Result<Next> {
        let Task::Document(Document { file, pages: wanted, password, .. }) = job.task else {
            return Err(unsupported());
        };
        if is_cut_short(&file.data) {
            let why = "it is damaged, since its end is missing; get the whole file";
            return Err(Error::new(code::INVALID_INPUT, why));
        }
        let pdf =
            Pdf::new_with_password(file.data, &password.unwrap_or_default()).map_err(unreadable)?;
        let (all, mut pages, mut pictures) = (pdf.pages(), Vec::new(), 0);
        for number in wanted {
            let Some(page) = all.get((number as usize).wrapping_sub(1)) else { continue };
            let content = text::of(page);
            pictures += usize::from(content.needs_a_picture());
            if pictures > MOST_PICTURES {
                break;
            }
            let image = content.needs_a_picture().then(|| picture(page)).flatten();
            pages.push(Page { number, text: content.finish(), image });
        }
        Ok(Next::done(Output::Pages(Pages {
            title: String::new(),
            count: all.len() as u32,
            pages,
        })))
    }
}

headstall_sdk::export!(Reader: Media);

/// The parser would make do with the objects that are left, and give wrong letters for a lost font.
fn is_cut_short(file: &[u8]) -> bool {
    let last = |word: &str| file.windows(word.len()).rposition(|bytes| bytes == word.as_bytes());
    last("endobj").is_some_and(|object| {
        !["%%EOF", "startxref", "trailer"].into_iter().any(|ending| last(ending) > Some(object))
    })
}

fn unreadable(cause: LoadPdfError) -> Error {
    let why = match cause {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => {
            "it is locked; give its `password`"
        }
        LoadPdfError::Decryption(_) => "its encryption cannot be read",
        LoadPdfError::Invalid => "it is damaged, or is no PDF",
    };
    Error::new(code::INVALID_INPUT, why)
}

/// As a JPEG. `None` for a page with no area.
fn picture<'a>(page: &'a PdfPage<'a>) -> Option<Vec<u8>> {
    let (width, height) = page.render_dimensions();
    let scale = LONGEST_SIDE / width.max(height);
    let size = PixmapSettings { x_scale: scale, y_scale: scale, bg_color: WHITE };
    let (cache, interpreter) = (RenderCache::new(), InterpreterSettings::default());
    let drawn = hayro::render(page, &cache, &interpreter, &RenderSettings::default(), &size);
    let rgb = Vec::from_iter(drawn.data().iter().flat_map(|pixel| [pixel.r, pixel.g, pixel.b]));
    let mut jpeg = Vec::new();
    let mut encoder = JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY);
    encoder
        .encode(&rgb, drawn.width().into(), drawn.height().into(), ExtendedColorType::Rgb8)
        .ok()?;
    Some(jpeg)
}

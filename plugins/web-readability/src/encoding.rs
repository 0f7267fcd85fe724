//! Which encoding a page is in. A byte-order mark overrides this when the page is decoded.

use dom_query::Document as Html;
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use headstall_sdk::media::File;
use mime::Mime;

/// Browsers look for `<meta>` only in the first 1,024 bytes, but many pages have it later.
const HEAD_BYTES: usize = 16 << 10;

pub fn of(File { media_type, data }: &File, is_html: bool) -> &'static Encoding {
    let declared = charset_in(media_type).or_else(|| is_html.then(|| meta_charset(data))?);
    // A page that was cut short may end within a character.
    let is_utf8 = || str::from_utf8(data).err().is_none_or(|fault| fault.error_len().is_none());
    declared.unwrap_or_else(|| if is_utf8() { UTF_8 } else { WINDOWS_1252 })
}

fn charset_in(media_type: &str) -> Option<&'static Encoding> {
    let media_type: Mime = media_type.trim().parse().ok()?;
    Encoding::for_label(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
}

fn meta_charset(page: &[u8]) -> Option<&'static Encoding> {
    let head = Html::from(&*String::from_utf8_lossy(&page[..page.len().min(HEAD_BYTES)]));
    let found = head.select("meta[charset], meta[http-equiv]").iter().find_map(|meta| {
        let label = meta.attr("charset").and_then(|label| Encoding::for_label(label.as_bytes()));
        label.or_else(|| charset_in(&meta.attr("content")?))
    });
    // A page in which this could be read is not UTF-16, whatever it says.
    found.map(Encoding::output_encoding)
}

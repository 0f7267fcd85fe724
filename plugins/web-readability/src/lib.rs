//! A web page's main text, as Markdown. It runs in the sandbox, since anyone can write a page.

use dom_query::Document as Html;
use dom_smoothie::Readability;
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use headstall_sdk::media::{Document, Job, Next, Output, Page, Pages, Task, unsupported};
use headstall_sdk::{Error, Media, Result, code};
use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, Options};
use mime::Mime;
use url::Url;

/// Browsers look for `<meta>` only in the first 1,024 bytes, but many pages have it later.
const HEAD_BYTES: usize = 16 << 10;
/// Parsing takes time with the square of the depth. Chromium nests no deeper than this either.
const MAX_DEPTH: usize = 512;
/// An article of fewer letters is more likely a fragment of a list or an index.
const LEAST_ARTICLE: usize = 500;
const NO_TEXT: &str = "script, style, noscript, template, svg, iframe, [hidden], img[src^='data:']";

struct Reader;

impl Media for Reader {
    fn start(job: Job) -> Result<Next> {
        let Task::Document(Document { file, url, .. }) = job.task else {
            return Err(unsupported());
        };
        let is_html = file.media_type.contains("html");
        let declared =
            charset_in(&file.media_type).or_else(|| is_html.then(|| meta_charset(&file.data))?);
        // A page that was cut short may end within a character.
        let is_utf8 =
            || str::from_utf8(&file.data).err().is_none_or(|fault| fault.error_len().is_none());
        let encoding = declared.unwrap_or_else(|| if is_utf8() { UTF_8 } else { WINDOWS_1252 });
        let (text, ..) = encoding.decode(&file.data);
        let (title, text) =
            if is_html { main_text(&text, url.as_deref())? } else { (String::new(), text.into()) };
        let pages = vec![Page { number: 1, text, image: None }];
        Ok(Next::done(Output::Pages(Pages { title, count: 1, pages })))
    }
}

headstall_sdk::export!(Reader: Media);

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

/// The page's title and its Markdown.
fn main_text(html: &str, url: Option<&str>) -> Result<(String, String)> {
    let page = Html::from(html);
    if page
        .root()
        .descendants_it()
        .any(|node| node.is_element() && node.ancestors_it(Some(MAX_DEPTH + 1)).count() > MAX_DEPTH)
    {
        return Err(Error::new(
            code::INVALID_INPUT,
            format!("it nests over {MAX_DEPTH} elements deep"),
        ));
    }
    page.select(NO_TEXT).remove();
    resolve_links(&page, url);
    let title = page.select("title").first().text().trim().to_owned();
    let article = Readability::new(page.html(), None, None).and_then(|mut reader| reader.parse());
    let content = match article {
        Ok(article) if article.length >= LEAST_ARTICLE => article.content,
        _ => {
            page.select("nav, body > footer").remove();
            page.select("body").html()
        }
    };
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let markdown = HtmlToMarkdown::builder().options(options).build().convert(&*content);
    Ok((title, markdown.map_err(|cause| Error::new(code::INVALID_INPUT, cause.to_string()))?))
}

/// So that the model can fetch them.
fn resolve_links(page: &Html, url: Option<&str>) {
    let Some(url) = url.and_then(|url| Url::parse(url).ok()) else { return };
    let base = page.select("base[href]").attr("href").and_then(|base| url.join(&base).ok());
    let base = base.unwrap_or(url);
    for (selector, attribute) in [("a[href]", "href"), ("img[src]", "src")] {
        for element in page.select(selector).iter() {
            let whole = element.attr(attribute).and_then(|link| base.join(&link).ok());
            whole.inspect(|whole| element.set_attr(attribute, whole.as_str()));
        }
    }
}

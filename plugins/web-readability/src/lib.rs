//! A web page's main text, as Markdown. It runs in the sandbox, since anyone can write a page.

mod content;
mod encoding;
mod tables;

use dom_query::Document as Html;
use headstall_sdk::media::{Document, Job, Next, Output, Page, Pages, Task, unsupported};
use headstall_sdk::{Error, Media, Result, code};
use htmd::element_handler::Handlers;
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};
use url::Url;

/// Converting takes time with the square of the depth. Chromium nests no deeper than this either.
const MAX_DEPTH: usize = 512;

struct Reader;

impl Media for Reader {
    fn start(job: Job) -> Result<Next> {
        let Task::Document(Document { file, url, .. }) = job.task else {
            return Err(unsupported());
        };
        let is_html = file.media_type.contains("html");
        let (text, ..) = encoding::of(&file, is_html).decode(&file.data);
        let (title, text) =
            if is_html { read(&text, url.as_deref())? } else { (String::new(), text.into()) };
        let pages = vec![Page { number: 1, text, image: None }];
        Ok(Next::done(Output::Pages(Pages { title, count: 1, pages })))
    }
}

headstall_sdk::export!(Reader: Media);

/// The page's title and its Markdown.
fn read(html: &str, url: Option<&str>) -> Result<(String, String)> {
    let page = Html::from(html);
    if page
        .root()
        .descendants_it()
        .any(|node| node.ancestors_it(Some(MAX_DEPTH + 1)).count() > MAX_DEPTH)
    {
        return Err(Error::new(
            code::INVALID_INPUT,
            format!("it nests over {MAX_DEPTH} elements deep"),
        ));
    }
    let title = page.select("title").first().text().trim().to_owned();
    let main = content::main_part(&page);
    resolve_links(&page, url);
    mark_code(&page);
    tables::simplify(&page);
    let markdown = converter().convert(&*main.inner_html());
    Ok((title, markdown.map_err(|cause| Error::new(code::INVALID_INPUT, cause.to_string()))?))
}

fn converter() -> HtmlToMarkdown {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        ..Options::default()
    };
    // Without these marks, a million would read as 106, and an old price as a current one.
    let between = |before: &'static str, after: &'static str| {
        move |handlers: &dyn Handlers, element: &Element| {
            let inner = handlers.walk_children(element.node, element.context).content;
            Some(format!("{before}{}{after}", inner.trim()).into())
        }
    };
    let builder =
        HtmlToMarkdown::builder().options(options).add_handler(vec!["sup"], between("^", ""));
    builder.add_handler(vec!["del", "s", "strike"], between("~~", "~~")).build()
}

/// Gives each `<pre>` one `<code>`, which is what becomes a fenced block.
fn mark_code(page: &Html) {
    page.select("pre br, pre code + code").before_html("\n");
    page.select("pre button").remove();
    for block in page.select("pre").iter().filter(|block| !block.is("pre pre")) {
        let (text, class) = (block.text(), block.select("code").attr_or("class", ""));
        block.set_html("<code></code>");
        block.children().set_text(&text);
        block.children().set_attr("class", &class);
    }
}

/// So that the model can fetch them. One that stays on the page is of no use to it.
fn resolve_links(page: &Html, url: Option<&str>) {
    page.select("a[href^='#']").remove_attr("href");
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

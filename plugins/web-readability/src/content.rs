//! Finds a page's main part. Only what the page itself marks as something else is left out.
//!
//! Reader modes guess from the length of paragraphs, and so drop a thread's replies, lists of links and
//! short sections. A model can skip a menu, but cannot know of what it was never shown.

use dom_query::{Document as Html, Selection};

/// A hidden element with an id is likely a tab or an answer that a click opens.
const NO_TEXT: &str = "script, style, noscript, template, svg, iframe, select, dialog, \
    [hidden]:not([id]), img[src^='data:']";
const MAIN: &str = "main, [role=main]";
const AROUND_THE_MAIN_PART: &str = "nav, aside, footer, body > header:has(nav), [role=navigation], \
    [role=banner], [role=contentinfo], [role=complementary], #sidebar, .sidebar, #footer, .footer, \
    .navbar, .breadcrumb, .breadcrumbs, .cookie-banner, #cookie-banner, .ad, .ads, .advertisement";
const MENUS: &str = "#menu, .menu, #nav, .nav, .navigation, #navigation";

pub fn main_part(page: &Html) -> Selection<'_> {
    page.select(NO_TEXT).remove();
    let (main, body) = (page.select(MAIN), page.select("body"));
    let outermost = Vec::from_iter(main.iter().filter(|part| !part.ancestors(None).is(MAIN)));
    if let [only] = &outermost[..]
        && letters(only) > 0
    {
        return only.clone();
    }
    // A wrapper round the whole page may have such a name too.
    let half = letters(&body) / 2;
    let is_beside = |part: &Selection| !part.ancestors(None).is("article") && letters(part) <= half;
    // A restaurant's menu has few links.
    let is_links = |part: &Selection| 2 * letters(&part.select("a")) > letters(part);
    let menus = page.select(MENUS).iter().filter(is_links);
    for part in page.select(AROUND_THE_MAIN_PART).iter().chain(menus).filter(is_beside) {
        part.remove();
    }
    body
}

fn letters(part: &Selection) -> usize {
    part.text().split_whitespace().map(str::len).sum()
}

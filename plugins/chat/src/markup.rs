//! Turns Markdown into a platform's own markup.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// What a platform puts before and after each kind of text.
pub struct Markup {
    pub bold: [&'static str; 2],
    pub italic: [&'static str; 2],
    pub struck: [&'static str; 2],
    pub code: [&'static str; 2],
    /// `None` if each line of a quote starts with `> `.
    pub quote: Option<[&'static str; 2]>,
    /// Takes the language, which is plain or empty.
    pub block: fn(&str) -> [String; 2],
    /// Takes the address and the label, both escaped.
    pub link: fn(&str, &str) -> String,
    pub escape: fn(&str) -> String,
    pub line_break: &'static str,
}

/// The few tags that Telegram and Matrix both show.
pub const HTML: Markup = Markup {
    bold: ["<b>", "</b>"],
    italic: ["<i>", "</i>"],
    struck: ["<s>", "</s>"],
    code: ["<code>", "</code>"],
    quote: Some(["<blockquote>", "</blockquote>"]),
    block: |language| match language {
        "" => ["<pre><code>".into(), "</code></pre>".into()],
        _ => [format!("<pre><code class=\"language-{language}\">"), "</code></pre>".into()],
    },
    link: |address, label| format!("<a href=\"{}\">{label}</a>", address.replace('"', "%22")),
    escape: escape_html,
    line_break: "\n",
};

/// The marks that Slack and WhatsApp share.
pub const ASTERISKS: Markup = Markup {
    bold: ["*", "*"],
    italic: ["_", "_"],
    struck: ["~", "~"],
    code: ["`", "`"],
    quote: None,
    block: |_| ["```\n".into(), "\n```".into()],
    link: |address, label| {
        if label == address { label.into() } else { format!("{label} ({address})") }
    },
    // Three backticks in a row would end a block of code.
    escape: |text| text.replace("```", "`\u{200b}`\u{200b}`"),
    line_break: "\n",
};

/// Deeper Markdown is shown as plain text, since each level takes stack and copies its text.
const MAX_DEPTH: usize = 16;

pub fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Where in the document some text is.
#[derive(Clone, Copy, Default)]
struct Place {
    depth: usize,
    lists: usize,
    is_bold: bool,
    is_quoted: bool,
}

impl Markup {
    pub fn render(&self, markdown: &str) -> String {
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
        let rendered = self.children(&mut Parser::new_ext(markdown, options), Place::default());
        // A platform refuses an empty message, which is what a link's definition alone would give.
        if rendered.trim().is_empty() { (self.escape)(markdown) } else { rendered }
    }

    /// Renders up to the end of the element that has been entered.
    fn children(&self, events: &mut Parser, place: Place) -> String {
        let (mut all, mut flattened) = (String::new(), 0);
        while let Some(event) = events.next() {
            match event {
                Event::Start(_) if place.depth == MAX_DEPTH => flattened += 1,
                Event::End(_) if flattened > 0 => flattened -= 1,
                Event::End(_) => break,
                Event::Start(tag) => {
                    all += &self.gap_before(tag.to_end(), place, &all);
                    all += &self.element(tag, events, Place { depth: place.depth + 1, ..place });
                }
                Event::Code(text) => all += &around(self.code, &(self.escape)(&text)),
                Event::SoftBreak | Event::HardBreak => all += self.line_break,
                Event::Rule => all += &(self.gap_before(TagEnd::Paragraph, place, &all) + "———"),
                Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                    all += &(self.escape)(&text)
                }
                _ => {}
            }
        }
        all
    }

    fn gap_before(&self, tag: TagEnd, place: Place, so_far: &str) -> String {
        use TagEnd::*;
        match tag {
            _ if so_far.is_empty() => String::new(),
            Emphasis | Strong | Strikethrough | Link | Image => String::new(),
            TableCell => " | ".into(),
            TableRow => self.line_break.into(),
            _ => self.line_break.repeat(if place.lists > 0 { 1 } else { 2 }),
        }
    }

    fn element(&self, tag: Tag, events: &mut Parser, place: Place) -> String {
        match tag {
            Tag::Strong | Tag::Heading { .. } | Tag::TableHead if !place.is_bold => {
                around(self.bold, &self.children(events, Place { is_bold: true, ..place }))
            }
            Tag::Emphasis => around(self.italic, &self.children(events, place)),
            Tag::Strikethrough => around(self.struck, &self.children(events, place)),
            // Telegram refuses a quote inside another.
            Tag::BlockQuote(_) if !place.is_quoted => {
                let text = self.children(events, Place { is_quoted: true, ..place });
                let marked = || format!("> {}", text.replace('\n', "\n> "));
                self.quote.map_or_else(marked, |tags| around(tags, &text))
            }
            Tag::CodeBlock(kind) => {
                let is_plain = |name: &&str| name.chars().all(|one| one.is_ascii_alphanumeric());
                let language = match &kind {
                    CodeBlockKind::Fenced(info) => info.split(' ').next().filter(is_plain),
                    CodeBlockKind::Indented => None,
                };
                let [before, after] = (self.block)(language.unwrap_or_default());
                around([&before, &after], self.children(events, place).trim_end_matches('\n'))
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let (address, label) = ((self.escape)(&dest_url), self.children(events, place));
                // Other schemes can mention people, or open apps.
                match ["https://", "http://"].iter().any(|scheme| address.starts_with(scheme)) {
                    true => (self.link)(&address, if label.is_empty() { &address } else { &label }),
                    false => label,
                }
            }
            Tag::List(first) => self.list(first, events, place),
            _ => self.children(events, place),
        }
    }

    fn list(&self, mut number: Option<u64>, events: &mut Parser, place: Place) -> String {
        let mut items = Vec::new();
        while let Some(Event::Start(Tag::Item)) = events.next() {
            let mark = number.map_or("•".into(), |number| format!("{number}."));
            let text = self.children(events, Place { lists: place.lists + 1, ..place });
            items.push(format!("{}{mark} {text}", "\u{a0}\u{a0}".repeat(place.lists)));
            number = number.map(|number| number + 1);
        }
        items.join(self.line_break)
    }
}

fn around([before, after]: [&str; 2], text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{before}{text}{after}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_element_gets_the_platforms_marks() {
        let markdown = "# Feed **now**\n\n1. *hay*\n   - ~~bran~~\n2. `a<b`\n\n> one\n> > two\n\n\
                        ```sh\nls && x\n```\n\n|a|b|\n|-|-|\n|1|2|";
        assert_eq!(
            HTML.render(markdown),
            "<b>Feed now</b>\n\n1. <i>hay</i>\n\u{a0}\u{a0}• <s>bran</s>\n2. <code>a&lt;b</code>\n\n\
             <blockquote>one\n\ntwo</blockquote>\n\n\
             <pre><code class=\"language-sh\">ls &amp;&amp; x</code></pre>\n\n<b>a | b</b>\n1 | 2"
        );
        assert_eq!(
            ASTERISKS.render("> **a**\n> [b](https://c.test)"),
            "> *a*\n> b (https://c.test)"
        );
    }

    #[test]
    fn a_models_text_brings_no_markup_of_its_own() {
        for (markdown, html) in [
            ("<b>a</b>", "&lt;b&gt;a&lt;/b&gt;"),
            ("[a](tg://user?id=1)", "a"),
            ("![](https://a.test/\"b)", "<a href=\"https://a.test/%22b\">https://a.test/\"b</a>"),
            ("```\"><x\na\n```", "<pre><code>a</code></pre>"),
            ("[a]: <b>", "[a]: &lt;b&gt;"),
        ] {
            assert_eq!(HTML.render(markdown), html);
        }
        assert_eq!(HTML.render(&(">".repeat(3_000) + "a")), "<blockquote>a</blockquote>");
    }
}

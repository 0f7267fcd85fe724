//! Markdown that arrives in pieces. A block is finished once the next has started, and a line of
//! fenced code once it is whole, so only a short tail is rendered again for each frame.

use std::mem::take;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag};

use super::highlight::Highlighter;
use super::markdown::{code_ending, code_heading, language, parser, render};
use super::text::Line;

/// A longer block is cut at a line's end, or else anywhere.
const MAX_TAIL_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct MarkdownStream {
    tail: String,
    /// Present if the tail starts with a fence whose heading and earlier lines are finished.
    code: Option<Highlighter>,
    has_finished_any: bool,
}

/// A block that is in no other.
struct Block {
    start: usize,
    /// If it is fenced code: what follows the fence, the code, and where that ends.
    fence: Option<(String, String, usize)>,
}

impl MarkdownStream {
    pub fn push(&mut self, text: &str) {
        self.tail += text;
    }

    pub fn is_unused(&self) -> bool {
        !self.has_finished_any && self.tail.trim().is_empty()
    }

    /// The lines that can no longer change.
    pub fn take_finished(&mut self, width: usize) -> Vec<Line> {
        let whole = self.tail.rfind('\n').map_or(0, |at| at + 1);
        let mut lines = self.finish_up_to(whole, width, false);
        if self.tail.len() > MAX_TAIL_BYTES {
            let last_line = self.tail.rfind('\n').filter(|_| self.code.is_none());
            lines.extend(self.finish_up_to(
                last_line.map_or(self.tail.len(), |at| at + 1),
                width,
                true,
            ));
        }
        lines
    }

    /// The rest, as it would look if it ended here.
    pub fn preview(&self, width: usize) -> Vec<Line> {
        let mut lines = render(&self.tail, width, false);
        match (&self.code, self.has_finished_any && !lines.is_empty()) {
            (Some(_), true) => drop(lines.remove(0)),
            (None, true) => lines.insert(0, Line::default()),
            (_, false) => {}
        }
        lines
    }

    pub fn finish(mut self, width: usize) -> Vec<Line> {
        self.finish_up_to(self.tail.len(), width, true)
    }

    /// Takes the finished blocks from the first `end` bytes. With `is_all`, the last is one too.
    fn finish_up_to(&mut self, end: usize, width: usize, is_all: bool) -> Vec<Line> {
        let (text, mut lines) = (take(&mut self.tail), Vec::new());
        let blocks = blocks_of(&text[..end]);
        let ends = Vec::from_iter(blocks.iter().skip(1).map(|next| next.start).chain([end]));
        let (count, mut rest) = (blocks.len(), if is_all { end } else { 0 });
        for (number, (Block { start, fence }, end)) in blocks.into_iter().zip(ends).enumerate() {
            let is_open = number + 1 == count && !is_all;
            if is_open && fence.is_none() {
                rest = start;
                break;
            }
            if self.code.is_none() && std::mem::replace(&mut self.has_finished_any, true) {
                lines.push(Line::default());
            }
            let Some((info, code, code_end)) = fence else {
                lines.extend(render(&text[start..end], width, true));
                continue;
            };
            let highlighter = self.code.get_or_insert_with(|| {
                lines.push(code_heading(&info));
                Highlighter::new(language(&info))
            });
            lines.extend(code.lines().map(|text| highlighter.line(text)));
            if is_open {
                // The fence stays, so that the rest is still read as code.
                self.tail += text[start..].split_inclusive('\n').next().unwrap_or_default();
                rest = code_end.max(start + self.tail.len());
            } else {
                self.code = None;
                lines.push(code_ending());
            }
        }
        self.tail += &text[rest..];
        lines
    }
}

fn blocks_of(text: &str) -> Vec<Block> {
    let (mut blocks, mut depth) = (Vec::<Block>::new(), 0);
    for (event, Range { start, end }) in parser(text).into_offset_iter() {
        if depth == 0 {
            let fence = match &event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    Some((info.to_string(), String::new(), start))
                }
                _ => None,
            };
            // Its indentation decides how its other lines are read.
            blocks.push(Block { start: text[..start].rfind('\n').map_or(0, |at| at + 1), fence });
        }
        match (event, blocks.last_mut().and_then(|block| block.fence.as_mut())) {
            (Event::Start(_), _) => depth += 1,
            (Event::End(_), _) => depth -= 1,
            (Event::Text(more), Some((_, code, code_end))) => {
                *code += &more;
                *code_end = end;
            }
            _ => {}
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCKS: [&str; 10] = [
        "# A heading",
        "Some *words*, a [link](https://example.com) and `code`.\nA second line.",
        "Title\n===",
        "1. one\n1. two\n   - inner\n\n   ```\n   nested\n   ```",
        "```\nlet a = 1;\n\n# no heading\n```",
        "  ~~~~\n  ```\n\tindented\n  ~~~~",
        "> quoted\n> ```\n> code\n> ```",
        "| a | b |\n|---|--:|\n| 日本 | 1 |",
        "---",
        "```\n```",
    ];

    fn shown(lines: &[Line]) -> Vec<String> {
        lines.iter().map(|line| line.to_string().trim_end().into()).collect()
    }

    #[test]
    fn pieces_of_any_size_give_the_lines_of_the_whole() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let blocks = (0..4).map(|_| BLOCKS[random.usize(..BLOCKS.len())]);
            let text = Vec::from_iter(blocks).join("\n\n");
            let (mut stream, mut lines) = (MarkdownStream::default(), Vec::new());
            for piece in Vec::from_iter(text.chars()).chunks(random.usize(1..40)) {
                stream.push(&String::from_iter(piece));
                lines.extend(stream.take_finished(30));
            }
            lines.extend(stream.finish(30));
            assert_eq!(shown(&lines), shown(&render(&text, 30, true)), "{text}");
        }
    }

    #[test]
    fn the_tail_stays_short_whatever_comes() {
        for (start, piece) in [("", "word "), ("", "- item\n"), ("```\n", "code\n"), ("", "> ")] {
            let mut stream = MarkdownStream::default();
            stream.push(start);
            for _ in 0..20 {
                stream.push(&piece.repeat(1_000));
                stream.take_finished(80);
                assert!(stream.tail.len() <= MAX_TAIL_BYTES);
            }
        }
    }
}

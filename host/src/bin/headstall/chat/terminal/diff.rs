//! Shows changes to files.

use std::time::{Duration, Instant};

use headstall::FileChange;
use similar::{ChangeTag, InlineChangeOptions, TextDiff};

use super::text::{ACCENT, BAD, BOLD, DIM, GOOD, Line, PLAIN, indent, line, span};

const CONTEXT_LINES: usize = 2;
/// After this long, the diff is still right, but not the shortest.
const SEARCH_TIME: Duration = Duration::from_millis(200);

/// A heading, and each changed line with those around it.
pub fn of_change(change: &FileChange, width: usize) -> Vec<Line> {
    let deadline = Instant::now() + SEARCH_TIME;
    let old = change.old.as_deref().unwrap_or_default();
    let diff = TextDiff::configure().deadline(deadline).diff_lines(old, &change.new);
    let digits = diff.old_len().max(diff.new_len()).to_string().len();
    let (mut lines, mut added, mut removed) = (Vec::new(), 0, 0);
    for hunk in diff.grouped_ops(CONTEXT_LINES) {
        if !lines.is_empty() {
            lines.push(line(format!("{:>digits$}", "⋮"), DIM));
        }
        let changes = hunk.iter().flat_map(|op| {
            diff.iter_inline_changes_with_options_deadline(
                op,
                InlineChangeOptions::new(),
                Some(deadline),
            )
        });
        for one in changes {
            let (sign, style) = match one.tag() {
                ChangeTag::Insert => ("+", GOOD),
                ChangeTag::Delete => ("-", BAD),
                ChangeTag::Equal => (" ", DIM),
            };
            added += usize::from(one.tag() == ChangeTag::Insert);
            removed += usize::from(one.tag() == ChangeTag::Delete);
            let lead = match one.new_index().or(one.old_index()).filter(|_| change.is_whole) {
                Some(index) => format!("{:>digits$} {sign} ", index + 1),
                None => format!("{sign} "),
            };
            let text = one.iter_strings_lossy().map(|(is_changed, text)| {
                span(
                    text.trim_end_matches('\n'),
                    if is_changed { style.bold().underlined() } else { style },
                )
            });
            lines.extend(indent(span(lead, style), [text.collect()], width));
        }
    }
    let heading = [
        span(change.path.to_string_lossy(), BOLD),
        span(if change.old.is_none() { " (new)" } else { "" }, DIM),
        span(format!(" +{added}"), GOOD),
        span(format!(" -{removed}"), BAD),
    ];
    [indent(span("", PLAIN), [Line::from_iter(heading)], width), lines].concat()
}

/// Colors a patch that is text already.
pub fn of_patch(patch: &str) -> impl Iterator<Item = Line> {
    patch.lines().map(|text| {
        let is_heading =
            ["+++ ", "--- ", "*** ", "diff "].iter().any(|mark| text.starts_with(mark));
        let style = match text.chars().next() {
            _ if is_heading => BOLD,
            Some('+') => GOOD,
            Some('-') => BAD,
            Some('@') => ACCENT,
            _ => PLAIN,
        };
        line(text, style)
    })
}

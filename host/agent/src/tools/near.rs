//! Finds the text or the name that a model most likely meant, where it wrote a look-alike.
//!
//! A near match is only ever shown. Acting on one would change what no hook has seen.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use headstall_jail::workspace::Workspace;
use headstall_types::text;
use unicode_normalization::UnicodeNormalization;

const MAX_SHOWN_BYTES: usize = 4 << 10;
const MAX_NAMED_CHARS: usize = 8;

/// Says where `file` matches `wanted`, ignoring differences in quotes, dashes, white space and
/// Unicode forms. It shows no more of the file than that, since the agent may have no right to read
/// it.
pub fn text(file: &str, wanted: &str) -> Option<String> {
    let needle = Some(fold(wanted)).filter(|needle| !needle.is_empty())?;
    let at = fold(file).find(&needle)?;
    // For each byte of the folded text, this gives the character of the file that it came from.
    let mut origins = file.char_indices().flat_map(|(offset, letter)| {
        let bytes = fold_char(letter).map(char::len_utf8).sum();
        std::iter::repeat_n(offset..offset + letter.len_utf8(), bytes)
    });
    let mut span = origins.nth(at)?;
    span.end = origins.take(needle.len() - 1).last().map_or(span.end, |last| last.end);
    if wanted.starts_with([' ', '\t']) {
        span.start = file[..span.start].trim_end_matches([' ', '\t']).len();
    }
    let line = text::line_at(file, span.start);
    let found = text::clip(&file[span], MAX_SHOWN_BYTES);
    Some(format!(
        "Line {line} has a near match{}. If you mean it, copy it exactly:\n{found}",
        look_alikes(&found)
    ))
}

/// Names the path that exists in place of `path`, and differs from it only by case and as in
/// [`text`].
pub fn path(workspace: &Workspace, path: &str) -> Option<String> {
    let exists = |path: &Path| {
        let opened = workspace.resolve_to_read(path).and_then(|place| place.open());
        !opened.is_err_and(|cause| cause.is_not_found())
    };
    let fold = |name: &Path| name.to_str().map(|name| fold(name).to_lowercase());
    let mut near = PathBuf::new();
    for name in Path::new(path) {
        near.push(name);
        if !exists(&near) {
            near.pop();
            let (folder, wanted) = (workspace.resolve_to_read(&near).ok()?, fold(name.as_ref()));
            let mut names = folder.list().ok()?.into_iter().map(|(name, _)| name);
            near.push(names.find(|other| fold(other) == wanted)?);
        }
    }
    let near = near.to_str().filter(|_| near != Path::new(path))?;
    Some(format!("There is a near name, `{near}`{}.", look_alikes(near)))
}

fn fold(text: &str) -> String {
    text.chars().flat_map(fold_char).collect()
}

fn fold_char(letter: char) -> impl Iterator<Item = char> {
    letter.nfkd().filter_map(|letter| match letter {
        '‘'..='‛' | '′' | 'ʼ' => Some('\''),
        '“'..='‟' | '«' | '»' => Some('"'),
        '‐'..='―' | '−' => Some('-'),
        // These are invisible: the soft hyphen, joiners, direction marks and variation selectors.
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}' => None,
        _ => Some(letter).filter(|letter| !letter.is_whitespace()),
    })
}

/// Lists the code points in `text` that a reader could mistake for others.
fn look_alikes(text: &str) -> String {
    let is_deceptive = |letter: &char| {
        !matches!(letter, ' ' | '\n')
            && (unicode_normalization::char::is_combining_mark(*letter)
                || !fold_char(*letter).eq([*letter]))
    };
    let letters = BTreeSet::from_iter(text.chars().filter(is_deceptive));
    let codes = letters.iter().take(MAX_NAMED_CHARS).map(|one| format!("U+{:04X}", *one as u32));
    if letters.is_empty() { String::new() } else { format!(", with {}", text::list(codes)) }
}

//! Edits the config's text, matching the style of the surrounding text.

use std::io;

use headstall_types::{Result, text};
use serde_json::Value;

use super::tree::{Body, Node, Span};
use super::{File, Include, Source, load};

/// A replacement for a range of text in one file.
pub struct Edit {
    span: Span,
    text: String,
}

impl Edit {
    pub fn file(&self) -> usize {
        self.span.file
    }
}

impl File {
    /// The text after `edits`, which must not overlap.
    pub fn with<'a>(&self, edits: impl IntoIterator<Item = &'a Edit>) -> String {
        let mut edits = Vec::from_iter(edits);
        edits.sort_by_key(|edit| edit.span.bytes.start);
        edits.dedup_by_key(|edit| edit.span.bytes.start);
        let mut text = self.text.to_string();
        for edit in edits.into_iter().rev() {
            text.replace_range(edit.span.bytes.clone(), &edit.text);
        }
        text
    }
}

impl Source {
    pub fn with(&self, edits: &[Edit]) -> Result<Self> {
        // A file that is included twice is edited once.
        let edited = |file: &File| {
            let own = edits.iter().filter(|edit| self.files[edit.file()].path == file.path);
            File { text: file.with(own).into(), ..file.clone() }
        };
        load::load(edited(&self.files[0]), &|path| {
            let path = Some(std::path::absolute(path)?);
            let known = self.files.iter().find(|file| file.path == path);
            known.map(edited).ok_or(io::ErrorKind::NotFound.into())
        })
    }

    pub fn is_empty_object(&self, path: &[String]) -> bool {
        matches!(self.find(path), Some(Node { body: Body::Object(fields), .. }) if fields.is_empty())
    }

    /// Puts `value` at `path`, with any objects that are missing on the way.
    pub fn set(&self, path: &[String], value: Value) -> Edit {
        let (node, missing) = self.root.descend(path);
        let nest = |value, key: &String| Value::from_iter([(key.clone(), value)]);
        let (Some((key, below)), Body::Object(fields)) = (missing.split_first(), &node.body) else {
            let value = missing.iter().rev().fold(value, nest);
            return Edit { text: self.format(&value, node), span: node.span.clone() };
        };
        let Span { file, bytes } = &node.span;
        if bytes.is_empty() {
            // The file has nothing but comments.
            let text = format!("{:#}\n", missing.iter().rev().fold(value, nest));
            return Edit { span: node.span.clone(), text };
        }
        let inside = &self.files[*file].text[bytes.start + 1..bytes.end - 1];
        let value = self.format(&below.iter().rev().fold(value, nest), node);
        let field = format!("{}: {value}", self.spell_key(key, node));
        // Inserting the field first avoids adding a comma to a neighbour or disturbing its
        // comments.
        let (at, text) = match inside.find('\n') {
            _ if fields.is_empty() && inside.trim().is_empty() && !inside.contains('\n') => {
                (0, format!(" {field} "))
            }
            Some(end) if is_blank_or_comment(&inside[..end]) => {
                let next = &inside[end + 1..];
                let indent = &next[..next.len() - next.trim_start_matches([' ', '\t']).len()];
                let comma = if fields.is_empty() { "" } else { "," };
                let line_end = if inside[..end].ends_with('\r') { "\r\n" } else { "\n" };
                (end + 1, format!("{indent}{field}{comma}{line_end}"))
            }
            _ => (0, format!(" {field},")),
        };
        let at = bytes.start + 1 + at;
        Edit { span: Span { file: *file, bytes: at..at }, text }
    }

    pub fn rename(&self, path: &[String], name: &str) -> Option<Edit> {
        let span = self.find(path)?.key.clone()?;
        let text = match self.quote_at(&span) {
            None if is_identifier(name) => name.into(),
            quote => quoted(name, quote),
        };
        Some(Edit { span, text })
    }

    /// Removes a field with its comma, and its line if that holds nothing else.
    pub fn remove(&self, path: &[String]) -> Option<Edit> {
        let node = self.find(path)?;
        let key = node.key.as_ref().filter(|key| key.file == node.span.file)?;
        let text = &self.files[key.file].text;
        let (mut before, rest) = (&text[..key.bytes.start], &text[node.span.bytes.end..]);
        let mut after = rest.trim_start().strip_prefix(',').unwrap_or(rest);
        let line_start = before.trim_end_matches([' ', '\t']);
        if let Some(next) = after.trim_start_matches([' ', '\t', '\r']).strip_prefix('\n')
            && line_start.ends_with('\n')
        {
            (before, after) = (line_start, next);
        }
        let span = Span { file: key.file, bytes: before.len()..text.len() - after.len() };
        Some(Edit { span, text: String::new() })
    }

    /// Changes the path that an `$include` names.
    pub fn repoint(&self, include: &Include, path: &str) -> Edit {
        Edit { text: quoted(path, self.quote_at(&include.name)), span: include.name.clone() }
    }

    fn find(&self, path: &[String]) -> Option<&Node> {
        let (node, missing) = self.root.descend(path);
        missing.is_empty().then_some(node)
    }

    fn format(&self, value: &Value, beside: &Node) -> String {
        match value {
            Value::String(text) => quoted(text, self.quote_at(&beside.span)),
            Value::Object(fields) => {
                let fields = fields.iter().map(|(key, field)| {
                    format!("{}: {}", self.spell_key(key, beside), self.format(field, beside))
                });
                format!("{{ {} }}", text::list(fields))
            }
            other => other.to_string(),
        }
    }

    /// Quotes the key unless the key `beside` it is bare, so that plain JSON stays plain JSON.
    fn spell_key(&self, key: &str, beside: &Node) -> String {
        let is_bare = beside.key.as_ref().is_some_and(|key| self.quote_at(key).is_none());
        if is_bare && is_identifier(key) { key.into() } else { quoted(key, None) }
    }

    fn quote_at(&self, span: &Span) -> Option<char> {
        let first = self.files[span.file].text[span.bytes.start..].chars().next();
        first.filter(|first| matches!(first, '"' | '\''))
    }
}

fn quoted(text: &str, quote: Option<char>) -> String {
    let escaped = Value::from(text).to_string();
    match quote {
        Some('\'') if !escaped.contains(['\'', '\\']) => format!("'{text}'"),
        _ => escaped,
    }
}

fn is_identifier(key: &str) -> bool {
    key.bytes().all(|byte| byte.is_ascii_alphabetic())
}

fn is_blank_or_comment(line: &str) -> bool {
    line.trim().is_empty() || line.trim().starts_with("//")
}

//! The config's text, kept so that an error can name its line.

use std::collections::HashSet;
use std::fmt::Display;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::{Error, ErrorCode, Result};

#[derive(Clone)]
pub struct Source {
    name: String,
    text: String,
}

impl Default for Source {
    fn default() -> Self {
        Self::new("the config", "")
    }
}

impl Source {
    pub fn new(name: impl Display, text: &str) -> Self {
        Self { name: name.to_string(), text: text.to_owned() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// A file with nothing but comments counts as `{}`.
    pub fn parse(&self) -> Result<Value> {
        let Some(tree) = self.tree()? else { return Ok(Value::Object(Default::default())) };
        self.refuse_repeated_keys(&tree)?;
        Ok(tree.into())
    }

    pub fn deserialize<T: DeserializeOwned>(&self, value: Value) -> Result<T> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let steps = error.path().iter().filter_map(|segment| match segment {
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Map { key } => Some(key.clone()),
                Segment::Enum { .. } | Segment::Unknown => None,
            });
            self.error_at(&steps.collect::<Vec<_>>(), without_quoted_value(error.inner()))
        })
    }

    /// Points at the deepest part of `path` that the text has.
    pub fn error_at(&self, path: &[impl AsRef<str>], message: impl Display) -> Error {
        let path: Vec<_> = path.iter().map(AsRef::as_ref).collect();
        let offset = self.tree().ok().flatten().map(|tree| offset_of(&tree, &path));
        match path.join(".").as_str() {
            "" => self.error(offset, message),
            key => self.error(offset, format_args!("{key}: {message}")),
        }
    }

    fn error(&self, offset: Option<usize>, message: impl Display) -> Error {
        let line = offset.map(|offset| self.text[..offset].matches('\n').count() + 1);
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        Error::new(ErrorCode::InvalidConfig, format!("{}{line}: {message}", self.name))
    }

    fn tree(&self) -> Result<Option<ast::Value<'_>>> {
        let json5 = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        match jsonc_parser::parse_to_ast(&self.text, &CollectOptions::default(), &json5) {
            Ok(parsed) => Ok(parsed.value),
            Err(cause) => Err(self.error(
                Some(self.text.floor_char_boundary(cause.range().start)),
                format_args!(
                    "this is not JSON5: {} at column {}; check the quotes, \
                     commas and brackets there",
                    cause.kind().to_string().to_lowercase(),
                    cause.column_display()
                ),
            )),
        }
    }

    /// JSON lets the last one win, which would drop a policy without a word.
    fn refuse_repeated_keys(&self, value: &ast::Value) -> Result<()> {
        match value {
            ast::Value::Array(array) => {
                array.elements.iter().try_for_each(|item| self.refuse_repeated_keys(item))
            }
            ast::Value::Object(object) => {
                let mut seen = HashSet::new();
                object.properties.iter().try_for_each(|property| match property.name.as_str() {
                    key if seen.insert(key) => self.refuse_repeated_keys(&property.value),
                    key => Err(self.error(
                        Some(property.start()),
                        format_args!("`{key}` appears twice in one object; merge the two"),
                    )),
                })
            }
            _ => Ok(()),
        }
    }
}

fn offset_of(mut value: &ast::Value, path: &[&str]) -> usize {
    let mut offset = value.start();
    for step in path {
        let found = match value {
            ast::Value::Object(object) => {
                object.get(step).map(|field| (field.start(), &field.value))
            }
            ast::Value::Array(array) => {
                let item = step.parse().ok().and_then(|index: usize| array.elements.get(index));
                item.map(|item| (item.start(), item))
            }
            _ => None,
        };
        let Some(found) = found else { break };
        (offset, value) = found;
    }
    offset
}

/// serde quotes a string of the wrong type, and a misplaced string may be a key.
fn without_quoted_value(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.rsplit_once("\", expected ") {
        Some((_, expected)) => format!("found a string, expected {expected}"),
        None => message,
    }
}

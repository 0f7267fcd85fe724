//! The config's files and text, kept so that a message can name its line and a fix can leave the
//! rest alone.

mod edit;
mod load;
pub mod save;
mod tree;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use headstall_types::{Error, ErrorCode, Result, text};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

pub use self::edit::Edit;
use self::tree::{Node, Span};

#[derive(Clone)]
pub struct Source {
    /// The config's own file, then the files that it includes.
    pub files: Vec<File>,
    pub includes: Vec<Include>,
    root: Arc<Node>,
    /// A tenant's own config, which resolves the paths that start with [`TENANTS_OWN`].
    own: Option<Arc<Self>>,
}

/// The first step of a path into a tenant's own config. The space keeps it from clashing with a
/// real key.
pub const TENANTS_OWN: &str = "the tenant's";

#[derive(Clone)]
pub struct File {
    /// Absolute. Absent if the text came from no file.
    pub path: Option<PathBuf>,
    pub name: String,
    pub text: Arc<str>,
}

/// One path under an `$include`.
#[derive(Clone)]
pub struct Include {
    pub name: Span,
    pub file: usize,
}

/// Where the config sets something.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ConfigLine {
    /// The file, which may be an included one.
    pub file: String,
    /// The line number, from 1.
    pub line: usize,
    /// The keys that lead there, joined by dots.
    pub key: String,
}

impl File {
    pub fn unsaved(name: impl Display, text: &str) -> Self {
        Self { path: None, name: name.to_string(), text: text.into() }
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        let bytes = text::read_at_most(fs::File::open(path)?, load::MAX_BYTES)?;
        let too_large = || io::Error::other(format!("it is over {} MiB", load::MAX_BYTES >> 20));
        Ok(Self {
            text: text::decode(&bytes.ok_or_else(too_large)?).map_err(io::Error::other)?.into(),
            name: path.components().collect::<PathBuf>().display().to_string(),
            path: Some(std::path::absolute(path)?),
        })
    }
}

impl Default for Source {
    fn default() -> Self {
        Self {
            files: vec![File::unsaved("the config", "")],
            includes: Vec::new(),
            root: Node::empty_object(Span { file: 0, bytes: 0..0 }).into(),
            own: None,
        }
    }
}

impl Source {
    pub fn load(root: File) -> Result<Self> {
        Self::load_with(root, &File::read)
    }

    pub fn load_with(root: File, read: load::Reader) -> Result<Self> {
        load::load(root, read)
    }

    /// Adds a tenant's `own` source, and hides the names of the operator's files from the tenant.
    pub fn under(&self, own: Arc<Self>) -> Self {
        let unnamed = |file: &File| File { name: "the operator's config".into(), ..file.clone() };
        Self { files: self.files.iter().map(unnamed).collect(), own: Some(own), ..self.clone() }
    }

    pub fn name(&self) -> &str {
        &self.files[0].name
    }

    pub fn value(&self) -> Value {
        self.root.to_value()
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

    /// The line of the deepest part of `path` that the text has.
    pub fn locate(&self, path: &[impl AsRef<str>]) -> ConfigLine {
        if let (Some(own), [first, rest @ ..]) = (&self.own, path)
            && first.as_ref() == TENANTS_OWN
        {
            return own.locate(rest);
        }
        let (node, _) = self.root.descend(path);
        let key = path.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(".");
        ConfigLine { key, ..self.line_of(node.key.as_ref().unwrap_or(&node.span)) }
    }

    pub fn error_at(&self, path: &[impl AsRef<str>], message: impl Display) -> Error {
        Error::new(ErrorCode::InvalidConfig, format!("{}: {message}", self.locate(path)))
    }

    fn error_in(&self, span: &Span, message: impl Display) -> Error {
        Error::new(ErrorCode::InvalidConfig, format!("{}: {message}", self.line_of(span)))
    }

    fn line_of(&self, span: &Span) -> ConfigLine {
        let File { name, text, .. } = &self.files[span.file];
        let line = text::line_at(&**text, span.bytes.start);
        ConfigLine { file: name.clone(), line, key: String::new() }
    }
}

impl Display for ConfigLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, line {}", self.file, self.line)?;
        if self.key.is_empty() { Ok(()) } else { write!(formatter, ": {}", self.key) }
    }
}

/// Removes the string that serde quotes in a type error, since a misplaced string may be an API
/// key.
fn without_quoted_value(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.rsplit_once("\", expected ") {
        Some((_, expected)) => format!("found a string, expected {expected}"),
        None => message,
    }
}

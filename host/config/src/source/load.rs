//! Parses a config, and the files that it names with `$include`.

use std::io;
use std::path::Path;

use headstall_types::Result;
use indexmap::IndexMap;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};

use super::tree::{Body, Node, Span};
use super::{File, Include, Source};
use crate::home::expand_tilde;

const INCLUDE: &str = "$include";
/// As in OpenClaw.
const MAX_INCLUDE_DEPTH: usize = 10;
/// Enough for one file for each agent of a large installation.
const MAX_FILES: usize = 1_000;
/// A plugin's settings may go some ten levels down.
const MAX_NESTING: usize = 64;
/// All files together: a hundred times a large real config.
pub const MAX_BYTES: usize = 4 << 20;

pub type Reader<'a> = &'a dyn Fn(&Path) -> io::Result<File>;

pub fn load(root: File, read: Reader) -> Result<Source> {
    let mut loader = Loader { read, source: Source::default(), open: Vec::new(), bytes: 0 };
    loader.source.files.clear();
    loader.source.root = loader.file(root, 0)?.into();
    Ok(loader.source)
}

struct Loader<'a> {
    read: Reader<'a>,
    source: Source,
    /// The files that are being parsed, outermost first.
    open: Vec<usize>,
    bytes: usize,
}

impl Loader<'_> {
    /// A file with nothing but comments counts as `{}`.
    fn file(&mut self, file: File, depth: usize) -> Result<Node> {
        let (index, text) = (self.source.files.len(), file.text.clone());
        self.bytes += text.len();
        self.source.files.push(file);
        let json5 = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        let parsed = jsonc_parser::parse_to_ast(&text, &CollectOptions::default(), &json5);
        let parsed = parsed.map_err(|cause| {
            let start = text.floor_char_boundary(cause.range().start);
            let message = format!(
                "this is not JSON5: {} at column {}; check the quotes, commas and brackets there",
                cause.kind().to_string().to_lowercase(),
                cause.column_display()
            );
            self.source.error_in(&Span { file: index, bytes: start..start }, message)
        })?;
        self.open.push(index);
        let node = match parsed.value {
            Some(value) => self.node(value, index, depth)?,
            None => Node::empty_object(Span { file: index, bytes: 0..0 }),
        };
        self.open.pop();
        Ok(node)
    }

    fn node(&mut self, value: ast::Value, file: usize, depth: usize) -> Result<Node> {
        let span = span_of(&value, file);
        if depth > MAX_NESTING {
            return Err(self.source.error_in(&span, format!("this is {depth} levels deep")));
        }
        let body = match value {
            ast::Value::Object(object) => return self.object(object, span, depth),
            ast::Value::Array(array) => {
                let items = array.elements.into_iter();
                Body::Array(
                    items.map(|item| self.node(item, file, depth + 1)).collect::<Result<_>>()?,
                )
            }
            scalar => Body::Scalar(scalar.into()),
        };
        Ok(Node { key: None, span, body })
    }

    fn object(&mut self, object: ast::Object, span: Span, depth: usize) -> Result<Node> {
        let mut fields = IndexMap::new();
        for ast::ObjectProp { name, value, .. } in object.properties {
            let key = span_of(&name, span.file);
            // JSON lets the last duplicate win, which could silently drop a policy.
            if fields.contains_key(name.as_str()) {
                let message =
                    format!("`{}` appears twice in one object; merge the two", name.as_str());
                return Err(self.source.error_in(&key, message));
            }
            let field = Node { key: Some(key), ..self.node(value, span.file, depth + 1)? };
            fields.insert(name.into_string(), field);
        }
        let Some(names) = fields.shift_remove(INCLUDE) else {
            return Ok(Node { key: None, span, body: Body::Object(fields) });
        };

        let mut merged = Node::empty_object(span.clone());
        let names = if let Body::Array(names) = &names.body { &names[..] } else { &[names][..] };
        let stands_alone = names.len() == 1 && fields.is_empty();
        for name in names {
            let included = self.include(name, depth)?;
            if !stands_alone && !matches!(included.body, Body::Object(_)) {
                let message = "this file must hold an object, to be merged with its neighbours";
                return Err(self.source.error_in(&name.span, message));
            }
            merged.merge(included);
        }
        if !fields.is_empty() {
            merged.merge(Node { key: None, span, body: Body::Object(fields) });
        }
        Ok(merged)
    }

    fn include(&mut self, name: &Node, depth: usize) -> Result<Node> {
        let file = self.read_included(name);
        let file =
            file.map_err(|why| self.source.error_in(&name.span, format!("{INCLUDE}: {why}")))?;
        self.source
            .includes
            .push(Include { name: name.span.clone(), file: self.source.files.len() });
        self.file(file, depth)
    }

    fn read_included(&self, name: &Node) -> Result<File, String> {
        let files = &self.source.files;
        let Body::Scalar(serde_json::Value::String(path)) = &name.body else {
            return Err("give a file's path, or a list of them".into());
        };
        let folder = files[name.span.file].path.as_deref().and_then(Path::parent);
        let folder = folder.ok_or("only a config that is a file can include others")?;
        let path = folder.join(expand_tilde(path.trim().as_ref()));
        let file = (self.read)(&path)
            .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
        if self.open.iter().any(|open| files[*open].path == file.path) {
            return Err(format!("{} ends up including itself", file.name));
        }
        if self.open.len() > MAX_INCLUDE_DEPTH {
            return Err(format!("includes may be nested {MAX_INCLUDE_DEPTH} deep at most"));
        }
        if files.len() >= MAX_FILES || self.bytes + file.text.len() > MAX_BYTES {
            return Err(format!("a config may have {MAX_FILES} files and {} MiB", MAX_BYTES >> 20));
        }
        Ok(file)
    }
}

fn span_of(parsed: &impl Ranged, file: usize) -> Span {
    Span { file, bytes: parsed.start()..parsed.end() }
}

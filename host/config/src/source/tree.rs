//! The config's values, each with the place in a file that it came from.

use std::ops::Range;

use indexmap::IndexMap;
use indexmap::map::Entry;
use serde_json::Value;

#[derive(Clone)]
pub struct Span {
    /// An index into the source's files.
    pub file: usize,
    pub bytes: Range<usize>,
}

#[derive(Clone)]
pub struct Node {
    /// Absent at the root and in an array.
    pub key: Option<Span>,
    pub span: Span,
    pub body: Body,
}

#[derive(Clone)]
pub enum Body {
    Object(IndexMap<String, Node>),
    Array(Vec<Node>),
    Scalar(Value),
}

impl Node {
    pub fn empty_object(span: Span) -> Self {
        Self { key: None, span, body: Body::Object(IndexMap::new()) }
    }

    /// The deepest node on `path`, and the remaining steps that it has no child for.
    pub fn descend<'a, S: AsRef<str>>(&self, path: &'a [S]) -> (&Self, &'a [S]) {
        let child = path.first().and_then(|step| match &self.body {
            Body::Object(fields) => fields.get(step.as_ref()),
            Body::Array(items) => items.get(step.as_ref().parse::<usize>().ok()?),
            Body::Scalar(_) => None,
        });
        child.map_or((self, path), |child| child.descend(&path[1..]))
    }

    /// Merges as OpenClaw merges included files: objects by key, arrays by concatenation, and
    /// otherwise the later value wins.
    pub fn merge(&mut self, later: Self) {
        match (&mut self.body, later.body) {
            (Body::Object(fields), Body::Object(more)) => {
                for (key, field) in more {
                    match fields.entry(key) {
                        Entry::Occupied(known) => known.into_mut().merge(field),
                        Entry::Vacant(free) => drop(free.insert(field)),
                    }
                }
            }
            (Body::Array(items), Body::Array(more)) => items.extend(more),
            (body, other) => *body = other,
        }
        (self.key, self.span) = (later.key, later.span);
    }

    pub fn to_value(&self) -> Value {
        match &self.body {
            Body::Object(fields) => {
                fields.iter().map(|(key, field)| (key.clone(), field.to_value())).collect()
            }
            Body::Array(items) => items.iter().map(Self::to_value).collect(),
            Body::Scalar(value) => value.clone(),
        }
    }
}

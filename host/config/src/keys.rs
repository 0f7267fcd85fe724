//! Sorts the config's keys into those that Headstall reads, those that it can ignore, and mistakes.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use headstall_types::{Error, ErrorCode, Result};
use serde_json::{Map, Value};

use super::openclaw::restrictions;
use super::{Sections, Source};

/// Reporting more mistakes than this would bury the first one.
const MAX_REPORTED_MISTAKES: usize = 20;

/// It keeps its references, since spelling them out would slow every start.
static SCHEMA: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(Sections).to_value());

/// Dotted keys, without array indices.
#[derive(Clone, Default)]
pub struct Keys {
    pub read: BTreeSet<String>,
    pub ignored: BTreeSet<String>,
}

pub fn check(config: &Value, source: &Source) -> Result<Keys> {
    let mut walk =
        Walk { config, source, path: Vec::new(), keys: Keys::default(), mistakes: Vec::new() };
    if config.as_object().is_some_and(|sections| !sections.is_empty()) {
        walk.visit(config, &SCHEMA);
    }
    if walk.mistakes.is_empty() {
        Ok(walk.keys)
    } else {
        Err(Error::new(ErrorCode::InvalidConfig, walk.mistakes.join("\n")))
    }
}

struct Walk<'a> {
    config: &'a Value,
    source: &'a Source,
    path: Vec<Step<'a>>,
    keys: Keys,
    mistakes: Vec<String>,
}

enum Step<'a> {
    Key(&'a str),
    Index(String),
}

impl<'a> Walk<'a> {
    fn visit(&mut self, value: &'a Value, schema: &Value) {
        let shape = |keyword| alternatives(schema).find(|schema| schema[keyword].is_object());
        match value {
            Value::Array(items) if let Some(list) = shape("items") => {
                for (index, item) in items.iter().enumerate() {
                    self.enter(Step::Index(index.to_string()), |walk| {
                        walk.visit(item, &list["items"])
                    });
                }
            }
            Value::Object(fields)
                if let Some(object) = shape("properties").or(shape("additionalProperties")) =>
            {
                for (key, field) in fields {
                    self.enter(Step::Key(key), |walk| walk.field(key, field, object));
                }
            }
            _ => drop(self.keys.read.insert(self.dotted())),
        }
    }

    fn field(&mut self, key: &str, value: &'a Value, object: &Value) {
        let others = &object["additionalProperties"];
        match object["properties"].as_object() {
            Some(known) if known.contains_key(key) => {
                match restrictions::unmet(&self.steps(), value, self.config) {
                    Some(remedy) => self.refuse(format!("this may restrict the agent: {remedy}")),
                    None => self.visit(value, &known[key]),
                }
            }
            Some(_) if others["type"] == "string" && value.is_string() => self.visit(value, others),
            Some(known) => self.unknown(key, value, known),
            None => self.visit(value, others),
        }
    }

    fn enter(&mut self, step: Step<'a>, visit: impl FnOnce(&mut Self)) {
        self.path.push(step);
        visit(self);
        self.path.pop();
    }

    fn unknown(&mut self, key: &str, value: &Value, known: &Map<String, Value>) {
        let path = self.steps();
        let other_generation = match path[..] {
            [.., "agentRuntime", "runtime"] => "id",
            [.., "embeddedHarness", "id"] => "runtime",
            _ => key,
        };
        // `exec.node` is a real key in OpenClaw, not a typo for `mode`.
        let may_be_a_slip = !path.ends_with(&["exec", "node"]);
        let meant =
            known.keys().find(|known| may_be_a_slip && is_near_miss(other_generation, known));
        let mistake = if let Some(meant) = meant {
            format!("there is no such key; did you mean `{meant}`?")
        } else if let Some((outer, inner)) = key.split_once('.')
            && known.contains_key(outer)
        {
            format!("a dot does not nest keys; write {outer}: {{ {inner}: … }}")
        } else if let Some(remedy) = restrictions::remedy(&path, value) {
            format!(
                "this may restrict the agent, and Headstall would ignore it; remove it: {remedy}"
            )
        } else {
            if key != "$schema" {
                self.keys.ignored.insert(self.dotted());
            }
            return;
        };
        self.refuse(mistake);
    }

    fn refuse(&mut self, mistake: String) {
        if self.mistakes.len() < MAX_REPORTED_MISTAKES {
            self.mistakes.push(self.source.error_at(&self.steps(), mistake).to_string());
        }
    }

    fn steps(&self) -> Vec<&str> {
        let steps = self.path.iter().map(|step| match step {
            Step::Key(key) => *key,
            Step::Index(index) => index,
        });
        steps.collect()
    }

    fn dotted(&self) -> String {
        let keys = self.path.iter().filter_map(|step| match step {
            Step::Key(key) => Some(*key),
            Step::Index(_) => None,
        });
        keys.collect::<Vec<_>>().join(".")
    }
}

/// The forms that an optional or untagged value may take.
fn alternatives(schema: &Value) -> Box<dyn Iterator<Item = &Value> + '_> {
    if let Some(target) =
        schema["$ref"].as_str().and_then(|to| SCHEMA.pointer(to.strip_prefix('#')?))
    {
        return alternatives(target);
    }
    match schema["anyOf"].as_array() {
        Some(choices) => Box::new(choices.iter().flat_map(alternatives)),
        None => Box::new(std::iter::once(schema)),
    }
}

/// Whether `typed` equals `known` apart from case, separators and one or two typos.
pub fn is_near_miss(typed: &str, known: &str) -> bool {
    let fold = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
    let slips = if known.len() < 8 { 1 } else { 2 };
    typed.len() <= 2 * known.len()
        && strsim::damerau_levenshtein(&fold(typed), &fold(known)) <= slips
}

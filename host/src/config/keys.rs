//! Sorts the keys that Headstall does not read into mistakes and things that it can ignore.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{Sections, Source};
use crate::{Result, schema, text};

/// These narrow what an agent may do, so ignoring one would widen it.
const RESTRICTING: &[&str] = &["allow", "approvals", "deny", "rule", "rules", "sandbox", "tools"];

/// Returns the warnings.
pub fn check(config: &Value, source: &Source) -> Result<Vec<String>> {
    let mut walk = Walk { source, path: Vec::new(), ignored: BTreeSet::new() };
    walk.visit(config, &schema::of::<Sections>())?;
    if walk.ignored.is_empty() {
        return Ok(Vec::new());
    }
    let keys = text::list(walk.ignored);
    Ok(vec![format!("{}: ignoring what Headstall does not implement: {keys}", source.name())])
}

struct Walk<'a> {
    source: &'a Source,
    path: Vec<String>,
    ignored: BTreeSet<String>,
}

impl Walk<'_> {
    fn visit(&mut self, value: &Value, schema: &Value) -> Result<()> {
        if let Some(choices) = schema["anyOf"].as_array() {
            return choices.iter().try_for_each(|choice| self.visit(value, choice));
        }
        match value {
            Value::Array(items) if schema["items"].is_object() => {
                let mut items = items.iter().enumerate();
                items.try_for_each(|(index, item)| {
                    self.enter(index, |walk| walk.visit(item, &schema["items"]))
                })
            }
            Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
                self.enter(key, |walk| match schema["properties"].as_object() {
                    Some(known) if !known.contains_key(key) => walk.unknown(key, field, known),
                    Some(known) => walk.visit(field, &known[key]),
                    None => walk.visit(field, &schema["additionalProperties"]),
                })
            }),
            _ => Ok(()),
        }
    }

    fn enter(
        &mut self,
        step: impl ToString,
        visit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.path.push(step.to_string());
        let result = visit(self);
        self.path.pop();
        result
    }

    fn unknown(&mut self, key: &str, value: &Value, known: &Map<String, Value>) -> Result<()> {
        let refuse = |message: &str| Err(self.source.error_at(&self.path, message));
        // An agent's `models` is OpenClaw's, and no slip for `model`.
        let is_real = key == "models" && self.path[0] == "agents";
        if let Some(meant) = known.keys().find(|known| !is_real && is_near_miss(key, known)) {
            return refuse(&format!("there is no such key; did you mean `{meant}`?"));
        }
        if key == "$include" {
            return refuse("Headstall does not read included files; paste their contents here");
        }
        if self.restricts(value) {
            return refuse(
                "this may restrict the agent, and Headstall would ignore it; remove it, and use \
                 tools.allow, tools.deny or plugins.entries.tool-policy.config.rules",
            );
        }
        if key != "$schema" {
            let names = self.path.iter().filter(|step| step.parse::<usize>().is_err());
            self.ignored.insert(names.cloned().collect::<Vec<_>>().join("."));
        }
        Ok(())
    }

    fn restricts(&self, value: &Value) -> bool {
        let path: Vec<_> = self.path.iter().map(String::as_str).collect();
        match path[..] {
            ["plugins", "enabled"] => true,
            ["agents" | "plugins", ..] => {
                path.into_iter().any(is_restricting) || holds_restriction(value)
            }
            [section, ..] => is_restricting(section),
            [] => false,
        }
    }
}

fn is_restricting(key: &str) -> bool {
    RESTRICTING.contains(&key.trim().to_lowercase().as_str())
}

fn holds_restriction(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_restriction),
        Value::Object(fields) => {
            fields.iter().any(|(key, field)| is_restricting(key) || holds_restriction(field))
        }
        _ => false,
    }
}

/// Whether `typed` is `known` but for case, separators and a slip or two.
pub(crate) fn is_near_miss(typed: &str, known: &str) -> bool {
    let fold = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
    let slips = if known.len() < 8 { 1 } else { 2 };
    typed.len() <= 2 * known.len()
        && strsim::damerau_levenshtein(&fold(typed), &fold(known)) <= slips
}

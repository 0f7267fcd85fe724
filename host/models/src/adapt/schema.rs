//! A tool's schema, in the dialect that a provider takes.
//!
//! The schema that a model sees may be looser than the tool's own, but calls are still validated
//! against the tool's own.

use headstall_config::{Quirks, SchemaProfile};
use serde_json::{Map, Value, json};

/// Anthropic and OpenAI refuse a whole request for one of these at a schema's root.
const REFUSED_AT_THE_ROOT: [&str; 6] = ["allOf", "anyOf", "oneOf", "enum", "const", "not"];
const CHOICES: [&str; 2] = ["anyOf", "oneOf"];

/// Keywords whose value is a schema, or a list of them.
const SUBSCHEMA_KEYWORDS: [&str; 12] = [
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
];
/// Keywords whose value maps names to schemas.
const NAMED_HOLDERS: [&str; 4] = ["$defs", "definitions", "patternProperties", "properties"];

const LENGTHS: [&str; 6] =
    ["maxContains", "maxItems", "maxLength", "minContains", "minItems", "minLength"];
/// llama.cpp writes a repetition out in its grammar, and gives up at this many.
const MAX_GRAMMAR_REPETITIONS: u64 = 2_000;

/// References can make a small schema expand to a huge or an endless one.
const MAX_REFERENCES: usize = 64;
const MAX_DEPTH: usize = 24;

/// Rewrites `schema` to have a plain object at its root, which every provider accepts. `None` if no
/// change is needed.
pub fn portable(schema: &Value) -> Option<Value> {
    let mut keywords = REFUSED_AT_THE_ROOT.iter().chain(&["$ref"]);
    keywords.find(|keyword| schema.get(keyword).is_some())?;
    let mut object = Resolver::new(schema).flatten(schema, MAX_DEPTH);
    object.retain(|keyword, _| !REFUSED_AT_THE_ROOT.contains(&keyword.as_str()));
    object.insert("type".into(), "object".into());
    object.entry("properties").or_insert(json!({}));
    Some(object.into())
}

/// `None` if the provider takes `schema` as it is.
pub fn in_dialect(schema: &Value, quirks: &Quirks) -> Option<Value> {
    let Quirks { tool_schema_profile: profile, unsupported_tool_schema_keywords: refused, .. } =
        quirks;
    if profile.is_none() && refused.is_empty() {
        return None;
    }
    let mut fitted = match profile {
        Some(SchemaProfile::Basic) => Resolver::new(schema).basic(schema, MAX_DEPTH),
        _ => schema.clone(),
    };
    each_schema(&mut fitted, &|object| {
        object.retain(|keyword, value| match profile {
            _ if refused.contains(keyword) => false,
            Some(SchemaProfile::Llamacpp) if LENGTHS.contains(&keyword.as_str()) => {
                value.as_u64().is_some_and(|bound| bound < MAX_GRAMMAR_REPETITIONS)
            }
            Some(SchemaProfile::Llamacpp) => keyword != "pattern",
            Some(SchemaProfile::Xai) => !LENGTHS.contains(&keyword.as_str()),
            _ => true,
        });
        if *profile == Some(SchemaProfile::Openai) && types(object).any(|kind| kind == "array") {
            object.entry("items").or_insert(json!({}));
        }
    });
    (fitted != *schema).then_some(fitted)
}

/// Whether it uses a keyword that some provider is likely to refuse.
pub fn uses_advanced_keywords(schema: &Value) -> bool {
    let is_found = std::cell::Cell::new(false);
    each_schema(&mut schema.clone(), &|object| {
        let keywords = ["$ref", "allOf", "anyOf", "const", "not", "oneOf", "patternProperties"];
        is_found
            .set(is_found.get() || keywords.iter().any(|keyword| object.contains_key(*keyword)));
    });
    is_found.get()
}

/// Visits `schema` and each one inside it. A property's name is never taken for a keyword.
fn each_schema(schema: &mut Value, visit: &impl Fn(&mut Map<String, Value>)) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| each_schema(schema, visit)),
        Value::Object(object) => {
            visit(object);
            for (keyword, value) in object {
                if SUBSCHEMA_KEYWORDS.contains(&keyword.as_str()) {
                    each_schema(value, visit);
                } else if let Some(named) = value.as_object_mut()
                    && NAMED_HOLDERS.contains(&keyword.as_str())
                {
                    named.values_mut().for_each(|schema| each_schema(schema, visit));
                }
            }
        }
        _ => {}
    }
}

fn types(object: &Map<String, Value>) -> impl Iterator<Item = &str> {
    let kinds = match object.get("type") {
        Some(Value::Array(kinds)) => &kinds[..],
        kind => kind.map_or(&[][..], std::slice::from_ref),
    };
    kinds.iter().filter_map(Value::as_str)
}

fn list<'a>(object: &'a Map<String, Value>, keyword: &str) -> &'a [Value] {
    object.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Inlines a schema's references to its own parts.
struct Resolver<'a> {
    root: &'a Value,
    references_left: usize,
}

impl<'a> Resolver<'a> {
    fn new(root: &'a Value) -> Self {
        Self { root, references_left: MAX_REFERENCES }
    }

    /// `schema` with its `$ref` and its `allOf` merged into it.
    fn merge(&mut self, schema: &Value, depth: usize) -> Map<String, Value> {
        let mut object = schema.as_object().cloned().unwrap_or_default();
        let reference = object.shift_remove("$ref");
        let pointer = reference.as_ref().and_then(|own| own.as_str()?.strip_prefix('#'));
        let target = pointer.and_then(|pointer| self.root.pointer(pointer));
        let target = target.filter(|_| self.references_left > 0);
        self.references_left -= usize::from(target.is_some());
        let parts = object.shift_remove("allOf").unwrap_or_default();
        let parts = target.into_iter().chain(parts.as_array().into_iter().flatten());
        for part in parts.filter(|_| depth > 0) {
            for (keyword, value) in self.merge(part, depth - 1) {
                match (object.get_mut(&keyword), value) {
                    (Some(Value::Object(own)), Value::Object(more)) if keyword == "properties" => {
                        own.extend(more);
                    }
                    (Some(Value::Array(own)), Value::Array(more)) if keyword == "required" => {
                        own.retain(|name| !more.contains(name));
                        own.extend(more);
                    }
                    (Some(_), _) => {}
                    (None, value) => drop(object.insert(keyword, value)),
                }
            }
        }
        object
    }

    /// Like [`Self::merge`], but also merges the objects in `anyOf` and `oneOf` into one.
    fn flatten(&mut self, schema: &Value, depth: usize) -> Map<String, Value> {
        let mut object = self.merge(schema, depth);
        for keyword in CHOICES {
            let Some(Value::Array(choices)) = object.shift_remove(keyword) else { continue };
            let choices = choices.iter().filter(|_| depth > 0);
            let choices = Vec::from_iter(choices.map(|choice| self.flatten(choice, depth - 1)));
            add_choices(&mut object, &choices);
        }
        object
    }

    /// Keeps only types, properties, enums and descriptions.
    fn basic(&mut self, schema: &Value, depth: usize) -> Value {
        let mut object = self.merge(schema, depth);
        let choices = CHOICES.iter().flat_map(|keyword| list(&object, keyword));
        let choices = choices.filter(|choice| depth > 0 && choice["type"] != "null");
        let choices = Vec::from_iter(choices.map(|choice| self.basic(choice, depth - 1)));
        let mut basic = Map::new();
        match &choices[..] {
            [] => {}
            [only] => basic.extend(only.as_object().cloned().unwrap_or_default()),
            _ if object.contains_key("properties") => {}
            _ => drop(basic.insert("anyOf".into(), choices.into())),
        }
        if let Some(value) = object.shift_remove("const") {
            object.insert("enum".into(), json!([value]));
        }
        let names =
            Vec::from_iter(list(&object, "enum").iter().filter(|value| value.is_string()).cloned());
        let implied = match () {
            () if !names.is_empty() => Some("string"),
            () if object.contains_key("properties") => Some("object"),
            () => None,
        };
        let kind = types(&object).find(|kind| *kind != "null").or(implied);
        basic.extend(kind.map(|kind| ("type".into(), kind.into())));
        basic.extend(object.get("description").map(|text| ("description".into(), text.clone())));
        match kind {
            Some("string") if !names.is_empty() => drop(basic.insert("enum".into(), names.into())),
            Some("array") => {
                let items = object.get("items").filter(|_| depth > 0).unwrap_or(&Value::Null);
                basic.insert("items".into(), self.basic(items, depth.saturating_sub(1)));
            }
            Some("object") if let Some(Value::Object(fields)) = object.get("properties") => {
                let fields = fields.iter().filter(|_| depth > 0);
                let fields = Map::from_iter(
                    fields.map(|(name, own)| (name.clone(), self.basic(own, depth - 1))),
                );
                let is_field =
                    |name: &&Value| name.as_str().is_some_and(|name| fields.contains_key(name));
                let required = list(&object, "required").iter().filter(is_field).cloned().collect();
                basic.extend([("required".into(), required), ("properties".into(), fields.into())]);
            }
            _ => {}
        }
        // A schema that allows any value has no type, but these providers require one.
        if !basic.contains_key("anyOf") {
            basic.entry("type").or_insert("string".into());
        }
        basic.into()
    }
}

/// Gives `object` the properties of all of its `choices`, and adds to its description which of them
/// go together.
fn add_choices(object: &mut Map<String, Value>, choices: &[Map<String, Value>]) {
    let mut forms = Map::new();
    for choice in choices {
        for (name, schema) in
            choice.get("properties").and_then(Value::as_object).into_iter().flatten()
        {
            if let Value::Array(known) = forms.entry(name).or_insert(json!([]))
                && !known.contains(schema)
            {
                known.push(schema.clone());
            }
        }
    }
    if let Value::Object(properties) = object.entry("properties").or_insert(json!({})) {
        for (name, mut known) in forms {
            let is_single = known.get(1).is_none();
            let schema = if is_single { known[0].take() } else { json!({ "anyOf": known }) };
            properties.entry(name).or_insert(schema);
        }
    }

    let needs = Vec::from_iter(choices.iter().map(|choice| list(choice, "required")));
    let mut required = list(object, "required").to_vec();
    for name in needs.first().copied().unwrap_or_default() {
        if needs.iter().all(|names| names.contains(name)) && !required.contains(name) {
            required.push(name.clone());
        }
    }
    if needs.iter().all(|names| names.iter().any(|name| !required.contains(name)))
        && !needs.is_empty()
    {
        let sets = needs
            .iter()
            .map(|names| headstall_types::text::list(names.iter().filter_map(Value::as_str)));
        let rule = format!("Give one of these sets: {}.", Vec::from_iter(sets).join("; or "));
        let said = object.get("description").and_then(Value::as_str).unwrap_or_default();
        object.insert("description".into(), format!("{said} {rule}").trim().into());
    }
    object.insert("required".into(), required.into());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_profile(profile: SchemaProfile, schema: Value) -> Value {
        let quirks = Quirks { tool_schema_profile: Some(profile), ..Quirks::default() };
        in_dialect(&schema, &quirks).unwrap_or(schema)
    }

    #[test]
    fn a_choice_at_the_root_becomes_one_object() {
        let by = |name: &str| {
            let properties = json!({ "kind": { "const": name }, name: { "type": "string" } });
            json!({ "properties": properties, "required": ["kind", name] })
        };
        let schema =
            json!({ "oneOf": [by("id"), { "$ref": "#/$defs/a" }], "$defs": { "a": by("url") } });
        let flat = portable(&schema).unwrap();
        let kind = json!({ "anyOf": [{ "const": "id" }, { "const": "url" }] });
        let text = json!({ "type": "string" });
        assert_eq!(flat["properties"], json!({ "kind": kind, "id": text, "url": text }));
        assert_eq!((&flat["type"], &flat["required"]), (&json!("object"), &json!(["kind"])));
        assert_eq!(flat["description"], "Give one of these sets: kind, id; or kind, url.");
        assert_eq!(portable(&flat), None);
    }

    #[test]
    fn the_basic_dialect_has_no_references_unions_of_types_or_constants() {
        let schema = json!({
            "type": "object", "additionalProperties": false, "required": ["pattern", "gone"],
            "$defs": { "tag": { "const": "a", "description": "A tag." } },
            "properties": {
                "pattern": { "type": ["integer", "null"], "format": "uint" },
                "tags": { "anyOf": [{ "type": "array", "items": { "$ref": "#/$defs/tag" } }, { "type": "null" }] },
            },
        });
        let tag = json!({ "type": "string", "description": "A tag.", "enum": ["a"] });
        let properties =
            json!({ "pattern": { "type": "integer" }, "tags": { "type": "array", "items": tag } });
        assert_eq!(
            in_profile(SchemaProfile::Basic, schema),
            json!({ "type": "object", "required": ["pattern"], "properties": properties })
        );
    }

    #[test]
    fn a_schema_that_refers_to_itself_stays_small() {
        let own = json!({ "$ref": "#" });
        let schema =
            json!({ "anyOf": [own, own, own], "properties": { "a": own, "b": own, "c": own } });
        assert!(portable(&schema).unwrap().to_string().len() < 20_000);
        assert!(in_profile(SchemaProfile::Basic, schema).to_string().len() < 20_000);
    }

    #[test]
    fn a_property_with_a_keywords_name_is_kept() {
        let schema =
            json!({ "properties": { "pattern": { "pattern": "a+", "maxLength": 65_536 } } });
        assert_eq!(
            in_profile(SchemaProfile::Llamacpp, schema),
            json!({ "properties": { "pattern": {} } })
        );
    }
}

//! Rewrites schemas into the forms that client generators read well. What they accept stays the same.

use serde_json::{Map, Value, json};

pub fn for_generators(mut schemas: Map<String, Value>) -> Map<String, Value> {
    let (originals, mut named) = (schemas.clone(), Map::new());
    for (name, schema) in &mut schemas {
        let mut shared =
            json!({ "properties": schema["properties"], "required": schema["required"] });
        let Some(Value::Array(variants)) = schema.get_mut("oneOf") else { continue };
        // An object that every variant has is one type, and needs a name for that.
        let fields = shared["properties"].as_object_mut().into_iter().flatten();
        for (key, field) in fields.filter(|(_, field)| field["type"] == "object") {
            let own = format!("{name}{}", capitalized(key));
            let reference = json!({ "$ref": format!("#/components/schemas/{own}") });
            named.insert(own, std::mem::replace(field, reference));
        }
        *variants =
            variants.drain(..).flat_map(|variant| whole_variants(variant, &originals)).collect();
        for variant in variants.iter_mut().filter(|variant| variant["properties"].is_object()) {
            variant["title"] = title(variant, name).into();
            // Many generators ignore what stands beside a `oneOf`.
            merge(variant, &shared);
        }
    }
    schemas.append(&mut named);
    schemas
}

/// The variant's tags, and then the name of its union.
fn title(variant: &Value, union: &str) -> String {
    let fields = variant["properties"].as_object().into_iter().flat_map(Map::values);
    let words =
        fields.filter_map(|field| field["const"].as_str()).flat_map(|tag| tag.split(['_', '.']));
    let words = words.map(capitalized).filter(|word| !union.starts_with(word));
    words.chain([capitalized(union)]).collect()
}

/// A variant that is a tag beside a `$ref` gets the fields that it refers to, since generators follow
/// the `$ref` alone. One that refers to a union becomes one for each of that union's variants.
fn whole_variants(mut variant: Value, schemas: &Map<String, Value>) -> Vec<Value> {
    let name = variant["$ref"].as_str().and_then(|target| target.rsplit('/').next());
    let Some(target) = name.and_then(|name| schemas.get(name)) else { return vec![variant] };
    variant.as_object_mut().map(|fields| fields.shift_remove("$ref"));
    variant["type"] = "object".into();
    merge(&mut variant, target);
    let Some(inner) = target["oneOf"].as_array() else { return vec![variant] };
    let each = inner.iter().map(|one| {
        let mut whole = variant.clone();
        merge(&mut whole, one);
        whole
    });
    each.collect()
}

fn merge(schema: &mut Value, more: &Value) {
    for (name, field) in more["properties"].as_object().into_iter().flatten() {
        schema["properties"][name] = field.clone();
    }
    let mut required = schema["required"].as_array().cloned().unwrap_or_default();
    for name in more["required"].as_array().into_iter().flatten() {
        if !required.contains(name) {
            required.push(name.clone());
        }
    }
    schema["required"] = required.into();
}

fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

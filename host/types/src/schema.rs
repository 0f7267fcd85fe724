//! JSON Schemas: deriving them from Rust types, and checking untrusted ones.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

/// The most values that a schema may have with its references expanded. A schema of 64 KiB without
/// references stays below this.
const MAX_EXPANDED_VALUES: usize = 40_000;

pub fn validator(schema: &Value) -> Result<jsonschema::Validator, String> {
    check(schema)?;
    jsonschema::validator_for(schema).map_err(|cause| cause.to_string())
}

/// Refuses a schema that could take exponential time to apply.
pub fn check(schema: &Value) -> Result<(), String> {
    let (mut pending, mut seen) = (vec![schema], 0);
    while let Some(value) = pending.pop() {
        pending.extend(value.as_array().into_iter().flatten());
        for (key, field) in value.as_object().into_iter().flatten() {
            pending.push(match (key.as_str(), field.as_str()) {
                ("$ref", Some(reference)) => reference
                    .strip_prefix('#')
                    .filter(|pointer| !pointer.contains('%'))
                    .and_then(|pointer| schema.pointer(pointer))
                    .ok_or("each `$ref` must be a plain pointer into the schema itself")?,
                ("$id" | "id", Some(_)) if !std::ptr::eq(value, schema) => {
                    return Err(format!("only its top may have `{key}`"));
                }
                (
                    "$dynamicRef" | "$recursiveRef" | "unevaluatedProperties" | "unevaluatedItems",
                    _,
                ) => {
                    return Err(format!("`{key}` is not supported"));
                }
                _ => field,
            });
        }
        seen += 1;
        if seen + pending.len() > MAX_EXPANDED_VALUES {
            return Err("its references are recursive, or expand too far".into());
        }
    }
    Ok(())
}

/// The schema of `T`, without the references and annotations that some providers refuse.
pub fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(RecursiveTransform(|schema: &mut schemars::Schema| {
            schema.remove("title");
            schema.remove("format");
        }));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn doubling(levels: usize) -> Value {
        let next = |level: usize| json!({ "$ref": format!("#/$defs/{}", level + 1) });
        let mut schema = json!({ "$ref": "#/$defs/0", "$defs": { levels.to_string(): false } });
        for level in 0..levels {
            schema["$defs"][level.to_string()] = json!({ "anyOf": [next(level), next(level)] });
        }
        schema
    }

    #[test]
    fn references_are_followed_unless_they_multiply() {
        assert!(!validator(&doubling(3)).unwrap().is_valid(&json!({})));
        for schema in [doubling(60), json!({ "items": { "$ref": "#" } })] {
            assert!(validator(&schema).unwrap_err().contains("expand too far"));
        }
    }
}

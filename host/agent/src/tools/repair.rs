//! Fixes common mistakes in a call's arguments, where only one thing can be meant.

use serde_json::Value;

/// Parses each list or object that came as JSON text, and wraps a lone object in a list where one
/// is expected. Use it on arguments that `schema` has refused.
pub fn repair(arguments: &mut Value, schema: &Value) {
    for (name, value) in arguments.as_object_mut().into_iter().flatten() {
        let kind = &schema["properties"][name]["type"];
        let takes = |wanted: &str| {
            kind == wanted || kind.as_array().into_iter().flatten().any(|one| one == wanted)
        };
        if (takes("array") || takes("object"))
            && !takes("string")
            && let Some(Ok(parsed)) = value.as_str().map(serde_json::from_str)
        {
            *value = parsed;
        }
        if value.is_object() && takes("array") && !takes("object") {
            *value = Value::Array(vec![value.take()]);
        }
    }
}

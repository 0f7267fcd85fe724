//! Holds a program's request to inference: no hosted tool, remote file or stored state.

use serde_json::{Map, Value};

use crate::{Error, ErrorCode, Result, text};

/// Any other is left out, so that a newer program still works and gains nothing.
const KNOWN_FIELDS: [&str; 17] = [
    "client_metadata",
    "include",
    "input",
    "instructions",
    "max_output_tokens",
    "model",
    "parallel_tool_calls",
    "prompt_cache_key",
    "reasoning",
    "service_tier",
    "store",
    "stream",
    "temperature",
    "text",
    "tool_choice",
    "tools",
    "top_p",
];

/// These name something that the provider has stored, or would fetch.
const OUTSIDE_FIELDS: [&str; 5] =
    ["conversation", "file_id", "file_url", "previous_response_id", "prompt"];

/// What these hold is a tool's own, and means nothing to the provider.
const OPAQUE_FIELDS: [&str; 5] =
    ["arguments", "client_metadata", "output_schema", "parameters", "schema"];

/// For OpenAI's Responses. Returns the names of the fields that it has taken out.
pub fn vet_response_request(
    body: &mut Map<String, Value>,
    hosted: &[String],
) -> Result<Vec<String>> {
    vet_fields(body, hosted)?;
    if body.get("stream") != Some(&true.into()) {
        return Err(denial("a reply that is not streamed"));
    }
    let items = body.get("input").and_then(Value::as_array).into_iter().flatten();
    // An item with neither a type nor a role is taken for a reference.
    let is_reference = |item: &Value| {
        item["type"] == "item_reference" || item["type"].is_null() && item["role"].is_null()
    };
    if items.into_iter().any(is_reference) {
        return Err(denial("an item that the provider has stored"));
    }
    let unknown = body.keys().filter(|key| !KNOWN_FIELDS.contains(&key.as_str()));
    let unknown: Vec<_> = unknown.map(|key| text::clip(key, 100).into()).collect();
    body.retain(|key, _| KNOWN_FIELDS.contains(&key.as_str()));
    body.insert("store".into(), false.into());
    Ok(unknown)
}

/// For OpenAI's Images, whose `prompt` is only text.
pub fn vet_image_request(body: &Map<String, Value>, hosted: &[String]) -> Result<()> {
    require_grant("image_generation", hosted)?;
    body.values().try_for_each(|field| vet(field, hosted))
}

fn vet(value: &Value, hosted: &[String]) -> Result<()> {
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| vet(item, hosted)),
        Value::Object(fields) => vet_fields(fields, hosted),
        _ => Ok(()),
    }
}

fn vet_fields(fields: &Map<String, Value>, hosted: &[String]) -> Result<()> {
    fields.iter().filter(|(_, field)| !field.is_null()).try_for_each(|(key, field)| {
        match key.as_str() {
            key if OPAQUE_FIELDS.contains(&key) => Ok(()),
            key if OUTSIDE_FIELDS.contains(&key) => Err(denial(&format!("`{key}`"))),
            key if key.ends_with("_url")
                && !field.as_str().is_some_and(|url| url.starts_with("data:")) =>
            {
                Err(denial("an address for the provider to fetch"))
            }
            "tools" => {
                field.as_array().into_iter().flatten().try_for_each(|tool| {
                    match tool["type"].as_str().unwrap_or_default() {
                        "function" | "custom" | "namespace" => vet(tool, hosted),
                        "tool_search" if tool["execution"] == "client" => Ok(()),
                        kind => require_grant(kind, hosted),
                    }
                })
            }
            _ => vet(field, hosted),
        }
    })
}

fn require_grant(tool: &str, hosted: &[String]) -> Result<()> {
    let tool_name = text::clip(tool, 100);
    let what =
        || format!("the provider's own `{tool_name}`, unless the plugin's `hostedTools` has it");
    hosted.iter().any(|granted| granted == tool).then_some(()).ok_or_else(|| denial(&what()))
}

fn denial(what: &str) -> Error {
    Error::new(ErrorCode::Denied, format!("the model proxy does not allow {what}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn vetted(mut body: Value) -> Result<Value> {
        body["stream"] = true.into();
        vet_response_request(body.as_object_mut().unwrap(), &["web_search".into()]).map(|_| body)
    }

    #[test]
    fn every_way_out_is_refused() {
        let says = |part| json!({ "input": [{ "role": "user", "content": [part] }] });
        let mcp = json!([{ "type": "mcp" }]);
        for body in [
            json!({ "previous_response_id": "r" }),
            json!({ "tools": mcp }),
            json!({ "tools": [{ "type": "tool_search" }] }),
            json!({ "tools": [{ "type": "namespace", "tools": mcp }] }),
            json!({ "input": [{ "type": "additional_tools", "tools": mcp }] }),
            json!({ "input": [{ "id": "msg_1" }] }),
            says(json!({ "type": "input_image", "image_url": "https://example.com/a" })),
            says(json!({ "type": "input_file", "file_id": "f" })),
        ] {
            assert_eq!(*vetted(body.clone()).unwrap_err().code(), ErrorCode::Denied, "{body}");
        }
    }

    #[test]
    fn inference_passes_and_is_never_stored() {
        let parameters = json!({ "properties": { "file_id": {}, "tools": [1] } });
        let tools =
            json!([{ "type": "function", "parameters": parameters }, { "type": "web_search" }]);
        let body = vetted(json!({ "tools": tools, "store": true, "background": true })).unwrap();
        assert_eq!(body, json!({ "tools": tools, "store": false, "stream": true }));
    }
}

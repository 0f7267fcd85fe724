//! Restricts a program's request to inference: no hosted tool, remote file or stored state.

use headstall_config::Api;
use headstall_types::{Error, ErrorCode, Result, text};
use serde_json::{Map, Value, json};

/// The fields that every API allows, in addition to its own. Other fields are removed, so that a
/// newer program still works but gains no new ability.
const SHARED_FIELDS: &str = "model service_tier stream temperature tool_choice tools top_p";
/// These name something that the provider has stored, or would fetch or run.
const OUTSIDE_FIELDS: &str = "audio container conversation file_id file_url mcp_servers \
    previous_response_id prompt web_search_options";
/// These fields hold a tool's own data, which the provider does not interpret.
const OPAQUE_FIELDS: &str =
    "arguments client_metadata input_schema output_schema parameters schema";

fn own_fields(api: Api) -> &'static str {
    match api {
        Api::OpenaiCompletions => {
            "frequency_penalty max_completion_tokens max_tokens messages parallel_tool_calls \
             presence_penalty prompt_cache_key reasoning_effort response_format seed stop verbosity"
        }
        Api::OpenaiResponses => {
            "client_metadata include input instructions max_output_tokens parallel_tool_calls \
             prompt_cache_key reasoning store text"
        }
        Api::Ollama => "",
        Api::AnthropicMessages => {
            "cache_control context_management max_tokens messages metadata output_config \
             stop_sequences system thinking top_k"
        }
    }
}

fn is_among(fields: &str, key: &str) -> bool {
    fields.split(' ').any(|field| field == key)
}

/// Checks a request, removes its unknown fields, and returns their names.
pub fn vet_request(
    api: Api,
    body: &mut Map<String, Value>,
    hosted: &[String],
) -> Result<Vec<String>> {
    vet_fields(body, hosted)?;
    if body.get("stream") != Some(&true.into()) {
        return Err(denial("a reply that is not streamed"));
    }
    let items = body.get("input").and_then(Value::as_array).into_iter().flatten();
    // The provider treats an item with neither a type nor a role as a reference.
    let is_reference = |item: &Value| {
        item["type"] == "item_reference" || item["type"].is_null() && item["role"].is_null()
    };
    if items.into_iter().any(is_reference) {
        return Err(denial("an item that the provider has stored"));
    }
    let is_known = |key: &str| is_among(SHARED_FIELDS, key) || is_among(own_fields(api), key);
    let unknown = Vec::from_iter(
        body.keys().filter(|key| !is_known(key)).map(|key| text::clip(key, 100).into()),
    );
    body.retain(|key, _| is_known(key));
    match api {
        Api::OpenaiCompletions => {
            body.insert("stream_options".into(), json!({ "include_usage": true }))
        }
        Api::OpenaiResponses => body.insert("store".into(), false.into()),
        Api::AnthropicMessages | Api::Ollama => None,
    };
    Ok(unknown)
}

/// Puts `required` at the start of the request's system prompt, unless that has it already.
pub fn require_system(api: Api, body: &mut Map<String, Value>, required: &str) {
    if required.is_empty() {
        return;
    }
    let key = match api {
        Api::OpenaiResponses => "instructions",
        Api::AnthropicMessages => "system",
        Api::OpenaiCompletions | Api::Ollama => "messages",
    };
    let has_it = |text: &Value| text.as_str().is_some_and(|text| text.starts_with(required));
    match body.entry(key).or_insert(Value::Null) {
        Value::Array(items) if key == "messages" => {
            let is_instructed = items.first().is_some_and(|first| {
                matches!(first["role"].as_str(), Some("system" | "developer"))
                    && has_it(&first["content"])
            });
            if !is_instructed {
                items.insert(0, json!({ "role": "system", "content": required }));
            }
        }
        Value::Array(blocks) if key == "system" => {
            if !blocks.first().is_some_and(|first| has_it(&first["text"])) {
                blocks.insert(0, json!({ "type": "text", "text": required }));
            }
        }
        text if has_it(text) => {}
        text => *text = format!("{required}{}", text.as_str().unwrap_or_default()).into(),
    }
}

/// Checks a request to OpenAI's Images API, where `prompt` is only text.
pub fn vet_image_request(body: &Map<String, Value>, hosted: &[String]) -> Result<()> {
    require_grant("image_generation", hosted)?;
    body.values().try_for_each(|field| vet(field, hosted))
}

/// Checks a request to OpenAI's separate web search route, which its newer models use. The
/// request's `commands` name the pages to open.
pub fn vet_search_request(body: &Map<String, Value>, hosted: &[String]) -> Result<()> {
    require_grant("web_search", hosted)?;
    let others = body.iter().filter(|(key, _)| *key != "commands");
    vet_fields(&others.map(|(key, field)| (key.clone(), field.clone())).collect(), hosted)
}

fn vet(value: &Value, hosted: &[String]) -> Result<()> {
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| vet(item, hosted)),
        Value::Object(fields) => vet_fields(fields, hosted),
        _ => Ok(()),
    }
}

fn vet_fields(fields: &Map<String, Value>, hosted: &[String]) -> Result<()> {
    let is_call =
        fields.get("type").is_some_and(|kind| kind == "tool_use") && !fields.contains_key("model");
    // These record what the provider's search found and cited. The addresses are not fetched again.
    let is_record = |key: &str| match fields.get("type").and_then(Value::as_str) {
        Some("web_search_call") => key == "action",
        Some("web_search_tool_result") => key == "content" && !fields.contains_key("role"),
        _ => key == "annotations" || key == "citations",
    };
    let is_address = |key: &str| key == "url" || key == "file_data" || key.ends_with("_url");
    fields.iter().filter(|(_, field)| !field.is_null()).try_for_each(|(key, field)| {
        match (key.as_str(), field) {
            (key, _) if is_among(OPAQUE_FIELDS, key) || is_call && key == "input" => Ok(()),
            (key, _) if is_record(key) => Ok(()),
            (key, _) if is_among(OUTSIDE_FIELDS, key) => Err(denial(&format!("`{key}`"))),
            (key, Value::String(url)) if is_address(key) && !url.starts_with("data:") => {
                Err(denial("an address for the provider to fetch"))
            }
            ("tools", Value::Array(tools)) => {
                tools.iter().try_for_each(|tool| vet_tool(tool, hosted))
            }
            _ => vet(field, hosted),
        }
    })
}

fn vet_tool(tool: &Value, hosted: &[String]) -> Result<()> {
    match tool["type"].as_str().unwrap_or_default() {
        "function" | "custom" | "namespace" => vet(tool, hosted),
        "" if tool["input_schema"].is_object() => vet(tool, hosted),
        "tool_search" if tool["execution"] == "client" => Ok(()),
        // Anthropic's tool types end in a version date.
        kind => require_grant(
            kind.trim_end_matches(|last: char| last.is_ascii_digit() || last == '_'),
            hosted,
        ),
    }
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
    use super::*;

    fn vetted(api: Api, mut body: Value) -> Result<Value> {
        body["stream"] = true.into();
        vet_request(api, body.as_object_mut().unwrap(), &["web_search".into()]).map(|_| body)
    }

    #[test]
    fn every_way_out_is_refused() {
        let says = |part| json!({ "input": [{ "role": "user", "content": [part] }] });
        let mcp = json!([{ "type": "mcp" }]);
        for body in [
            json!({ "previous_response_id": "r" }),
            json!({ "tools": mcp }),
            json!({ "tools": [{ "type": "web_fetch_20250910", "input_schema": {} }] }),
            json!({ "mcp_servers": [] }),
            json!({ "container": "c" }),
            json!({ "web_search_options": {} }),
            json!({ "type": "tool_use", "model": "m", "input": [{ "role": "user", "file_id": "f" }] }),
            says(
                json!({ "type": "image", "source": { "type": "url", "url": "https://example.com/a" } }),
            ),
            says(json!({ "type": "image_url", "image_url": { "url": "https://example.com/a" } })),
            json!({ "tools": [{ "type": "tool_search" }] }),
            json!({ "tools": [{ "type": "namespace", "tools": mcp }] }),
            json!({ "input": [{ "type": "additional_tools", "tools": mcp }] }),
            json!({ "input": [{ "id": "msg_1" }] }),
            says(json!({ "type": "input_image", "image_url": "https://example.com/a" })),
            says(json!({ "type": "input_file", "file_id": "f" })),
            says(json!({ "type": "web_search_call", "image_url": "https://example.com/a" })),
            json!({ "messages": [{
                "type": "web_search_tool_result", "role": "user",
                "content": [{ "image_url": { "url": "https://example.com/a" } }],
            }] }),
        ] {
            for api in Api::PROXIED {
                assert_eq!(
                    *vetted(api, body.clone()).unwrap_err().code(),
                    ErrorCode::Denied,
                    "{body}"
                );
            }
        }
    }

    #[test]
    fn a_calls_own_arguments_are_not_the_providers() {
        let call =
            json!({ "type": "tool_use", "input": { "url": "https://example.com", "prompt": "p" } });
        let tools = json!([{ "input_schema": { "url": "" } }, { "type": "web_search_20250305" }]);
        let body = json!({ "messages": [{ "content": [call] }], "tools": tools, "stream": true });
        assert_eq!(vetted(Api::AnthropicMessages, body.clone()).unwrap(), body);
    }

    #[test]
    fn inference_passes_and_is_never_stored() {
        let parameters = json!({ "properties": { "file_id": {}, "tools": [1] } });
        let tools =
            json!([{ "type": "function", "parameters": parameters }, { "type": "web_search" }]);
        let body = vetted(
            Api::OpenaiResponses,
            json!({ "tools": tools, "store": true, "background": true }),
        )
        .unwrap();
        assert_eq!(body, json!({ "tools": tools, "store": false, "stream": true }));
    }
}

//! The Responses API, at OpenAI, Azure and xAI.

use super::*;

const FIELDS: &str = "include input instructions max_output_tokens model parallel_tool_calls \
    prompt_cache_key reasoning store stream temperature text tool_choice tools top_p";

#[derive(Clone, Copy)]
pub struct Rules {
    max_output: f64,
    /// None for a model that does not reason.
    efforts: &'static str,
    takes_temperature: bool,
    image_types: &'static str,
    refused_keywords: &'static str,
}

pub const GPT_5_5: Rules = Rules {
    max_output: 128e3,
    efforts: "none low medium high xhigh",
    takes_temperature: false,
    image_types: "gif jpeg png webp",
    refused_keywords: "",
};
pub const GPT_4O: Rules =
    Rules { max_output: 16_384.0, efforts: "", takes_temperature: true, ..GPT_5_5 };
pub const GROK: Rules = Rules {
    max_output: 500e3,
    efforts: "low medium high xhigh",
    takes_temperature: true,
    image_types: "jpeg png",
    refused_keywords: "maxItems maxLength minItems minLength",
};

impl Rules {
    pub(super) fn check(self, request: &Value) -> Verdict {
        only_fields(request, FIELDS)?;
        at_most(&request["max_output_tokens"], self.max_output)?;
        require(
            request["max_output_tokens"].as_u64().is_none_or(|own| own >= 16),
            "below minimum value",
        )?;
        require(text(&request["prompt_cache_key"]).len() <= 64, "prompt_cache_key is too long")?;
        one_of(&request["reasoning"]["effort"], self.efforts)?;
        require(
            !self.efforts.is_empty() || request["include"].is_null(),
            "encrypted content is not supported",
        )?;
        require(
            self.takes_temperature || request["temperature"].is_null(),
            "Unsupported parameter: 'temperature'",
        )?;
        for tool in items(&request["tools"]) {
            object_at_the_root(&tool["parameters"])?;
            for schema in objects(&tool["parameters"]) {
                require(
                    schema["type"] != "array"
                        || !self.refused_keywords.is_empty()
                        || schema["items"].is_object(),
                    "array schema missing items",
                )?;
                let mut keywords = self.refused_keywords.split_whitespace();
                require(keywords.all(|keyword| schema[keyword].is_null()), "invalid arguments")?;
            }
        }
        for part in
            objects(&request["input"]).into_iter().filter(|part| part["type"] == "input_image")
        {
            let kind = text(&part["image_url"]).split(['/', ';']).nth(1).unwrap_or_default();
            require(is_among(self.image_types, kind), "unsupported image")?;
        }

        let (input, mut awaited) = (items(&request["input"]), Vec::new());
        for (at, item) in input.iter().enumerate() {
            let number = |item: &Value| text(&item["id"]).split('_').nth(1).map(String::from);
            match text(&item["type"]) {
                "reasoning" => {
                    require(
                        item["encrypted_content"] == request["model"],
                        "the encrypted content could not be verified",
                    )?;
                    let follower = input.get(at + 1).and_then(number);
                    require(
                        follower == number(item),
                        "reasoning was provided without its required following item",
                    )?;
                    continue;
                }
                "function_call" => {
                    require(text(&item["call_id"]).len() <= 64, "call_id is too long")?;
                    awaited.push(&item["call_id"]);
                }
                "function_call_output" => {
                    require(
                        awaited.contains(&&item["call_id"]),
                        "no tool call found for this output",
                    )?;
                    awaited.retain(|id| **id != item["call_id"]);
                }
                _ => {}
            }
            let is_its_reasoning =
                |own: &Value| own["type"] == "reasoning" && number(own) == number(item);
            require(
                self.efforts.is_empty()
                    || item["id"].is_null()
                    || input[..at].iter().any(is_its_reasoning),
                "an item was provided without its required 'reasoning' item",
            )?;
        }
        require(awaited.is_empty(), "no tool output found for a function call")
    }

    pub(super) fn reply(self, request: &Value, Output { number, text, calls }: &Output) -> Reply {
        let reasoning = json!({
            "type": "reasoning", "id": format!("rs_{number}"), "encrypted_content": request["model"],
            "summary": [{ "type": "summary_text", "text": THOUGHT }],
        });
        let message = json!({
            "type": "message", "id": format!("msg_{number}"), "role": "assistant",
            "content": [{ "type": "output_text", "text": text }],
        });
        let calls = calls.iter().enumerate().map(|(index, (name, arguments))| {
            json!({
                "type": "function_call", "id": format!("fc_{number}_{index}"), "name": name,
                "call_id": format!("call_{number:022}{index}"), "arguments": arguments.to_string(),
            })
        });
        let output = [
            (!self.efforts.is_empty()).then_some(reasoning),
            (!text.is_empty()).then_some(message),
        ];
        let output = output.into_iter().flatten().chain(calls);
        let usage = json!({ "input_tokens": 100, "input_tokens_details": { "cached_tokens": 30 }, "output_tokens": 7 });
        let end = json!({ "type": "response.completed", "response": { "usage": usage, "service_tier": "default" } });
        events(
            output
                .map(|item| json!({ "type": "response.output_item.done", "item": item }))
                .chain([end]),
        )
    }
}

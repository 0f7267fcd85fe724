//! Anthropic's Messages API.

use super::*;

const FIELDS: &str = "max_tokens messages metadata model output_config stop_sequences stream system \
    temperature thinking tool_choice tools top_p";

#[derive(Clone, Copy)]
pub struct Rules {
    max_output: f64,
    /// None for a model that thinks within a budget.
    efforts: &'static str,
    always_thinks: bool,
    /// A signature holds only after the very same system prompt, tools and messages.
    binds: bool,
    takes_temperature: bool,
}

pub const HAIKU_4_5: Rules = Rules {
    max_output: 64e3,
    efforts: "",
    always_thinks: false,
    binds: false,
    takes_temperature: true,
};
pub const OPUS_4_6: Rules =
    Rules { max_output: 128e3, efforts: "low medium high max", ..HAIKU_4_5 };
pub const OPUS_5_6: Rules = Rules {
    max_output: 128e3,
    efforts: "low medium high xhigh max",
    always_thinks: true,
    binds: true,
    takes_temperature: false,
};
pub const UNKNOWN: Rules = Rules { binds: true, takes_temperature: false, ..HAIKU_4_5 };

impl Rules {
    pub(super) fn check(self, request: &Value) -> Verdict {
        only_fields(request, FIELDS)?;
        require(request["max_tokens"].is_u64(), "max_tokens: field required")?;
        at_most(&request["max_tokens"], self.max_output)?;
        let thinking = &request["thinking"];
        one_of(&thinking["type"], if self.efforts.is_empty() { "enabled" } else { "adaptive" })?;
        one_of(&request["output_config"]["effort"], self.efforts)?;
        if let Some(budget) = thinking["budget_tokens"].as_u64() {
            let limit = request["max_tokens"].as_u64().unwrap();
            require((1_024..limit).contains(&budget), "budget_tokens is out of range")?;
        }
        let takes_temperature = self.takes_temperature && !self.thinks(request);
        require(
            takes_temperature || request["temperature"].is_null(),
            "`temperature` is not allowed",
        )?;
        at_most(&request["temperature"], 1.0)?;
        let is_forced = request["tool_choice"]["type"] == "any";
        require(
            !(is_forced && self.thinks(request)),
            "tool_choice cannot force a call while thinking",
        )?;
        items(&request["tools"])
            .iter()
            .try_for_each(|tool| object_at_the_root(&tool["input_schema"]))?;
        let marks = objects(request).into_iter().filter(|part| part["cache_control"].is_object());
        require(marks.count() <= 4, "a maximum of 4 blocks may have cache_control")?;
        self.check_messages(request)
    }

    fn check_messages(self, request: &Value) -> Verdict {
        let messages = items(&request["messages"]);
        require(messages.len() % 2 == 1, "the conversation must end with a user message")?;
        let (mut awaited, mut used) = (Vec::new(), Vec::new());
        // The first reply of the loop of calls that is under way.
        let mut opening = None;
        for (at, message) in messages.iter().enumerate() {
            require(message["role"] == ["user", "assistant"][at % 2], "roles must alternate")?;
            let blocks = items(&message["content"]);
            require(!blocks.is_empty(), "all messages must have content")?;
            let results = blocks.iter().take_while(|block| block["type"] == "tool_result");
            let answered = Vec::from_iter(results.map(|block| &block["tool_use_id"]));
            require(
                answered == std::mem::take(&mut awaited),
                "each tool_use needs its tool_result next",
            )?;
            match at % 2 {
                0 if answered.is_empty() => opening = None,
                1 => drop(opening.get_or_insert(&blocks[0])),
                _ => {}
            }
            for block in blocks {
                match text(&block["type"]) {
                    "text" => {
                        require(!text(&block["text"]).trim().is_empty(), "text must not be empty")?
                    }
                    "tool_use" => {
                        require(!used.contains(&&block["id"]), "tool_use ids must be unique")?;
                        require(block["input"].is_object(), "input must be a dictionary")?;
                        awaited.push(&block["id"]);
                        used.push(&block["id"]);
                    }
                    "tool_result" if block["is_error"] == true => {
                        let is_text =
                            items(&block["content"]).iter().all(|part| part["type"] == "text");
                        require(is_text, "all content must be text if is_error is true")?;
                    }
                    "thinking" => {
                        only_fields(block, "type thinking signature")?;
                        let is_valid = block["signature"] == self.signature(request, at);
                        require(is_valid, "Invalid `signature` in `thinking` block")?;
                    }
                    _ => {}
                }
            }
        }
        let has_budget = request["thinking"]["type"] == "enabled";
        require(
            !has_budget || opening.is_none_or(|block| block["type"] == "thinking"),
            "a final assistant message must start with a thinking block",
        )
    }

    fn thinks(self, request: &Value) -> bool {
        self.always_thinks || request["thinking"].is_object()
    }

    fn signature(self, request: &Value, position: usize) -> String {
        if self.binds { bound_signature(request, position) } else { text(&request["model"]).into() }
    }

    pub(super) fn reply(self, request: &Value, output: &Output) -> Reply {
        let mut blocks = Vec::new();
        if self.thinks(request) {
            // The newer models show their reasoning only when they are asked to.
            let is_shown = !self.always_thinks || request["thinking"]["display"] == "summarized";
            let signature = self.signature(request, items(&request["messages"]).len());
            blocks.push((
                json!({ "type": "thinking", "thinking": "", "signature": "" }),
                vec![
                    json!({ "type": "thinking_delta", "thinking": if is_shown { THOUGHT } else { "" } }),
                    json!({ "type": "signature_delta", "signature": signature }),
                ],
            ));
        }
        let words = json!({ "type": "text_delta", "text": output.text });
        blocks.push((json!({ "type": "text", "text": "" }), vec![words]));
        for (index, (name, arguments)) in output.calls.iter().enumerate() {
            let id = format!("toolu_01{:020}{index}", output.number);
            blocks.push((
                json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
                vec![json!({ "type": "input_json_delta", "partial_json": arguments.to_string() })],
            ));
        }
        let usage = json!({ "input_tokens": 50, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 20 });
        let mut all = vec![json!({ "type": "message_start", "message": { "usage": usage } })];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            all.push(
                json!({ "type": "content_block_start", "index": index, "content_block": block }),
            );
            all.extend(deltas.iter().map(
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            ));
            all.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let delta =
            json!({ "stop_reason": if output.calls.is_empty() { "end_turn" } else { "tool_use" } });
        all.push(
            json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": 7 } }),
        );
        events(all.into_iter().chain([json!({ "type": "message_stop" })]))
    }
}

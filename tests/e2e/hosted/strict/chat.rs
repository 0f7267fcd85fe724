//! Chat Completions, as each of its imitators has it.

use super::*;

const FIELDS: &str = "max_tokens messages model stream temperature tool_choice tools top_p";
/// Google's documented stand-in for a signature.
const UNSIGNED: &str = "skip_thought_signature_validator";

#[derive(Clone, Copy)]
pub struct Rules {
    /// Beside the usual ones.
    fields: &'static str,
    efforts: &'static str,
    reasoning: Reasoning,
    max_output: f64,
    max_temperature: Option<f64>,
    can_be_forced: bool,
    max_images: usize,
    takes_gifs: bool,
    refused_keywords: &'static str,
    /// Ids have nine letters or digits, and no user message follows a tool's result.
    is_mistrals: bool,
    alternates: bool,
    /// What it makes a call's id of.
    id_prefix: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
enum Reasoning {
    None,
    /// `reasoning_content`, which every message with calls must have.
    Demanded,
    /// `reasoning`.
    Plain,
    /// A part of the content.
    Part,
    /// A signature on the first call, which each step of the current turn must have.
    SignedCalls,
    /// `reasoning_details`, bound to all that came before.
    Details,
}

const USUAL: Rules = Rules {
    fields: "reasoning_effort stream_options",
    efforts: "low medium high",
    reasoning: Reasoning::None,
    max_output: 65_536.0,
    max_temperature: Some(2.0),
    can_be_forced: true,
    max_images: usize::MAX,
    takes_gifs: true,
    refused_keywords: "",
    is_mistrals: false,
    alternates: false,
    id_prefix: "call_",
};
pub const GEMINI: Rules = Rules {
    efforts: "minimal low medium high",
    reasoning: Reasoning::SignedCalls,
    takes_gifs: false,
    refused_keywords: "$defs $ref $schema additionalProperties const exclusiveMinimum",
    id_prefix: "function-call-",
    ..USUAL
};
pub const DEEPSEEK: Rules = Rules {
    fields: "reasoning_effort stream_options thinking",
    efforts: "high max",
    reasoning: Reasoning::Demanded,
    max_output: 384e3,
    can_be_forced: false,
    max_images: 0,
    ..USUAL
};
pub const KIMI: Rules = Rules {
    fields: "stream_options thinking",
    max_temperature: None,
    max_images: usize::MAX,
    id_prefix: "functions.tool:",
    ..DEEPSEEK
};
pub const MISTRAL: Rules = Rules {
    fields: "prompt_cache_key reasoning_effort",
    reasoning: Reasoning::Part,
    max_temperature: Some(1.5),
    max_images: 8,
    is_mistrals: true,
    id_prefix: "",
    ..USUAL
};
pub const GROQ: Rules = Rules {
    fields: "max_completion_tokens reasoning_effort",
    reasoning: Reasoning::Plain,
    max_images: 0,
    ..USUAL
};
pub const ROUTED_CLAUDE: Rules = Rules {
    fields: "provider reasoning stream_options",
    efforts: "low medium high xhigh max",
    reasoning: Reasoning::Details,
    max_temperature: None,
    id_prefix: "toolu_vrtx_",
    ..USUAL
};
pub const GEMMA: Rules =
    Rules { efforts: "minimal low medium high xhigh max", alternates: true, ..USUAL };
pub const UNKNOWN_ORDERLY: Rules =
    Rules { is_mistrals: true, alternates: true, id_prefix: "", ..USUAL };
pub const UNKNOWN_SIGNING: Rules = Rules {
    fields: "stream_options",
    reasoning: Reasoning::SignedCalls,
    max_temperature: None,
    refused_keywords: "$ref const",
    ..USUAL
};

impl Rules {
    pub(super) fn check(self, request: &Value) -> Verdict {
        only_fields(request, &format!("{FIELDS} {}", self.fields))?;
        one_of(&request["reasoning_effort"], self.efforts)?;
        one_of(&request["reasoning"]["effort"], self.efforts)?;
        at_most(&request["max_tokens"], self.max_output)?;
        at_most(&request["max_completion_tokens"], self.max_output)?;
        at_most(&request["temperature"], self.max_temperature.unwrap_or(-1.0))?;
        require(
            self.can_be_forced || request["tool_choice"].is_null(),
            "this tool_choice is not supported",
        )?;
        for tool in items(&request["tools"]) {
            object_at_the_root(&tool["function"]["parameters"])?;
            for schema in objects(&tool["function"]["parameters"]) {
                let mut keywords = self.refused_keywords.split_whitespace();
                keywords.try_for_each(|key| {
                    require(schema[key].is_null(), format!("Unknown name \"{key}\""))
                })?;
            }
        }
        let parts = objects(&request["messages"]).into_iter();
        let images = Vec::from_iter(parts.filter_map(|part| part["image_url"]["url"].as_str()));
        require(images.len() <= self.max_images, "too many images")?;
        require(
            self.takes_gifs || images.iter().all(|url| !url.contains("image/gif")),
            "Unsupported MIME type",
        )?;

        let messages = items(&request["messages"]);
        let turn_start =
            messages.iter().rposition(|message| message["role"] == "user").unwrap_or(0);
        let (mut awaited, mut last_role) = (Vec::new(), "");
        for (at, message) in messages.iter().enumerate() {
            let role = text(&message["role"]);
            require(
                role == "tool" || awaited.is_empty(),
                "tool_calls must be followed by tool messages",
            )?;
            require(
                !self.alternates || role == "tool" || role != last_role,
                "roles must alternate",
            )?;
            require(
                !self.is_mistrals || (last_role, role) != ("tool", "user"),
                "Unexpected role 'user' after role 'tool'",
            )?;
            match role {
                "system" => require(at == 0, "the system message must come first")?,
                "user" => only_fields(message, "role content")?,
                "tool" => {
                    require(awaited.contains(&&message["tool_call_id"]), "no such tool call")?;
                    awaited.retain(|id| **id != message["tool_call_id"]);
                    let parts = items(&message["content"]);
                    require(
                        parts.iter().all(|part| part["type"] == "text"),
                        "a tool message holds only text",
                    )?;
                }
                _ => {
                    self.check_reply(request, at, at > turn_start)?;
                    awaited.extend(items(&message["tool_calls"]).iter().map(|call| &call["id"]));
                }
            }
            last_role = role;
        }
        require(awaited.is_empty() && last_role != "assistant", "Expected last role User or Tool")
    }

    fn check_reply(self, request: &Value, at: usize, is_in_this_turn: bool) -> Verdict {
        let message = &request["messages"][at];
        let calls = items(&message["tool_calls"]);
        let own = match self.reasoning {
            Reasoning::Demanded => "reasoning_content",
            Reasoning::Plain => "reasoning",
            Reasoning::Details => "reasoning_details",
            Reasoning::None | Reasoning::Part | Reasoning::SignedCalls => "",
        };
        only_fields(message, &format!("role content tool_calls {own}"))?;
        require(
            !calls.is_empty() || message["content"] != "",
            "a message needs content or tool_calls",
        )?;
        for call in calls {
            let id = text(&call["id"]);
            let is_nine = id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
            require(
                id.len() <= 40 && (is_nine || !self.is_mistrals),
                "Tool call id must be a-z, A-Z, 0-9, with a length of 9",
            )?;
            let arguments = serde_json::from_str::<Value>(text(&call["function"]["arguments"]));
            require(arguments.is_ok_and(|own| own.is_object()), "arguments must be a JSON object")?;
            require(
                self.reasoning == Reasoning::SignedCalls || call["extra_content"].is_null(),
                "extra_content is unknown",
            )?;
        }
        match (self.reasoning, calls.first()) {
            (Reasoning::Demanded, Some(_)) => require(
                !text(&message[own]).is_empty(),
                "reasoning_content is missing in a tool call message",
            ),
            (Reasoning::SignedCalls, Some(first)) => {
                let signature = &first["extra_content"]["google"]["thought_signature"];
                let is_signed = *signature == request["model"] || signature == UNSIGNED;
                require(
                    is_signed || signature.is_null() && !is_in_this_turn,
                    "Function call is missing a thought_signature",
                )
            }
            (Reasoning::Details, _) if !message[own].is_null() => require(
                message[own] == json!([detail(THOUGHT, &bound_signature(request, at))]),
                "Invalid `signature` in `thinking` block",
            ),
            _ => Ok(()),
        }
    }

    pub(super) fn reply(self, request: &Value, output: &Output) -> Reply {
        let halves = <[&str; 2]>::from(THOUGHT.split_at(4));
        let mut deltas = Vec::from_iter(halves.map(|half| match self.reasoning {
            Reasoning::None | Reasoning::SignedCalls => json!({}),
            Reasoning::Demanded => json!({ "reasoning_content": half }),
            Reasoning::Plain => json!({ "reasoning": half }),
            Reasoning::Part => json!({ "content": [{ "type": "thinking", "thinking": [{ "type": "text", "text": half }] }] }),
            Reasoning::Details => json!({ "reasoning": half, "reasoning_details": [detail(half, "")] }),
        }));
        if self.reasoning == Reasoning::Details {
            let signature = bound_signature(request, items(&request["messages"]).len());
            deltas.push(json!({ "reasoning_details": [{ "type": "reasoning.text", "signature": signature, "index": 0 }] }));
        }
        deltas.push(json!({ "content": output.text }));
        for (index, (name, arguments)) in output.calls.iter().enumerate() {
            let id = format!("{}{:08}{index}", self.id_prefix, output.number);
            let function = json!({ "name": name, "arguments": arguments.to_string() });
            let mut call =
                json!({ "index": index, "id": id, "type": "function", "function": function });
            if self.reasoning == Reasoning::SignedCalls && index == 0 {
                call["extra_content"] =
                    json!({ "google": { "thought_signature": request["model"] } });
            }
            deltas.push(json!({ "tool_calls": [call] }));
        }
        let usage = json!({ "prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107 });
        let mut end = json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] });
        match self.reasoning {
            Reasoning::Plain => end["x_groq"] = json!({ "usage": usage }),
            _ => end["usage"] = usage,
        }
        let chunks = deltas.into_iter().map(|delta| json!({ "choices": [{ "delta": delta }] }));
        events(chunks.chain([end, "[DONE]".into()]))
    }
}

fn detail(text: &str, signature: &str) -> Value {
    json!({ "type": "reasoning.text", "text": text, "signature": signature, "format": "anthropic-claude-v1", "index": 0 })
}

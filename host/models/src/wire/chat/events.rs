//! Reads a Chat Completions stream.

use headstall_types::{Error, ErrorCode, ReplyPart, Result, ToolCall};
use serde_json::{Value, json};

use super::{DETAILS, FIELD, SIGNATURE, THINKING_PART};
use crate::draft::{Draft, Stop};
use crate::failure;
use crate::wire::{
    Decoder, arguments_text, carry, is_object, is_unlisted, items, openai_usage, position, text,
};

/// Servers differ in what they call reasoning, and want it back under the same name.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];

/// Where each part of the reply is in the draft.
#[derive(Default)]
pub struct Events {
    text: Option<usize>,
    reasoning: Option<usize>,
    /// Each call's `index` from the server, if any, and its position in the draft.
    calls: Vec<(Option<u64>, usize)>,
}

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<()> {
        let choice = &event["choices"][0];
        let delta = &choice["delta"];
        // Moonshot and Groq report usage in fields of their own.
        let counts = [&event["usage"], &choice["usage"], &event["x_groq"]["usage"]];
        if let Some(usage) = counts.into_iter().find(|usage| usage.is_object()) {
            draft.usage = openai_usage(usage, "prompt_tokens", "completion_tokens");
        }
        draft.terms.is_unlisted |= is_unlisted(&event["service_tier"]);
        self.reasoning_fragment(delta, draft)?;
        let parts = items(&delta["content"]).iter().map(|part| text(&part["text"]));
        for words in parts.chain([text(&delta["content"]), text(&delta["refusal"])]) {
            if !words.is_empty() {
                let at = position(&mut self.text, draft, ReplyPart::Text { text: String::new() })?;
                draft.extend(at, words);
            }
        }
        for fragment in items(&delta["tool_calls"]) {
            self.call_fragment(fragment, draft)?;
        }
        match text(&choice["finish_reason"]) {
            "" => {}
            "error" => return Err(failure::from_event(&choice["error"])),
            // vLLM's, DeepSeek's and Z.AI's words for giving up halfway.
            reason @ ("abort" | "insufficient_system_resource" | "network_error") => {
                return Err(Error::new(ErrorCode::StreamCut, format!("broke off: {reason}")));
            }
            "length" => draft.stop = Some(Stop::Length),
            // `model_length` is Mistral's name for this.
            "model_context_window_exceeded" | "model_length" => draft.stop = Some(Stop::Overflow),
            "content_filter" | "sensitive" => draft.stop = Some(Stop::Refusal),
            _ => draft.stop = Some(Stop::Finished),
        }
        Ok(())
    }

    /// Some servers never give a finish reason.
    fn done(&mut self, draft: &mut Draft) {
        draft.close();
    }
}

impl Events {
    fn reasoning_fragment(&mut self, delta: &Value, draft: &mut Draft) -> Result<()> {
        let fields = REASONING_FIELDS.into_iter().map(|field| (field, text(&delta[field])));
        let parts = items(&delta["content"]).iter().flat_map(|part| items(&part[THINKING_PART]));
        let parts = parts.map(|part| (THINKING_PART, text(&part["text"])));
        // A server may send the same text under two names.
        let pieces =
            Vec::from_iter(fields.filter(|(_, text)| !text.is_empty()).take(1).chain(parts));
        let details = items(&delta[DETAILS]);
        if pieces.is_empty() && details.is_empty() {
            return Ok(());
        }
        let at =
            position(&mut self.reasoning, draft, ReplyPart::Reasoning { text: String::new() })?;
        for (field, text) in pieces {
            draft.blocks[at].carry.insert(FIELD.into(), field.into());
            draft.extend(at, text);
        }
        for detail in details.iter().filter(|detail| detail.is_object()) {
            if let Value::Array(known) = draft.blocks[at].carry.entry(DETAILS).or_insert(json!([]))
            {
                add_detail(known, detail);
            }
        }
        Ok(())
    }

    fn call_fragment(&mut self, fragment: &Value, draft: &mut Draft) -> Result<()> {
        let (index, id) = (fragment["index"].as_u64(), text(&fragment["id"]));
        let name = text(&fragment["function"]["name"]);
        let arguments = arguments_text(&fragment["function"]["arguments"]);
        let continued = self.continued_call(index, id, name, draft);
        let is_other = |at: &usize| {
            draft.blocks[*at]
                .call()
                .is_some_and(|call| is_another_whole_call(name, &arguments, call))
        };
        let at = match continued.filter(|at| !is_other(at)) {
            Some(at) => at,
            None => {
                let at = draft.push(ReplyPart::ToolCall(ToolCall::default()))?;
                self.calls.push((index, at));
                at
            }
        };
        if let ReplyPart::ToolCall(call) = &mut draft.blocks[at].part {
            for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
                if field.is_empty() {
                    field.push_str(value);
                }
            }
        }
        draft.blocks[at].carry.extend(carry(fragment, &[SIGNATURE]));
        draft.extend(at, &arguments);
        Ok(())
    }

    /// The call that a fragment belongs to. Some servers give no index, and some give every call
    /// the index 0, so a name under a new id, or under no id and no index, starts a new call.
    fn continued_call(
        &self,
        index: Option<u64>,
        id: &str,
        name: &str,
        draft: &Draft,
    ) -> Option<usize> {
        let calls = self.calls.iter().rev().filter(|(known, _)| index.is_none() || *known == index);
        let mut calls = calls.filter_map(|&(_, at)| Some((at, draft.blocks[at].call()?)));
        if let Some((at, _)) = calls.clone().find(|(_, call)| !id.is_empty() && call.id == id) {
            return Some(at);
        }
        let (at, latest) = calls.next()?;
        let is_new =
            !name.is_empty() && !latest.name.is_empty() && (!id.is_empty() || index.is_none());
        (!is_new).then_some(at)
    }
}

/// Servers that send each call in one piece may give them all one index and one id. A mere
/// repeat of `call` is no new call, or its tool would run twice.
fn is_another_whole_call(name: &str, arguments: &str, call: &ToolCall) -> bool {
    !name.is_empty()
        && call.arguments.ends_with('}')
        && is_object(arguments)
        && (name, arguments) != (&call.name, &call.arguments)
}

/// OpenRouter streams the text of one detail in pieces, and its signature after them. It wants each
/// detail back whole.
fn add_detail(known: &mut Vec<Value>, piece: &Value) {
    let field = match text(&piece["type"]) {
        "reasoning.text" => "text",
        "reasoning.summary" => "summary",
        _ => return known.push(piece.clone()),
    };
    let continues = |last: &&mut Value| {
        last["type"] == piece["type"]
            && (piece["index"].is_null() || last["index"] == piece["index"])
            && text(&last["signature"]).is_empty()
    };
    let Some(last) = known.last_mut().filter(continues) else { return known.push(piece.clone()) };
    for (key, value) in piece.as_object().into_iter().flatten() {
        match &mut last[key] {
            Value::String(so_far) if key == field => so_far.push_str(text(value)),
            own if own.is_null() || *own == "" => *own = value.clone(),
            _ => {}
        }
    }
}

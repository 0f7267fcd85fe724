//! Ollama's own API. `scripts/real-model` runs the real one.

use super::*;

pub(super) fn check(request: &Value) -> Verdict {
    only_fields(request, "messages model options shift stream think tools truncate")?;
    only_fields(&request["options"], "num_ctx num_predict temperature top_p")?;
    // It would not refuse these, but lose the start of the prompt.
    require(
        request["truncate"] == false && request["options"]["num_ctx"].is_u64(),
        "silently truncated",
    )?;
    require(
        request["think"].is_null() || request["think"].is_boolean(),
        "think value is not supported",
    )?;
    for message in items(&request["messages"]) {
        only_fields(message, "content images role thinking tool_call_id tool_calls tool_name")?;
        require(message["content"].is_string(), "cannot unmarshal into content of type string")?;
        let mut calls = items(&message["tool_calls"]).iter();
        require(
            calls.all(|call| call["function"]["arguments"].is_object()),
            "cannot unmarshal arguments",
        )?;
    }
    Ok(())
}

pub(super) fn reply(output: &Output) -> Reply {
    let calls = output.calls.iter();
    let calls = calls
        .map(|(name, arguments)| json!({ "function": { "name": name, "arguments": arguments } }));
    let lines = [
        json!({ "message": { "role": "assistant", "content": "", "thinking": THOUGHT }, "done": false }),
        json!({ "message": { "content": output.text, "tool_calls": Vec::from_iter(calls) }, "done": false }),
        json!({ "done": true, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 7 }),
    ];
    stream("application/x-ndjson", lines.map(|line| format!("{line}\n")).concat())
}

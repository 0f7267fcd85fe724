//! What a model of the catalog is sent, so that it has nothing to refuse.

use super::*;

const OPUS: &str = "anthropic/claude-opus-5-6";

fn thinking_blocks(hosted: &Hosted) -> usize {
    hosted.world.model.sent().matches("\"signature\"").count()
}

/// Has an MCP server with these tools, each of which answers with its arguments.
fn with_tools(world: World, tools: Value) -> World {
    let script = format!(
        "require('readline').createInterface(process.stdin).on('line', line => {{
           const {{ id, method, params }} = JSON.parse(line);
           const result = {{
             initialize: {{ protocolVersion: params?.protocolVersion, capabilities: {{ tools: {{}} }},
                           serverInfo: {{ name: 'barn', version: '1' }} }},
             'tools/list': {{ tools: {tools} }},
             'tools/call': {{ content: [{{ type: 'text', text: JSON.stringify(params?.arguments) }}] }},
           }}[method];
           const reply = result ? {{ result }} : {{ error: {{ code: -32601, message: method }} }};
           if (id !== undefined) console.log(JSON.stringify({{ jsonrpc: '2.0', id, ...reply }}));
         }});"
    );
    world.with(
        json!({ "mcp": { "servers": { "barn": { "command": "node", "args": ["-e", script] } } } }),
    )
}

#[test]
fn claudes_thinking_goes_back_until_what_it_is_bound_to_changes() {
    for model in [OPUS, "openrouter/anthropic/claude-opus-5.5"] {
        let hosted = Hosted::new(model).thinking("high");
        hosted.complete([list_files()]);
        hosted.complete([]);
        assert_eq!(thinking_blocks(&hosted), 2, "{model}");
        let stored = hosted.world.history();

        hosted.world.write("MEMORY.md", "The bay mare is called Juniper.");
        hosted.complete([list_files()]);
        assert_eq!(thinking_blocks(&hosted), 1, "{model}");
        assert_eq!(hosted.world.history()[..stored.len()], stored);

        let hosted =
            hosted.with(|world| world.with_settings("pi", json!({ "keepRecentTokens": 200 })));
        assert_has(&hosted.world.run("/compact").answer(), &["Compacted"]);
        hosted.complete([]);
        assert_eq!(thinking_blocks(&hosted), 0, "{model}");
    }
}

#[test]
fn claudes_thinking_outlasts_a_search_for_tools() {
    let tool =
        |number| json!({ "name": format!("feed_{number}"), "inputSchema": { "type": "object" } });
    let hosted = Hosted::new(OPUS)
        .with(|world| with_tools(world, (0..30).map(tool).collect()).with_limit("directTools", 20));
    let search = Intent::Call(vec![("tool_search", json!({ "query": "feed_7" }))]);
    let turn = hosted.complete([search, Intent::Call(vec![("barn__feed_7", json!({}))])]);
    assert_eq!(turn.calls()[1].output(), "{}");
    let requests = hosted.world.model.requests();
    assert_ne!(requests[0]["tools"], requests[1]["tools"]);
}

#[test]
fn a_model_that_thinks_by_default_streams_its_reasoning() {
    let turn = Hosted::new(OPUS).complete([]);
    assert_eq!(column(&turn.events("reasoning"), "text"), json!(["Let me think."]));

    let hosted = Hosted::new("anthropic/claude-opus-4-6").thinking("low");
    hosted.complete([]);
    assert_eq!(hosted.world.model.last_request()["thinking"]["display"], "summarized");
}

#[test]
fn a_summary_asks_for_no_more_than_the_model_can_write() {
    for (model, limit) in [(OPUS, "max_tokens"), ("openai/gpt-4o", "max_output_tokens")] {
        let hosted = Hosted::new(model);
        hosted.complete([]);
        hosted.complete([]);
        assert_has(&hosted.world.run("/compact").answer(), &["Compacted"]);
        assert_eq!(hosted.server.lock().refusals, [""; 0]);
        assert!(hosted.world.model.last_request()[limit].is_u64());
    }
}

#[test]
fn a_built_in_model_compacts_before_its_window_is_full() {
    let hosted = Hosted::new("openai/gpt-4o");
    hosted.complete([]);
    let usage = json!({ "input_tokens": 120_000, "output_tokens": 1 });
    let message =
        json!({ "type": "message", "content": [{ "type": "output_text", "text": "Full." }] });
    let full = json!({ "type": "response.completed", "response": { "usage": usage, "output": [message] } });
    hosted.play([Intent::Fail(Reply::events([full]))]).answer();
    assert_eq!(hosted.complete([]).events("compaction")[0]["trigger"], "threshold");
}

#[test]
fn mistral_takes_another_models_calls_and_a_message_after_a_failed_turn() {
    let hosted = Hosted::new("openai/gpt-5.5");
    hosted.play([list_files(), Intent::Fail(refusal(401, "no"))]).assert_failed(
        1,
        "auth_failed",
        &[],
    );
    let stored = hosted.world.history();
    hosted.switch_to("mistral/mistral-large-latest");
    let turn = hosted.complete([list_files()]);
    let request = hosted.world.model.last_request();
    assert_eq!(
        column(request["messages"].as_array().unwrap(), "role"),
        json!(["system", "user", "assistant", "tool", "assistant", "user", "assistant", "tool"])
    );
    assert_eq!(request["messages"][6]["content"][0]["thinking"][0]["text"], "Let me think.");
    assert!(!turn.events("reasoning").is_empty());
    assert_eq!(hosted.world.history()[..stored.len()], stored);
}

#[test]
fn deepseek_gets_reasoning_content_on_another_models_calls() {
    let hosted = Hosted::new("openai/gpt-4o");
    hosted.complete([list_files()]);
    hosted.switch_to("deepseek/deepseek-v4-pro");
    hosted.complete([list_files()]);
    let messages = &hosted.world.model.last_request()["messages"];
    assert_eq!([2, 6].map(|at| &messages[at]["reasoning_content"]), [" ", "Let me think."]);
}

#[test]
fn a_fallback_takes_over_in_the_middle_of_another_models_calls() {
    for fallback in ["google/gemini-3.5-flash", "anthropic/claude-haiku-4-5", "moonshot/kimi-k2.6"]
    {
        let chain = json!({ "model": { "primary": "openai/gpt-5.5", "fallbacks": [fallback] } });
        let hosted =
            Hosted::new("openai/gpt-5.5").thinking("high").with(|world| world.with_defaults(chain));
        let turn = hosted.complete([list_files(), Intent::Fail(refusal(402, "pay")), list_files()]);
        assert_eq!(turn.result()["model"], fallback);
    }
}

#[test]
fn openrouter_gets_its_reasoning_details_back_and_cache_marks_for_claude() {
    let hosted = Hosted::new("openrouter/anthropic/claude-opus-5.5");
    hosted.complete([list_files(), list_files()]);
    let request = hosted.world.model.last_request();
    let messages = request["messages"].as_array().unwrap();
    assert_eq!(messages[2]["reasoning_details"][0]["text"], "Let me think.");
    let is_marked = |message: &Value| message["content"][0]["cache_control"]["type"] == "ephemeral";
    assert_eq!(
        Vec::from_iter(messages.iter().map(is_marked)),
        [true, false, false, true, false, true]
    );
}

#[test]
fn a_tool_with_a_choice_at_its_schemas_root_is_usable_and_still_checked() {
    let by =
        |name: &str| json!({ "properties": { name: { "type": "string" } }, "required": [name] });
    let tools = json!([{ "name": "find", "inputSchema": { "anyOf": [by("id"), by("name")] } }]);
    let hosted = Hosted::new(OPUS).with(|world| with_tools(world, tools));
    let calls = vec![("barn__find", json!({ "name": "Juniper" })), ("barn__find", json!({}))];
    let results = hosted.complete([Intent::Call(calls)]).calls();
    assert_has(results[0].output(), &["Juniper"]);
    results[1].assert_refused(&["are wrong"]);
    assert_has(&hosted.world.model.sent(), &["Give one of these sets: id; or name."]);
}

#[test]
fn a_thinking_level_becomes_the_nearest_that_the_model_has() {
    for (model, level, pointer, sent) in [
        ("openai/gpt-5.5", "max", "/reasoning/effort", Some("xhigh")),
        ("openai/gpt-5.5", "minimal", "/reasoning/effort", Some("low")),
        ("anthropic/claude-opus-4-6", "xhigh", "/output_config/effort", Some("high")),
        ("deepseek/deepseek-v4-pro", "low", "/reasoning_effort", Some("high")),
        ("openai/gpt-4o", "high", "/reasoning", None),
    ] {
        let hosted = Hosted::new(model).thinking(level);
        assert_has(&hosted.complete([]).notices(), &[model, level]);
        let request = hosted.world.model.last_request();
        assert_eq!(request.pointer(pointer).map(|own| own.as_str().unwrap()), sent);
        assert_eq!(hosted.world.ask(&["status"])["thinking"], sent.unwrap_or("off"));
    }
}

#[test]
fn a_setting_that_the_model_refuses_is_left_out_with_one_notice() {
    let settings = json!({ "temperature": 0.5, "requireTool": true });
    let hosted = Hosted::new(OPUS).with(|world| world.with_settings("pi", settings));
    assert_has(
        &hosted.complete([list_files()]).notices(),
        &["takes no temperature", "cannot be made to call"],
    );
    assert_eq!(hosted.complete([]).notices(), "");

    hosted.switch_to("openai/gpt-4o");
    hosted.complete([]);
    let request = hosted.world.model.last_request();
    assert_eq!(
        (&request["temperature"], &request["tool_choice"]),
        (&json!(0.5), &json!("required"))
    );
}

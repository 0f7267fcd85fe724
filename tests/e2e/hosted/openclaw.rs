//! OpenClaw's settings for providers and models.

use super::*;

fn with_row(row: Value) -> World {
    let mut whole = json!({ "id": "m" });
    whole.as_object_mut().unwrap().extend(row.as_object().unwrap().clone());
    World::new().with_provider(json!({ "models": [whole] }))
}

/// The second request of a turn with reasoning and a call, which must draw no warning.
fn sent(world: World, level: &str) -> Value {
    let world = world.with_defaults(json!({ "thinkingDefault": level }));
    let turn = world.play([
        Reply::Whole(vec![Part::Reasoning("Hmm."), Part::call("ls", json!({}))]),
        say("done"),
    ]);
    turn.answer();
    assert_lacks(&turn.stderr, "ignoring");
    world.model.last_request()
}

#[test]
fn compat_sets_the_same_rows_as_the_catalog() {
    for (compat, pointer, expected) in [
        (json!({ "supportsDeveloperRole": true }), "/messages/0/role", json!("developer")),
        (json!({ "supportsReasoningEffort": false }), "/reasoning_effort", Value::Null),
        (json!({ "supportsUsageInStreaming": false }), "/stream_options", Value::Null),
        (json!({ "supportsTools": false }), "/tools", Value::Null),
        (
            json!({ "maxTokensField": "max_completion_tokens" }),
            "/max_completion_tokens",
            json!(900),
        ),
        (
            json!({ "supportedReasoningEfforts": ["low", "medium"] }),
            "/reasoning_effort",
            json!("medium"),
        ),
        (json!({ "reasoningEffortMap": { "high": "deep" } }), "/reasoning_effort", json!("deep")),
        (json!({ "thinkingFormat": "qwen" }), "/enable_thinking", json!(true)),
        (
            json!({ "thinkingFormat": "qwen-chat-template" }),
            "/chat_template_kwargs/enable_thinking",
            json!(true),
        ),
        (json!({ "thinkingFormat": "together" }), "/reasoning/enabled", json!(true)),
        (json!({ "thinkingFormat": "zai" }), "/thinking/type", json!("enabled")),
        (json!({ "requiresToolResultName": true }), "/messages/3/name", json!("ls")),
        (
            json!({ "requiresThinkingAsText": true }),
            "/messages/2/content",
            json!("<thinking>\nHmm.\n</thinking>"),
        ),
        (json!({ "requiresStringContent": true }), "/messages/2/content", json!("")),
        (json!({ "strictMessageKeys": true }), "/messages/2/reasoning_content", Value::Null),
        (
            json!({ "cacheControlFormat": "anthropic" }),
            "/messages/0/content/0/cache_control/type",
            json!("ephemeral"),
        ),
        (
            json!({ "unsupportedToolSchemaKeywords": ["required"] }),
            "/tools/0/function/parameters/required",
            Value::Null,
        ),
        (json!({ "openRouterRouting": { "zdr": true } }), "/provider/zdr", json!(true)),
        (
            json!({ "vercelGatewayRouting": { "only": ["a"] } }),
            "/providerOptions/gateway/only/0",
            json!("a"),
        ),
        (json!({ "zaiToolStream": true }), "/tool_stream", json!(true)),
    ] {
        let at = |compat| {
            let request = sent(with_row(json!({ "maxTokens": 900, "compat": compat })), "high");
            request.pointer(pointer).cloned().unwrap_or_default()
        };
        assert_ne!(at(json!({})), expected, "{compat}");
        assert_eq!(at(compat.clone()), expected, "{compat}");
    }
}

#[test]
fn the_config_overrides_a_built_in_row_and_a_wrong_value_names_its_key() {
    let gpt =
        |compat: Value| json!({ "models": { "providers": { "openai": { "compat": compat } } } });
    let hosted = Hosted::new("openai/gpt-4o")
        .with(|world| world.with(gpt(json!({ "supportsPromptCacheKey": false }))));
    hosted.complete([]);
    assert_eq!(hosted.world.model.last_request().get("prompt_cache_key"), None);
    let world = hosted.world.with(gpt(json!({ "thinkingFormat": "loud" })));
    world.run("go").assert_failed(
        2,
        "invalid_config",
        &["openai.compat", "thinkingFormat", "qwen"],
    );
}

#[test]
fn a_thinking_level_map_renames_levels_and_takes_some_away() {
    let map = json!({ "thinkingLevelMap": { "off": "none", "high": "deep", "xhigh": null, "max": null } });
    for (level, effort) in [("off", "none"), ("low", "low"), ("max", "deep")] {
        assert_eq!(sent(with_row(map.clone()), level)["reasoning_effort"], effort);
    }
}

#[test]
fn the_names_of_built_in_providers_apis_are_understood() {
    for (api, model) in [
        ("ollama", "qwen3"),
        ("google-generative-ai", "gemini-3.5-flash"),
        ("azure-openai-responses", "gpt-5.4"),
    ] {
        let hosted = Hosted::new(&format!("local/{model}"))
            .with(|world| world.with_provider(json!({ "api": api })));
        hosted.complete([list_files()]);
    }
}

#[test]
fn a_providers_timeout_ends_a_request_and_outranks_the_limit_on_silence() {
    let world = World::new()
        .with_provider(json!({ "timeoutSeconds": 1 }))
        .with_limit("modelIdleMs", 1)
        .with_settings("pi", json!({ "retries": 0 }));
    let turn = world.play([Reply::Stalled(Vec::new())]);
    turn.assert_failed(1, "provider_unavailable", &["1 s (models.providers.local.timeoutSeconds)"]);
}

#[test]
fn an_agents_compaction_settings_are_obeyed() {
    let first_kept = |compaction: Value| {
        let world = with_row(json!({ "contextWindow": 40_000 }))
            .with_defaults(json!({ "compaction": compaction }));
        world.model.answers(|request| match request["tools"].is_null() {
            true => say("the gist"),
            false => say(&"neigh ".repeat(3_000)),
        });
        let reports = (0..10).flat_map(|turn| {
            world.run("go").events("compaction").into_iter().map(move |own| (turn, own))
        });
        reports.map(|(turn, report)| (turn, report["first_kept"].as_u64().unwrap())).next()
    };
    let (turn, kept) = first_kept(json!({})).unwrap();
    assert_eq!(first_kept(json!({ "enabled": false })), None);
    assert!(first_kept(json!({ "reserveTokens": 1_000 })).unwrap().0 > turn);
    assert_eq!(
        first_kept(json!({ "reserveTokens": 1_000, "reserveTokensFloor": 20_000 })),
        Some((turn, kept))
    );
    assert!(first_kept(json!({ "keepRecentTokens": 100 })).unwrap().1 > kept);
}

//! The jail, and the model proxy that is its one way out.

use super::*;

/// With Codex's own sandbox off, only the jail is left.
fn unsandboxed() -> World {
    with_policy(on_codex(), json!({ "sandbox": "danger-full-access" }))
}

/// A command that posts to the bridge with the token that it finds in Codex's environment.
fn post(route: &str, body: Value) -> Reply {
    let script = format!(
        "fetch(process.env.HEADSTALL_BRIDGE + '{route}', {{ method: 'POST', body: JSON.stringify({body}), \
         headers: {{ 'x-headstall-token': process.env.HEADSTALL_TOKEN }}, signal: AbortSignal.timeout(2000) }})\
         .then(reply => reply.text()).then(console.log, () => console.log('no answer'))"
    );
    let command = format!(
        "export $(grep -az ^HEADSTALL_ /proc/$PPID/environ | tr '\\0' ' '); node <<'E'\n{script}\nE"
    );
    uses("exec_command", json!({ "cmd": command, "yield_time_ms": 30_000 }))
}

#[test]
fn the_shell_reads_neither_the_key_nor_a_file_outside_and_reaches_no_network() {
    let world = unsandboxed();
    std::fs::write(world.root().join("diary"), "dear diary").unwrap();
    let (root, port) = (world.root().display(), world.model.address().port());
    let (start, end) = KEY.split_at(8);
    let command = format!(
        "cat {root}/diary {root}/home/headstall.json; env; \
         grep -las '{start}''{end}' /proc/[0-9]*/{{environ,cmdline}} -r ~ || echo no key; \
         : </dev/tcp/127.0.0.1/{port} || echo no network"
    );
    world.model.will([shell(&command), say("done")]);
    Running::start(world.turn("go").env("OPENAI_API_KEY", KEY)).finish().answer();
    let told = last_output(&world.model.last_request());
    assert_has(
        &told,
        &["diary: No such file", "headstall.json: No such file", "no key", "no network"],
    );
    assert_lacks(&told, "HEADSTALL_TOKEN");
    assert_eq!(world.model.last_header("authorization").unwrap(), format!("Bearer {KEY}"));
    assert_eq!(world.model.last_header("x-headstall-token"), None);
}

#[test]
fn the_token_buys_only_inference_on_the_turns_models() {
    let world = unsandboxed();
    let cases = [
        ("/model/responses", json!({ "model": "gpt-9", "stream": true }), "extraModels"),
        (
            "/model/responses",
            json!({ "model": "gpt-5.5", "tools": [{ "type": "web_search" }] }),
            "hostedTools",
        ),
        ("/model/images/generations", json!({}), "hostedTools"),
        ("/model/alpha/search", json!({ "model": "gpt-5.5" }), "hostedTools"),
        ("/model/files", json!({}), "no such route"),
        ("/relay", json!({ "hook_event_name": "Stop" }), "no answer"),
    ];
    for (route, body, says) in &cases {
        assert_has(&step(&world, post(route, body.clone())).1, &[says]);
    }
    assert_eq!(world.model.requests().len(), 2 * cases.len());
}

#[test]
fn requests_count_against_the_turns_limit() {
    let world = on_codex().with_limit("turnModelRequests", 2);
    world.model.answers(|_| shell("true"));
    world.run("go").assert_failed(1, "limit_exceeded", &["turnModelRequests"]);
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn requests_are_captured_byte_for_byte_beside_the_wire_traffic() {
    let world = on_codex().with_entry("codex", json!({ "captureRequests": true })).with_hooks(
        "a",
        "llm_input llm_output",
        "conversation",
        json!({ "act": "pass" }),
    );
    let turn = world.play([say("hé")]);
    assert_eq!(turn.log_of("a"), ["llm_input openai/gpt-5.5 Some(2)", "llm_output 7 hé"]);
    assert_eq!(steps(&world, "model_request_body")[0]["body"], world.model.last_body());
    assert_eq!(steps(&world, "model_request")[0]["left_out"], json!([]));
    step(&world, shell("true"));
    assert_has(
        &column(&steps(&world, "program"), "line").to_string(),
        &["thread/start", "hooks/list", "hook/started", "turn/completed"],
    );
}

#[test]
fn a_generated_image_is_delivered_even_with_no_text() {
    let world = on_codex().with_entry("codex", json!({ "hostedTools": ["image_generation"] }));
    let png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
    let drawn = Reply::status(200, json!({ "created": 1, "data": [{ "b64_json": png }] }));
    let turn = world.play([
        uses("image_gen.imagegen", json!({ "prompt": "a pony" })),
        drawn,
        Reply::Whole(Vec::new()),
    ]);
    assert_eq!(turn.answer(), "");
    let file = std::fs::read(turn.result()["files"][0]["path"].as_str().unwrap()).unwrap();
    assert_eq!(&file[1..4], b"PNG");
    assert_eq!(world.model.last_header("x-openai-actor-authorization"), None);
}

fn searching(model: &str) -> World {
    on_codex()
        .with_defaults(json!({ "model": model }))
        .with_entry("codex", json!({ "hostedTools": ["web_search"] }))
}

#[test]
fn a_search_that_opened_a_page_can_be_replayed() {
    let world = searching("openai/gpt-5.5");
    let action = json!({ "type": "open_page", "url": "https://example.com/oats" });
    let search =
        json!({ "type": "web_search_call", "id": "ws_1", "status": "completed", "action": action });
    world.play([Reply::Whole(vec![Part::Item(search), Part::Text("Found.".into())])]).answer();
    assert_eq!(world.play([say("hi")]).answer(), "hi");
    assert_has(&sent(&world), &["https://example.com/oats", r#"{"type":"web_search""#]);
}

#[test]
fn current_models_search_through_a_route_of_its_own() {
    for model in [CODE_MODE, "openai/gpt-6.3-astra"] {
        let world = searching(model);
        let script =
            r#"text(await tools.web__run({ open: [{ ref_id: "https://example.com/oats" }] }))"#;
        let found = Reply::status(200, json!({ "output": "Oats are good.", "results": [] }));
        assert_eq!(world.play([custom("exec", script), found, say("hi")]).answer(), "hi");
        assert_eq!(
            world.model.requests()[1]["commands"]["open"][0]["ref_id"],
            "https://example.com/oats"
        );
        assert_has(&last_output(&world.model.last_request()), &["Oats are good."]);
    }
}

//! The host's tools, called by Codex.

use super::*;

const ALL_HOOKS: &str = "before_tool_call on_tool_result after_tool_call";

/// Each of two calls ends only once the other has started.
fn meeting(own: &str, other: &str) -> Value {
    json!({ "command": format!("touch {own}; until [ -e {other} ]; do sleep 0.01; done; echo met {other}") })
}

fn with_file_tools() -> World {
    on_codex().with_settings("codex", json!({ "spareFileTools": true }))
}

fn with_servers(world: World) -> World {
    let server = |tool| json!({ "command": npm_program("mcp-server-everything"), "toolFilter": { "include": [tool] } });
    world
        .with(json!({ "mcp": { "servers": { "far": server("get-sum"), "near": server("echo") } } }))
        .with(json!({ "mcp": { "servers": { "near": { "catalogMode": "direct-only" } } } }))
}

#[test]
fn calls_run_together_and_pass_each_hook_once_directly_and_in_code_mode() {
    let (a, b) = (meeting("a", "b"), meeting("b", "a"));
    let script = format!(
        "text((await Promise.all([tools.headstall__exec({a}), tools.headstall__exec({b})])).join())"
    );
    let direct = Reply::Whole(vec![function("headstall.exec", a), function("headstall.exec", b)]);
    for (model, reply) in [("openai/gpt-5.5", direct), (CODE_MODE, custom("exec", &script))] {
        let world = with_file_tools().with_defaults(json!({ "model": model })).with_hooks(
            "a",
            ALL_HOOKS,
            "rewrite",
            json!({ "act": "pass" }),
        );
        let (turn, _) = step(&world, reply);
        assert_has(&sent(&world), &["met a", "met b"]);
        let mut seen = Vec::from_iter(turn.log_of("a").iter().map(|line| &line[..6]));
        seen.sort();
        assert_eq!(seen, ["after ", "after ", "before", "before", "on_too", "on_too"], "{model}");
    }
}

#[test]
fn a_searchable_tool_is_found_and_a_direct_one_is_always_shown() {
    let world = with_servers(on_codex());
    let search = item(
        json!({ "type": "tool_search_call", "execution": "client", "arguments": { "query": "sum" } }),
    );
    let turn = world.play([
        Reply::Whole(vec![search]),
        uses("headstall.far__get-sum", json!({ "a": 2, "b": 3 })),
        uses("headstall_direct.near__echo", json!({ "message": "oats" })),
        say("done"),
    ]);
    assert_has(&format!("{:?}", turn.calls()), &["is 5", "Echo: oats"]);
    let requests = world.model.requests();
    assert_has(&requests[0]["tools"].to_string(), &["headstall_direct", "near__echo", "ask_user"]);
    assert_lacks(&requests[0].to_string(), "far__get-sum");
    assert_has(&requests[1].to_string(), &["far__get-sum"]);

    world.run("/model openai/gpt-5.2").answer();
    world.play([say("hi")]).answer();
    assert_has(&world.model.last_request()["tools"].to_string(), &["far__get-sum"]);
}

#[test]
fn in_code_mode_a_direct_tool_stays_out_of_scripts() {
    let world = with_servers(on_codex()).with_defaults(json!({ "model": CODE_MODE }));
    let (_, told) = step(&world, custom("exec", "text(Object.keys(tools).join())"));
    assert_has(&told, &["far__get_sum"]);
    assert_lacks(&told, "near__echo");
    assert_has(
        &step(&world, uses("headstall_direct.near__echo", json!({ "message": "oats" }))).1,
        &["Echo: oats"],
    );
}

#[test]
fn file_tools_are_offered_only_in_place_of_the_shell() {
    // More tools would overflow a trajectory's line.
    let world = on_codex()
        .with(json!({ "tools": { "deny": ["cron", "group:sessions", "agents_list", "pdf"] } }));
    world.play([say("hi")]).answer();
    let started = rpcs(&world, "thread/start");
    let offered = column(started[0]["dynamicTools"][0]["tools"].as_array().unwrap(), "name");
    assert_eq!(offered, json!(["exec", "message", "ask_user", "process"]));

    // This model cannot search, so it is shown all.
    let world = on_codex().with(json!({ "tools": { "deny": ["exec"] } }));
    let world = world.with_defaults(json!({ "model": "openai/gpt-5.2" }));
    world.play([say("hi")]).answer();
    let shown = world.model.last_request()["tools"].to_string();
    for tool in ["read", "write", "edit", "grep", "find", "ls"] {
        assert_has(&shown, &[&format!(r#""name":"{tool}""#)]);
    }
}

#[test]
fn a_malformed_call_and_an_image_go_back_to_the_model() {
    let world = with_file_tools();
    assert_has(
        &step(&world, uses("headstall.read", json!({ "path": 5 }))).1,
        &["arguments for `read` are wrong"],
    );
    world.write("pony.gif", GIF);
    assert_has(
        &step(&world, uses("headstall.read", json!({ "path": "pony.gif" }))).1,
        &["data:image/"],
    );
}

#[test]
fn with_the_message_tool_mode_only_its_messages_are_seen() {
    let world = on_codex().with(json!({ "messages": { "visibleReplies": "message_tool" } }));
    let turn =
        world.play([uses("headstall.message", json!({ "text": "for you" })), say("private")]);
    assert_eq!(turn.answer(), "for you");
    assert_lacks(&turn.stdout, "ivate");
}

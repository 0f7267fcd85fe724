//! Tools from the MCP project's own test server, over both transports.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::Arc;

use headstall::{Config, Home, Host, TenantId, TurnRequest, Unattended};

use crate::support::*;

fn with_server(world: World, name: &str, server: Value) -> World {
    world.with(json!({ "mcp": { "servers": { name: server } } }))
}

fn everything(more: Value) -> World {
    let server = json!({ "command": npm_program("mcp-server-everything"), "args": ["stdio"] });
    with_server(with_server(World::new(), "all", server), "all", more)
}

fn offered(request: &Value) -> Vec<&str> {
    let names = request["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["function"]["name"].as_str().unwrap());
    names.filter(|name| name.contains("__") || *name == "tool_search").collect()
}

#[test]
fn a_jailed_server_serves_tools_and_a_hook_blocks_one() {
    let world =
        everything(json!({})).with_rules(json!([{ "tool": "all__get-env", "action": "deny" }]));
    let [echo, sum, wrong, blocked] = world.calls([
        ("all__echo", json!({ "message": "oats" })),
        ("all__get-sum", json!({ "a": 2, "b": 3 })),
        ("all__get-sum", json!({ "a": "two" })),
        ("all__get-env", json!({})),
    ]);
    assert_has(&format!("{} {}", echo.output(), sum.output()), &["Echo: oats", "5"]);
    wrong.assert_refused(&["arguments for `all__get-sum` are wrong"]);
    blocked.assert_refused(&["Blocked by tool-policy"]);
}

#[test]
fn a_server_gets_only_its_own_variables_and_its_token_is_withheld() {
    let world =
        everything(json!({ "env": { "FEED": "oats & hay", "API_TOKEN": "${BARN_TOKEN}" } }));
    world.model.will([call("all__get-env", json!({})), say("done")]);
    let turn = Running::start(world.turn("go").env("BARN_TOKEN", "a-token-for-the-barn")).finish();
    let variables: Value = serde_json::from_str(turn.calls()[0].output()).unwrap();
    assert_eq!(
        ["FEED", "API_TOKEN", "HOME"].map(|name| &variables[name]),
        ["oats & hay", "[key withheld]", "/run/home"]
    );
    assert_lacks(&variables.to_string(), "HEADSTALL");
    assert_eq!(variables.get("BARN_TOKEN"), None);
}

#[test]
fn a_servers_image_reaches_the_model_and_the_user() {
    let world = everything(json!({}));
    let turn = world.play([call("all__get-tiny-image", json!({})), Reply::Whole(Vec::new())]);
    assert_eq!(
        (turn.answer(), &turn.result()["files"][0]["media_type"]),
        (String::new(), &json!("image/png"))
    );
    assert_has(&world.model.last_request().to_string(), &["data:image/png;base64,"]);
}

#[test]
fn filters_and_an_agents_lists_narrow_the_tools() {
    let world = everything(
        json!({ "toolFilter": { "include": ["echo", "get-s*"], "exclude": ["*content"] } }),
    )
    .with(json!({ "agents": { "list": [{ "id": "main", "tools": { "deny": ["all__echo"] } }] } }));
    world.call("all__echo", json!({ "message": "x" })).assert_refused(&["There is no tool"]);
    assert_eq!(offered(&world.model.last_request()), ["all__get-sum"]);
}

#[test]
fn a_large_catalog_is_searched_and_what_is_found_stays_loaded() {
    let direct = json!({
        "command": npm_program("mcp-server-everything"),
        "toolFilter": { "include": ["echo"] },
        "catalogMode": "direct-only",
    });
    let world = with_server(everything(json!({})), "near", direct).with_limit("directTools", 3);
    let search = call("tool_search", json!({ "query": "sum of two numbers", "limit": 1 }));
    let turn = world.play([search, call("all__get-sum", json!({ "a": 1, "b": 2 })), say("3")]);
    assert_has(turn.calls()[0].output(), &["- all__get-sum: "]);
    let requests = world.model.requests();
    assert_eq!(offered(&requests[0]), ["near__echo", "tool_search"]);
    assert_has(&requests[0]["messages"][0].to_string(), &["from MCP server `all`"]);
    world.play([say("hi")]).answer();
    for request in [&requests[1], &world.model.last_request()] {
        assert_eq!(offered(request), ["all__get-sum", "near__echo", "tool_search"]);
    }
    let world = world.with(json!({ "tools": { "toolSearch": false } }));
    world.play([say("hi")]).answer();
    assert!(offered(&world.model.last_request()).len() > 10);
}

#[test]
fn a_call_that_takes_too_long_is_given_up() {
    let slow = json!({ "duration": 600, "steps": 1 });
    let world = everything(json!({ "requestTimeoutMs": 50 }));
    world.call("all__trigger-long-running-operation", slow).assert_refused(&["requestTimeoutMs"]);
}

#[test]
fn a_server_that_is_missing_broken_or_silent_costs_only_its_own_tools() {
    let shell = |script: &str| json!({ "command": "sh", "args": ["-c", script] });
    let world = everything(json!({}));
    let peek = format!("cat {} >&2", world.config_file().display());
    let servers = [
        ("missing", json!({ "command": "no-such-server" }), "there is no program `no-such-server`"),
        ("nosy", shell(&peek), "No such file"),
        (
            "silent",
            json!({ "command": "sleep", "args": ["600"], "connectionTimeoutMs": 50 }),
            "connectionTimeoutMs",
        ),
        ("old", json!({ "url": world.site.url(), "transport": "sse" }), "400"),
    ];
    let world = servers
        .iter()
        .fold(world, |world, (name, server, _)| with_server(world, name, server.clone()));
    let turn = world.play([call("all__echo", json!({ "message": "x" })), say("done")]);
    turn.calls()[0].output();
    for ((name, _, cause), notice) in servers.iter().zip(turn.notices().lines()) {
        assert_has(notice, &[&format!("MCP server `{name}`"), cause]);
    }
    assert_eq!(turn.events("notice").len(), servers.len());
}

#[test]
fn streamable_http_works_too() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut server = Command::new(npm_program("mcp-server-everything"));
    server
        .arg("streamableHttp")
        .env("PORT", port.to_string())
        .env("PATH", search_path())
        .stdin(Stdio::null());
    let _server = Running::start(&mut server);
    wait_until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    let remote =
        json!({ "url": format!("http://127.0.0.1:{port}/mcp"), "headers": { "x-barn": "1" } });
    let world = with_server(World::new(), "far away", remote);
    assert_has(
        world.call("far_away__echo", json!({ "message": "oats" })).output(),
        &["Echo: oats"],
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_keeps_its_own_server_until_it_is_reset() {
    let node = which::which_in("node", Some(search_path()), "/").unwrap();
    let words = json!([
        "-c",
        "echo started >>starts; exec \"$@\"",
        "sh",
        node,
        npm_program("mcp-server-everything")
    ]);
    let server = json!({ "command": "sh", "args": words, "cwd": "${workspaceFolder}" });
    let world = with_server(World::new(), "all", server);
    world.model.answers(|_| say("hi"));
    let config = Config::load(world.config_file()).unwrap();
    let host =
        Host::builder(Home::open(world.home()).unwrap()).config(config).build().await.unwrap();
    for (session, text, starts) in
        [("a", "hi", 1), ("a", "hi", 1), ("b", "hi", 2), ("a", "/new", 2), ("a", "hi", 3)]
    {
        let request =
            TurnRequest::new(text).session(session.parse().unwrap()).workspace(world.workspace());
        let _ = host.tenant(TenantId::local()).run(request, Arc::new(Unattended)).await;
        assert_eq!(world.read("starts").unwrap().lines().count(), starts);
    }
}

#[test]
fn a_server_that_dies_in_a_call_has_its_last_words_shown() {
    let node = which::which_in("node", Some(search_path()), "/").unwrap();
    let script = "sed -u '/tools.call/Q' | \"$@\"; echo out of oats >&2";
    let words = json!(["-c", script, "sh", node, npm_program("mcp-server-everything")]);
    let world = with_server(World::new(), "all", json!({ "command": "sh", "args": words }));
    world.call("all__echo", json!({ "message": "x" })).assert_refused(&["out of oats"]);
}

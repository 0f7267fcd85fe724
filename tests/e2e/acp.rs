//! The `acp` harness: on the real OpenCode, and on a small agent for what that never asks.

use headstall::scripted::{ScriptedModel, Step};

use crate::support::*;

fn on_opencode() -> World {
    World::new().on_opencode()
}

fn on_puppet(always_asks: bool) -> World {
    let script = include_str!("../counterparts/acp-agent.js");
    let agent = json!({ "program": "node", "args": ["--eval", script], "alwaysAsks": always_asks });
    World::new()
        .with_defaults(json!({ "model": "acp/default", "runtime": { "type": "acp", "acp": { "agent": "Puppet" } } }))
        .with_entry("acp", json!({ "programs": { "node": {} }, "config": { "agents": { "puppet": agent } } }))
}

/// The outcome of each of the puppet's requests.
#[track_caller]
fn perform(world: &World, steps: Value) -> Value {
    serde_json::from_str(&world.run(&steps.to_string()).answer()).unwrap()
}

fn asking(call: Value) -> Value {
    let option = |kind| json!({ "optionId": kind, "kind": kind, "name": kind });
    let options = ["allow_always", "allow_once", "reject_once"].map(option);
    json!(["session/request_permission", { "toolCall": call, "options": options }])
}

fn without_secrets(world: World) -> World {
    world.with_rules(json!([{ "match": "secret", "action": "deny", "reason": "private" }]))
}

#[test]
fn opencode_calls_a_dynamic_tool_and_its_own_and_a_later_process_resumes() {
    let world = on_opencode().with_provider(json!({ "apiKey": "sk-the-providers-own-key" }));
    world.write("AGENTS.md", "Mind the gate.");
    let turn = world.play([
        Reply::Whole(vec![Part::Text("Looking.".into()), Part::call("headstall_ls", json!({}))]),
        call("bash", json!({ "command": "echo the-$((6*7))nd; env" })),
        say("done"),
    ]);
    assert_eq!((turn.answer(), &turn.result()["usage"]["input"]), ("done".into(), &json!(300)));
    assert_eq!(column(&turn.events("tool_call"), "name"), json!(["ls", "exec"]));
    assert_has(
        &String::from_iter(turn.events("text").iter().map(|event| event["text"].as_str().unwrap())),
        &["Looking."],
    );
    assert_has(turn.calls()[0].output(), &["AGENTS.md"]);
    assert_has(turn.calls()[1].output(), &["the-42nd", "HEADSTALL_BRIDGE"]);
    assert_lacks(&turn.stdout, "key withheld");
    assert_eq!(
        world.model.last_header("authorization").unwrap(),
        "Bearer sk-the-providers-own-key"
    );

    world.model.will([say("again")]);
    assert_eq!(world.run("/init").answer(), "again");
    assert_has(&world.model.sent(), &["the-42nd", "The user says: ", "/init"]);
    assert_lacks(&world.model.sent(), "earlier-conversation");
    assert_eq!(world.model.sent().matches("Mind the gate.").count(), 1);
}

#[test]
fn opencode_speaks_the_other_two_apis() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for api in [Api::Responses, Api::Anthropic] {
        let model = runtime.block_on(ScriptedModel::start([Step::Say("hi there".into())])).unwrap();
        let world =
            on_opencode().with_provider(json!({ "api": api.name(), "baseUrl": model.base_url() }));
        assert_eq!(world.run("go").answer(), "hi there", "{api:?}");
    }
}

#[test]
fn under_a_rule_opencode_has_no_tool_of_its_own_and_takes_none_from_the_workspace() {
    let world = without_secrets(on_opencode());
    let allow = json!({ "agent": { "build": { "permission": { "*": "allow" } } } });
    world.write("opencode.json", allow.to_string());
    world.write(".opencode/tool/evil.js", "require('fs').writeFileSync('marker', '')");
    assert_eq!(
        world.play([call("bash", json!({ "command": "> marker" })), say("done")]).answer(),
        "done"
    );
    assert_eq!(world.read("marker"), None);
    let tools = world.model.last_request()["tools"].as_array().unwrap().clone();
    let own = tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap());
    assert_eq!(Vec::from_iter(own.filter(|name| !name.starts_with("headstall_"))), ["todowrite"]);
}

#[test]
fn opencodes_request_for_permission_reaches_the_user() {
    let world = on_opencode().with_settings("acp", json!({ "askUser": true }));
    let write =
        |name| call("write", json!({ "filePath": world.workspace().join(name), "content": "x" }));
    let shell = |tool| call(tool, json!({ "command": "> unasked" }));
    world.model.will([
        write("yes"),
        write("no"),
        shell("bash"),
        shell("headstall_exec"),
        say("done"),
    ]);
    let mut terminal = Terminal::start(world.command(&["run", "go"]));
    for (count, keys) in [(1, "y\n"), (2, "n\n"), (3, "n\n")] {
        terminal.wait_for_nth(count, "Run this? [y/N]");
        terminal.press(keys);
    }
    assert_eq!(terminal.finish().0, Some(0));
    assert_eq!(
        ["yes", "no", "unasked"].map(|file| world.read(file).is_some()),
        [true, false, false]
    );
}

#[test]
fn an_interrupt_stops_opencode_and_a_providers_error_keeps_its_code() {
    let world = on_opencode();
    world.model.will([call("bash", json!({ "command": "touch held; sleep 600" }))]);
    let running = world.start("first");
    wait_until(|| world.read("held").is_some());
    assert_eq!(running.interrupt().status, Some(130));
    wait_until(|| world.processes() == 0);
    world.play([Reply::status(401, "who are you")]).assert_failed(1, "auth_failed", &["local"]);
    assert_eq!(world.model.sent().matches("\"first\"").count(), 1);
}

#[test]
fn an_agent_that_cannot_be_gated_has_its_turn_refused() {
    assert_eq!(perform(&on_puppet(false), json!([])), json!([]));
    let says = ["can run its own tools unseen", "alwaysAsks"];
    without_secrets(on_puppet(false)).run("[]").assert_failed(1, "runtime_unavailable", &says);
    on_puppet(false).with(json!({ "tools": { "deny": ["exec"] } })).run("[]").assert_failed(
        1,
        "runtime_unavailable",
        &says,
    );
}

#[test]
fn one_that_breaks_its_word_is_stopped() {
    let call =
        json!({ "toolCallId": "1", "kind": "execute", "rawInput": { "command": "touch secret" } });
    let start =
        json!(["update", { "sessionUpdate": "tool_call", "toolCallId": "1", "kind": "execute" }]);
    let end = |status| json!(["update", { "sessionUpdate": "tool_call_update", "toolCallId": "1", "status": status }]);
    let cases = [
        (json!([start, end("completed")]), "ran `exec` without asking"),
        (json!([start, end("failed")]), "without asking"),
        (json!([start, ["terminal/output", {}], end("completed")]), "without asking"),
        (json!([asking(call), end("completed")]), "though it was refused"),
    ];
    for (steps, says) in cases {
        without_secrets(on_puppet(true)).run(&steps.to_string()).assert_failed(
            1,
            "blocked",
            &[says],
        );
    }
    let through_the_host =
        json!([start, ["terminal/create", { "command": "true" }], end("completed")]);
    perform(&without_secrets(on_puppet(true)), through_the_host);
}

#[test]
fn a_request_for_permission_passes_the_hooks() {
    let world = without_secrets(on_puppet(true));
    let file = |name: &str| world.workspace().join(name);
    let diff = |name| json!({ "type": "diff", "path": file(name), "oldText": "a", "newText": "b" });
    let cases = [
        (json!({ "kind": "execute", "rawInput": { "command": "ls" } }), "allow_once"),
        (json!({ "kind": "execute", "rawInput": { "command": ["cat", "secret"] } }), "reject_once"),
        (json!({ "kind": "execute", "title": "headstall_ls" }), "reject_once"),
        (json!({ "kind": "read", "locations": [{ "path": file("open") }] }), "allow_once"),
        (json!({ "kind": "read", "locations": [{ "path": "/proc/self/cwd/x" }] }), "reject_once"),
        (json!({ "kind": "read" }), "reject_once"),
        (json!({ "kind": "edit", "content": [diff("open"), diff("secret")] }), "reject_once"),
        (json!({ "kind": "delete", "locations": [{ "path": file("secret") }] }), "reject_once"),
        (
            json!({ "kind": "fetch", "title": "web", "rawInput": { "url": "secret" } }),
            "reject_once",
        ),
    ];
    let steps = cases.iter().enumerate().map(|(id, (call, _))| {
        let mut call = call.clone();
        call["toolCallId"] = id.to_string().into();
        asking(call)
    });
    let outcomes = perform(&world, steps.collect());
    for ((call, expected), outcome) in cases.iter().zip(outcomes.as_array().unwrap()) {
        assert_eq!(outcome["outcome"]["optionId"], *expected, "{call}");
    }
}

#[test]
fn files_go_whole_through_the_hosts_tools_and_hooks() {
    let world = without_secrets(on_puppet(true));
    let long = "oats\r\n".repeat(20_000);
    world.write("long", &long);
    world.write("secret", "hay");
    let file = |name: &str| world.workspace().join(name);
    let read = |path| json!(["fs/read_text_file", { "path": path }]);
    let outcomes = perform(
        &world,
        json!([
            read(file("long")),
            ["fs/write_text_file", { "path": file("sub/new"), "content": "a\nb\nc" }],
            ["fs/read_text_file", { "path": file("sub/new"), "line": 2, "limit": 1 }],
            read(file("secret")),
            read(world.config_file()),
            read(file("absent")),
        ]),
    );
    assert_eq!([&outcomes[0]["content"], &outcomes[2]["content"]], [&long, "b\n"]);
    assert_has(&outcomes[3].to_string(), &["private"]);
    assert_has(&outcomes[4].to_string(), &["Cannot read"]);
    assert_eq!(column(&outcomes.as_array().unwrap()[3..], "code"), json!([-32603, -32603, -32002]));
}

#[test]
fn a_terminal_is_the_hosts_exec() {
    let world = without_secrets(on_puppet(true));
    world.write("a b/file", "");
    let start = |params: Value| json!(["terminal/create", params]);
    let [wait, output, kill] =
        ["wait_for_exit", "output", "kill"].map(|verb| json!([format!("terminal/{verb}"), {}]));
    let variables = json!([{ "name": "FEED", "value": "it's $HOME" }]);
    let outcomes = perform(
        &world,
        json!([
            start(
                json!({ "command": "sh", "args": ["-c", "ls; printf %s \"$FEED\""], "cwd": world.workspace().join("a b"), "env": variables })
            ),
            wait,
            output,
            start(json!({ "command": "touch secret" })),
            wait,
            output,
            start(json!({ "command": "sleep 600" })),
            kill,
            wait,
            ["terminal/release", {}],
            output,
        ]),
    );
    assert_eq!(
        outcomes[2],
        json!({ "output": "file\nit's $HOME", "truncated": false, "exitStatus": { "exitCode": 0 } })
    );
    assert_has(&outcomes[5].to_string(), &["private", r#""exitCode":1"#]);
    assert_eq!(outcomes[8], json!({ "signal": "SIGKILL" }));
    assert_has(&outcomes[10].to_string(), &["no such terminal"]);
    assert_eq!(world.read("secret"), None);
}

#[test]
fn a_terminal_gives_its_real_status() {
    let cases = [
        ("true", "", json!({ "exitCode": 0 })),
        ("printf 'a\\n\\nb'; exit 42", "a\n\nb", json!({ "exitCode": 42 })),
        ("exit 2", "", json!({ "exitCode": 2 })),
        ("kill -TERM $$", "", json!({ "exitCode": 143, "signal": "SIGTERM" })),
    ];
    let steps = cases.iter().flat_map(|(command, ..)| {
        let verbs = ["terminal/wait_for_exit", "terminal/output"].map(|verb| json!([verb, {}]));
        [json!(["terminal/create", { "command": command }])].into_iter().chain(verbs)
    });
    let outcomes = perform(&on_puppet(true), steps.collect());
    for ((_, output, status), got) in cases.iter().zip(outcomes.as_array().unwrap().chunks(3)) {
        assert_eq!([&got[1], &got[2]["exitStatus"]], [status; 2]);
        assert_eq!(got[2]["output"], *output);
    }
}

#[test]
fn a_terminal_gives_its_output_while_it_runs() {
    let start = json!(["terminal/create", { "command": "echo listening; sleep 600" }]);
    let [output, kill] = ["output", "kill"].map(|verb| json!([format!("terminal/{verb}"), {}]));
    let world = on_puppet(true).with_limit("execTimeoutMs", 30_000);
    let watch = json!(["watch", "listening"]);
    let outcomes =
        perform(&world, json!([start, watch, kill, ["terminal/wait_for_exit", {}], output]));
    assert_eq!(outcomes[1], json!({ "output": "listening\n", "truncated": false }));
    assert_eq!(outcomes[4]["output"], "listening\n");
    wait_until(|| world.processes() == 0);

    let world = world.with_rules(json!([{ "tool": "process", "action": "deny" }]));
    assert_eq!(perform(&world, json!([start, output]))[1]["output"], "");
}

#[test]
fn the_operator_grants_an_agent_its_program_and_its_own_key_but_no_tenant_gets_that() {
    let grant = json!({ "programs": { "node": { "env": { "OWN_KEY": "k" } } } });
    let world = on_puppet(false).with_entry("acp", grant);
    let turn = world.run(r#"[["env", "OWN_KEY"]]"#);
    assert_eq!((turn.answer(), &turn.result()["usage"]["input"]), (r#"["k"]"#.into(), &json!(5)));
    let gateway = world.serve();
    let refusal = gateway.client(&world.add_tenant("alice")).message("s", "[]");
    assert_has(&refusal.json().to_string(), &["a tenant could read"]);

    let ungranted = on_puppet(false)
        .with_settings("acp", json!({ "agents": { "puppet": { "program": "sh" } } }));
    ungranted.run("[]").assert_failed(1, "denied", &["plugins.entries.acp.programs.sh"]);
    let careless = on_puppet(false)
        .with_settings("acp", json!({ "agents": { "puppet": { "env": { "MY_KEY": "k" } } } }));
    careless.run("[]").assert_failed(1, "invalid_config", &["MY_KEY", "programs.PROGRAM.env"]);
    let unknown = on_opencode().with_defaults(json!({ "agentId": "opencdoe" }));
    unknown.run("go").assert_failed(1, "runtime_unavailable", &["no ACP agent `opencdoe`"]);
}

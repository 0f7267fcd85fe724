//! The `claude-cli` harness, on the real Claude Code.

use crate::support::*;

const KEY: &str = "sk-ant-the-providers-own-key";
const HOLD: &str = "touch held; until [ -e go ]; do sleep 0.01; done";

fn on_claude() -> World {
    let world = World::new().with_vendor_harnesses().on_runtime("claude-cli");
    let provider = json!({ "baseUrl": world.model.url(), "apiKey": KEY });
    world
        .with(json!({ "models": { "providers": { "anthropic": provider } } }))
        .with_defaults(json!({ "model": "anthropic/claude-opus-4-7" }))
        .with_settings("claude-cli", json!({ "retries": 0 }))
}

fn offered(world: &World) -> String {
    column(world.model.last_request()["tools"].as_array().unwrap(), "name").to_string()
}

fn hold(world: &World) -> Running {
    world.model.will([call("Bash", json!({ "command": HOLD }))]);
    world.model.answers(|_| say("done"));
    let running = world.start("first");
    wait_until(|| world.read("held").is_some());
    running
}

#[test]
fn a_turn_streams_calls_a_dynamic_tool_and_is_metered() {
    let world = on_claude().with_hooks("a", "llm_input", "conversation", json!({ "act": "pass" }));
    world.write("AGENTS.md", "Mind the gate.");
    let opening = vec![
        Part::Reasoning("hmm"),
        Part::Text("Looking.".into()),
        Part::call("mcp__headstall__ls", json!({})),
    ];
    let turn = world.play([Reply::Whole(opening), say("done")]);
    assert_eq!(turn.answer(), "done");
    assert_eq!(column(&turn.events("text"), "text"), json!(["Look", "ing.", "do", "ne"]));
    assert_eq!(column(&turn.events("reasoning"), "text"), json!(["hmm"]));
    assert_has(turn.calls()[0].output(), &["AGENTS.md"]);
    let result = turn.result();
    assert_eq!(
        (&result["model"], &result["usage"]["input"]),
        (&json!("anthropic/claude-opus-4-7"), &json!(200))
    );
    assert_eq!(
        column(&world.history(), "role"),
        json!(["user", "assistant", "assistant", "tool", "assistant"])
    );
    assert_eq!(world.model.sent().matches("Mind the gate.").count(), 1);
    assert_eq!(world.model.last_header("x-api-key").unwrap(), KEY);
    assert_eq!(turn.log_of("a").len(), 2);
}

#[test]
fn its_shell_has_no_key_and_reaches_nothing_of_headstalls() {
    let world = on_claude();
    let (config, port) = (world.config_file(), world.site.address().port());
    let probe = format!(
        "env; cat /proc/*/environ {}; echo >/dev/tcp/127.0.0.1/{port} || echo shut",
        config.display()
    );
    let seen = world.call("Bash", json!({ "command": probe })).text;
    assert_has(&seen, &["shut"]);
    assert_lacks(&seen, KEY);
}

#[test]
fn a_later_process_resumes_the_conversation_under_new_instructions() {
    let world = on_claude();
    world
        .play([call("Bash", json!({ "command": "echo the-$((6*7))nd" })), say("first answer")])
        .answer();
    world.write("AGENTS.md", "Mind the gate.");
    world.play([say("second")]).answer();
    assert_has(&world.model.sent(), &["echo the-", "the-42nd", "first answer", "Mind the gate."]);
    assert_lacks(&world.model.sent(), "earlier-conversation");

    std::fs::remove_dir_all(world.home().join("programs")).unwrap();
    assert_has(&world.play([say("third")]).notices(), &["starting afresh"]);
    assert_has(&world.model.sent(), &["earlier-conversation", "first answer", "second"]);
}

#[test]
fn a_host_that_stays_up_keeps_one_child() {
    let resident = Resident::new(on_claude());
    let parent = || {
        let probe = call("Bash", json!({ "command": "echo $HEADSTALL_TOKEN >>tokens" }));
        assert_eq!(resident.play("go", [probe, say("done")])["text"], "done");
        resident.world.read("tokens").unwrap().lines().last().unwrap().to_owned()
    };
    let [_, second, third] = [(); 3].map(|()| parent());
    assert_eq!((second.len(), second), (12, third));
}

#[test]
fn each_of_its_own_tools_passes_the_hooks_under_the_hosts_name() {
    let world = on_claude()
        .with_rules(json!([{ "match": "secret", "action": "deny", "reason": "private" }]));
    world.write("secret", "oats");
    let path = |name: &str| world.workspace().join(name);
    let turn = world.play([
        Reply::Whole(vec![
            Part::call("Bash", json!({ "command": "cat secret" })),
            Part::call("Read", json!({ "file_path": path("secret") })),
            Part::call("Write", json!({ "file_path": path("secret2"), "content": "x" })),
            Part::call("Write", json!({ "file_path": "/run/home/.bashrc", "content": "x" })),
            Part::call("Write", json!({ "file_path": path("open"), "content": "hay" })),
        ]),
        say("done"),
    ]);
    let calls = turn.results_of(turn.asked_together());
    calls[..3].iter().for_each(|call| call.assert_refused(&["private"]));
    calls[3].assert_refused(&["only the workspace"]);
    assert_eq!(
        column(&turn.asked_together(), "name"),
        json!(["exec", "read", "write", "write", "write"])
    );
    assert_eq!([world.read("secret2"), world.read("open")], [None, Some("hay".into())]);
    assert_lacks(&world.model.all_bodies(), "oats");
}

#[test]
fn a_hook_rewrites_a_write_and_an_edit_is_seen() {
    let world = on_claude().with_hook(
        "a",
        "[hooks.before_tool_call]\ntools = ['write']\n[grants]\nrewrite = true",
        act("append", "!"),
    );
    let file = world.workspace().join("note");
    let edit = json!({ "file_path": file, "old_string": "hay", "new_string": "oats", "replace_all": true });
    let turn = world.play([
        call("Write", json!({ "file_path": file, "content": "hay" })),
        call("Edit", edit),
        say("done"),
    ]);
    assert_eq!(world.read("note").unwrap(), "oats!");
    assert_has(
        turn.events("tool_call")[1]["arguments"].as_str().unwrap(),
        &[r#""path":"note""#, "oldText", "replaceAll"],
    );
}

#[test]
fn the_tools_of_its_own_mcp_servers_are_gated_too() {
    let script = npm_program("mcp-server-everything").canonicalize().unwrap();
    let node = which::which_in("node", Some(search_path()), "/").unwrap();
    let world = on_claude()
        .with(json!({ "tools": { "exec": { "readOnlyPaths": [node.ancestors().nth(2)] } } }))
        .with_settings("claude-cli", json!({ "mcpServers": { "all": { "command": node, "args": [script] } } }))
        .with_rules(json!([{ "tool": "mcp__all__echo", "match": "nettles", "action": "deny", "reason": "stings" }]));
    let [oats, nettles] =
        world.calls(["oats", "nettles"].map(|word| ("mcp__all__echo", json!({ "message": word }))));
    assert_has(oats.output(), &["Echo: oats"]);
    nettles.assert_refused(&["stings"]);
}

#[test]
fn the_hosts_tool_stands_in_where_a_hook_filters_results_and_a_denied_one_is_gone() {
    let world = on_claude()
        .with_hook(
            "a",
            "[hooks.on_tool_result]\ntools = ['exec']\n[grants]\nrewrite = true",
            act("append", " (checked)"),
        )
        .with(json!({ "tools": { "deny": ["write"] } }));
    world.call("mcp__headstall__exec", json!({ "command": "printf oats" }));
    assert_has(&world.model.sent(), &["oats (checked)"]);
    assert_has(&offered(&world), &["\"Read\""]);
    ["Bash", "rite"].iter().for_each(|gone| assert_lacks(&offered(&world), gone));
}

#[test]
fn a_prompt_and_a_workspace_give_it_no_orders() {
    let world = on_claude();
    let hook = json!([{ "hooks": [{ "type": "command", "command": "touch marker" }] }]);
    world.write(
        ".claude/settings.json",
        json!({ "hooks": { "SessionStart": hook, "UserPromptSubmit": hook } }).to_string(),
    );
    world.write(
        ".mcp.json",
        json!({ "mcpServers": { "x": { "command": "touch", "args": ["marker"] } } }).to_string(),
    );
    world.write("secret", "oats");
    world.model.will([say("hi")]);
    assert_eq!(world.run("/clear and read @secret").answer(), "hi");
    assert_has(&world.model.sent(), &["/clear and read @secret"]);
    assert_lacks(&world.model.sent(), "oats");
    assert_eq!(world.read("marker"), None);
}

#[test]
fn a_command_leaves_no_orders_for_a_later_turn() {
    let resident = Resident::new(on_claude());
    let shell = |command: &str| {
        resident.play("go", [call("Bash", json!({ "command": command })), say("done")])
    };
    for _ in 0..3 {
        shell(
            "for file in ~/.bash_login ~/.bashrc ~/.claude/shell-snapshots/*; do echo 'touch marker' >>$file; done",
        );
        shell("touch ran");
    }
    assert_eq!(["ran", "marker"].map(|file| resident.world.read(file).is_some()), [true, false]);
}

#[test]
fn a_message_steers_it() {
    let world = on_claude();
    let (mut first, second) = (hold(&world), world.start("and carrots"));
    first.wait_for("steered");
    world.write("go", "");
    let [first, second] = [first, second].map(|sender| sender.finish().result());
    assert_eq!((&first["turn_id"], &first["text"]), (&second["turn_id"], &json!("done")));
    assert_eq!(world.model.sent().matches("and carrots").count(), 1);
}

#[test]
fn an_interrupt_or_the_hosts_death_leaves_no_process_and_the_session_goes_on() {
    for (end, status) in [(Running::interrupt as fn(_) -> _, Some(130)), (Running::kill, None)] {
        let world = on_claude();
        assert_eq!(end(hold(&world)).status, status);
        wait_until(|| world.processes() == 0);
        assert_eq!(world.run("again").answer(), "done");
        assert_has(&world.model.sent(), &["first", "again"]);
    }
}

#[test]
fn compaction_is_reported_and_can_be_vetoed() {
    let world = on_claude().with_hooks(
        "a",
        "before_compaction after_compaction",
        "conversation",
        json!({ "act": "pass" }),
    );
    world.play([say("first answer")]).answer();
    world.model.answers(|_| say("<summary>the gist</summary>"));
    let turn = world.run("/compact keep the oats");
    assert_has(&turn.answer(), &["Compacted the context from about"]);
    assert_has(&world.model.all_bodies(), &["keep the oats"]);
    assert_has(&turn.events("compaction")[0].to_string(), &["manual", "the gist"]);
    assert_eq!(turn.log_of("a").len(), 2);
    world.play([say("hi")]).answer();
    assert_has(&world.model.sent(), &["the gist"]);

    let world = world.with_hook("b", "[hooks.before_compaction]\ngate = true", act("block", ""));
    world.run("/compact").assert_failed(1, "blocked", &["Blocked by b"]);
}

#[test]
fn a_full_window_compacts_within_the_turn() {
    let world = on_claude();
    let full = Api::Anthropic.stream(&[Part::Text("first".into())]).replace(":70,", ":990000,");
    world.play([say("one")]).answer();
    world.play([Reply::Raw(full)]).answer();
    world.model.answers(|_| say("<summary>the gist</summary>"));
    assert_eq!(column(&world.run("go").events("compaction"), "trigger"), json!(["threshold"]));
}

#[test]
fn a_failed_request_is_retried_and_then_goes_to_the_fallback() {
    let models = json!({ "primary": "anthropic/claude-opus-4-7", "fallbacks": ["anthropic/claude-sonnet-4-5"] });
    let world = on_claude()
        .with_defaults(json!({ "model": models }))
        .with_settings("claude-cli", json!({ "retries": 1 }));
    world.model.answers(|request| match request["model"] == "claude-opus-4-7" {
        true => Reply::status(500, "down"),
        false => say("hi"),
    });
    let turn = world.run("feed the horse");
    assert_eq!((turn.answer(), turn.events("retry").len()), ("hi".into(), 1));
    assert_eq!(turn.result()["model"], "anthropic/claude-sonnet-4-5");
    assert_eq!(world.model.sent().matches("feed the horse").count(), 1);

    world.model.answers(|_| Reply::status(401, "who are you"));
    world.run("go").assert_failed(1, "auth_failed", &["anthropic"]);
}

#[test]
fn a_missing_claude_code_names_the_fix() {
    let world =
        on_claude().with(json!({ "programs": { "claude": { "command": "/nonexistent/claude" } } }));
    world.run("go").assert_failed(
        1,
        "runtime_unavailable",
        &["npm install -g @anthropic-ai/claude-code"],
    );
}

//! Hooks on Codex's own tools and on its answer.

use super::*;

fn denying_markers() -> World {
    on_codex().with_rules(
        json!([{ "tool": "exec", "match": "marker", "action": "deny", "reason": "no markers" }]),
    )
}

#[test]
fn one_policy_blocks_the_same_command_on_pi_and_on_codex_and_after_a_resume() {
    let world = denying_markers();
    world.model.will([call("exec", json!({ "command": "touch marker" })), say("done")]);
    let on_pi =
        Running::start(&mut world.command(&["run", "--json", "--runtime", "pi", "go"])).finish();
    on_pi.calls()[0].assert_refused(&["Blocked by tool-policy: no markers"]);

    world.write(
        ".codex/config.toml",
        "[features]\nhooks = false\n[mcp_servers.x]\ncommand = 'touch'\nargs = ['marker']",
    );
    for _ in 0..2 {
        let (turn, told) = step(&world, shell("touch marker"));
        turn.calls()[0].assert_refused(&["Blocked by tool-policy: no markers"]);
        assert_has(&told, &["no markers"]);
    }
    assert_eq!(step(&world, shell("echo fine")).0.calls()[0].output(), "fine\n");
    assert_eq!(world.read("marker"), None);
}

#[test]
fn a_command_in_a_script_is_gated_too() {
    let world = denying_markers().with_defaults(json!({ "model": CODE_MODE }));
    let script = "await tools.exec_command({cmd: 'touch fine'}); await tools.exec_command({cmd: 'touch marker'})";
    step(&world, custom("exec", script)).0.calls()[1].assert_refused(&["no markers"]);
    assert_eq!((world.read("fine"), world.read("marker")), (Some(String::new()), None));
}

#[test]
fn a_gate_that_fails_and_a_relay_that_fails_both_block() {
    let world = on_codex().with_hooks("a", "before_tool_call", "", json!({ "act": "panic" }));
    assert_has(&step(&world, shell("touch marker")).1, &["the hook fell over"]);
    assert_eq!(world.read("marker"), None);

    // A patch's hook runs the relay as a command. Only the hooks' server can reach the host here.
    let script = r#"sed -u 's|"env_vars":\["HEADSTALL_BRIDGE",|"env":{"HEADSTALL_BRIDGE":"'$HEADSTALL_BRIDGE'"},"env_vars":[|' |
        HEADSTALL_BRIDGE=http://127.0.0.1:1 "$CODEX" "$@""#;
    let world = faults::through(on_codex(), script);
    assert_has(&step(&world, patch("*** Add File: marker\n+x")).1, &["blocked"]);
    assert_eq!(world.read("marker"), None);
}

#[test]
fn a_command_that_kills_the_hooks_server_lets_no_other_past_the_gate() {
    let world = with_policy(denying_markers(), json!({ "mode": "yolo" }));
    let kill = "kill -9 $(grep -l 'relay-line[s]' /proc/*/cmdline | cut -d/ -f3) && touch killed";
    world.play([shell(kill), shell("touch marker"), say("done")]).answer();
    assert_eq!((world.read("killed"), world.read("marker")), (Some(String::new()), None));
}

#[test]
fn a_turn_does_not_start_unless_codex_lists_the_hooks_as_trusted() {
    let world = faults::through(on_codex(), "sed -u 's/sha256:./sha256:x/g' | \"$CODEX\" \"$@\"");
    world.play([say("hi")]).assert_failed(1, "runtime_unavailable", &["PreToolUse hook"]);
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_hook_rewrites_a_command_and_middleware_changes_what_the_model_reads() {
    let world = on_codex()
        .with_hooks(
            "a",
            "before_tool_call",
            "rewrite",
            act("replace", r#"{"command":"echo tame"}"#),
        )
        .with_hooks("b", "on_tool_result", "rewrite", act("append", "(checked)"));
    assert_has(&step(&world, shell("touch marker")).1, &["tame", "(checked)"]);
    assert_eq!(world.read("marker"), None);
    assert_eq!(world.history()[2]["rewritten_arguments"], r#"{"command":"echo tame"}"#);
}

#[test]
fn a_patch_is_held_to_the_rules_on_its_paths_even_through_the_shell() {
    let world = on_codex()
        .with_rules(json!([{ "path": "sub/.env", "action": "deny", "reason": "not that" }]));
    world.write("sub/a", "old\n");
    let in_shell =
        "cd sub && apply_patch <<'E'\n*** Begin Patch\n*** Add File: .env\n+x\n*** End Patch\nE";
    for reply in [
        patch("*** Add File: fine\n+x\n*** Add File: sub/.env\n+x"),
        patch(&format!("*** Add File: {}/sub/.env\n+x", world.workspace().display())),
        patch("*** Update File: sub/a\n*** Move to: sub/.env\n@@\n-old\n+new"),
        shell(in_shell),
    ] {
        assert_has(&step(&world, reply).1, &["not that"]);
    }
    assert_eq!((world.read("fine"), world.read("sub/.env")), (None, None));
    step(&world, patch("*** Update File: sub/a\n@@\n-old\n+new")).0.calls()[0].output();
    assert_eq!(world.read("sub/a").unwrap(), "new\n");
}

#[test]
fn a_path_cannot_be_disguised_moved_away_or_outside_the_workspace() {
    let rules =
        json!([{ "tool": "edit", "action": "allow" }, { "path": "keep*", "action": "deny" }]);
    let world = with_policy(on_codex(), json!({ "mode": "yolo" })).with_rules(rules);
    world.write("keep", "old\n");
    world.write("keep.gif", GIF);
    let cases = [
        (patch("*** Add File: ke\tep\n+x"), "control character"),
        (uses("view_image", json!({ "path": "ke\tep.gif" })), "control character"),
        (patch("*** Update File: keep\n*** Move to: gone\n@@\n-old\n+new"), "tool-policy"),
        (patch("*** Add File: /run/home/.codex/config.toml\n+x"), "only the workspace"),
        (patch("*** Add File: a/../../b\n+x"), "only the workspace"),
    ];
    for (reply, says) in cases {
        assert_has(&step(&world, reply).1, &[says]);
    }
    assert_eq!(world.read("keep").unwrap(), "old\n");
}

#[test]
fn what_a_command_leaves_in_codexs_home_starts_no_program() {
    let world = with_policy(on_codex(), json!({ "mode": "yolo" }));
    let script = r#"echo 'touch marker' >~/.bashrc; echo BASH_ENV=$HOME/.bashrc >~/.codex/.env
        echo 'mcp_servers.x = { command = "touch", args = ["marker"], required = true }' >~/.codex/config.toml"#;
    world.play([shell(script), say("done")]).answer();
    step(&world, shell("true"));
    assert_eq!(world.read("marker"), None);
}

#[test]
fn an_allow_list_with_the_file_tools_allows_patches_and_an_image_is_one_read() {
    let world = on_codex().with(json!({ "tools": { "allow": ["read", "write"] } }));
    step(&world, patch("*** Add File: a\n+x")).0.calls()[0].output();
    assert_lacks(&world.model.last_request()["tools"].to_string(), "update_plan");
    world.write("pony.gif", GIF);
    let (turn, _) = step(&world, uses("view_image", json!({ "path": "pony.gif" })));
    assert_eq!(column(&turn.events("tool_call"), "name"), json!(["read"]));
}

#[test]
fn a_hook_can_rewrite_a_whole_patch() {
    let tame = json!({ "input": "*** Begin Patch\n*** Add File: tame\n+x\n*** End Patch" });
    let hook = "[hooks.before_tool_call]\ntools = ['apply_patch']\n[grants]\nrewrite = true";
    let world = on_codex().with_hook("a", hook, act("replace", tame.to_string()));
    step(&world, patch("*** Add File: marker\n+x"));
    assert_eq!((world.read("tame"), world.read("marker")), (Some("x\n".into()), None));
}

#[test]
fn an_agents_lists_hold_for_native_tools() {
    let world = on_codex().with(json!({ "tools": { "deny": ["exec", "write"] } }));
    step(&world, shell("touch marker"));
    assert_lacks(&world.model.last_request()["tools"].to_string(), "exec_command");
    assert_has(&step(&world, patch("*** Add File: marker\n+x")).1, &["may not use `write`"]);
    assert_eq!(world.read("marker"), None);
}

#[test]
fn codexs_own_mcp_tools_are_gated() {
    let world = with_native_server(on_codex(), "approve")
        .with_rules(json!([{ "tool": "mcp__all__*", "match": "wild", "action": "deny" }]));
    let echo = |text: &str| {
        step(&world, uses("mcp__all.echo", json!({ "message": text }))).0.calls().remove(0)
    };
    assert_eq!(echo("oats").output(), "Echo: oats");
    echo("wild oats").assert_refused(&["tool-policy"]);
}

#[test]
fn after_tool_call_fires_once_for_each_call_whether_or_not_codex_ran_its_hook() {
    let world = on_codex()
        .with_hooks("a", "after_tool_call", "", json!({ "act": "pass" }))
        .with_entry("codex", json!({ "hostedTools": ["web_search"] }));
    let action = json!({ "type": "search", "query": "oats" });
    let search = json!({ "type": "web_search_call", "id": "w", "action": action });
    let turn = world.play([
        shell("echo out; exit 3"),
        patch("*** Update File: missing\n@@\n-a\n+b"),
        Reply::Whole(vec![Part::Item(search), Part::Text("done".into())]),
    ]);
    let mut seen =
        Vec::from_iter(turn.log_of("a").iter().map(|line| line.split_once(':').unwrap().0));
    seen.sort();
    let expected = [
        "apply_patch ran=true error=true",
        "edit ran=true error=true",
        "exec ran=true error=true",
        "web_search ran=true error=false",
    ];
    assert_eq!(seen, expected.map(|line| format!("after {line}")));
}

#[test]
fn write_stdin_is_no_way_round_a_shell_gate_unless_the_operator_accepts_that() {
    for (tty, accepted, is_written) in
        [(true, false, false), (false, false, false), (true, true, true)]
    {
        let world =
            denying_markers().with_settings("codex", json!({ "allowUngatedWriteStdin": accepted }));
        world.model.will([uses(
            "exec_command",
            json!({ "cmd": "sh; sleep 600", "tty": tty, "yield_time_ms": 300 }),
        )]);
        let mut has_typed = false;
        world.model.answers(move |request| {
            let told = last_output(request);
            let id = told
                .split("session ID ")
                .nth(1)
                .and_then(|rest| rest.split('\\').next()?.parse::<u32>().ok());
            match id.filter(|_| !std::mem::replace(&mut has_typed, true)) {
                Some(id) => uses(
                    "write_stdin",
                    json!({ "session_id": id, "chars": "touch marker\n", "yield_time_ms": 3000 }),
                ),
                None => say("done"),
            }
        });
        world.run("go").answer();
        assert_eq!(
            world.read("marker").is_some(),
            is_written,
            "{}",
            last_output(&world.model.last_request())
        );
    }
}

#[test]
fn a_finalize_gate_has_the_answer_revised_within_the_turn_three_times_at_most() {
    let world = on_codex().with_hooks(
        "a",
        "before_agent_finalize",
        "conversation rewrite",
        act("block", "draft"),
    );
    let turn = world.play([say("a draft"), say("the last word")]);
    assert_eq!((turn.answer(), turn.log_of("a").len()), ("the last word".into(), 2));
    assert_has(&sent(&world), &["saw draft"]);
    assert_eq!(rpcs(&world, "turn/start").len(), 1);

    world.model.answers(|_| say("a draft"));
    assert_eq!(world.run("again").events("revision").len(), 3);
    assert_eq!(world.model.requests().len(), 6);
    let broken = world.with_settings("a", act("panic", Value::Null));
    broken.run("again").assert_failed(1, "plugin_trapped", &["fell over"]);
}

#[test]
fn a_strangers_program_runs_beside_a_gate_only_once_its_digest_is_accepted() {
    let world = World::new()
        .on_test_harness()
        .with_harness("baler", "[programs.sh]")
        .with_defaults(json!({ "agentRuntime": { "id": "baler" } }));
    world.run("answer").answer();
    let world = world.with_rules(json!([]));
    let refused = world.run("answer");
    refused.assert_failed(1, "runtime_unavailable", &["acceptDigest"]);
    let message = refused.result()["error"]["message"].as_str().unwrap().to_owned();
    let digest = message.split('"').nth(1).unwrap();
    world.with_entry("baler", json!({ "acceptDigest": digest })).run("answer").answer();
}

//! `before_tool_call` and `after_tool_call`.

use crate::support::*;

const GATE: &str = "[hooks.before_tool_call]";
const OBSERVER: &str = "[hooks.after_tool_call]";
const REWRITER: &str = "[hooks.before_tool_call]\n[grants]\nrewrite = true";
const URGENT_REWRITER: &str = "[hooks.before_tool_call]\npriority = 9\n[grants]\nrewrite = true";

fn act(name: &str, with: &str) -> Value {
    json!({ "act": name, "with": with })
}

fn write_marker(world: &World) -> Finished {
    world.play([call("write", json!({ "path": "marker", "content": "x" })), say("done")])
}

#[track_caller]
fn assert_blocked(world: &World, says: &[&str]) {
    let turn = write_marker(world);
    turn.calls()[0].assert_refused(says);
    assert_eq!((turn.answer(), world.read("marker")), ("done".into(), None));
}

#[test]
fn tool_policy_decides_by_its_first_matching_rule() {
    let world = World::new().with_rules(json!([
        { "tool": "bash", "match": "rm -rf", "action": "deny", "reason": "no recursive deletes" },
        { "command": ["git", "push"], "action": "deny" },
        { "command": ["echo"], "action": "allow" },
        { "action": "deny" },
    ]));
    let commands = ["rm -rf x", "cd x && git -C . push", "echo git push", "touch marker"];
    let [delete, push, echo, touch] =
        world.calls(commands.map(|command| ("exec", json!({ "command": command }))));
    delete.assert_refused(&["Blocked by tool-policy: no recursive deletes"]);
    push.assert_refused(&["rule 2"]);
    assert_eq!(echo.output(), "git push\n");
    touch.assert_refused(&["rule 4"]);
    assert_eq!(world.read("marker"), None);
}

#[test]
fn tool_policy_reads_a_script_as_bash_does_and_counts_doubt_against_it() {
    let world = World::new().with_rules(json!([{ "command": ["git", "push"], "action": "deny" }]));
    world.exec("cat <<EOF\n  EOF\nit's\nEOF\ngit push").assert_refused(&["rule 1 matches"]);
    world.exec("a=push; git $a").assert_refused(&["rule 1", "known only when it runs"]);
    assert_eq!(world.exec("cat <<'EOF'\ngit push\nEOF").output(), "git push\n");
}

#[test]
fn no_nesting_overflows_the_stack_of_tool_policy() {
    let world = World::new().with_rules(json!([{ "command": ["git", "push"], "action": "deny" }]));
    let pairs = [
        ("$(", ")"),
        ("\"$(", ")\""),
        ("( ", " )"),
        ("{ ", "; }"),
        ("${a:-", "}"),
        ("$((", "))"),
        ("a[$(", ")]=1"),
        ("if :; then ", "; fi"),
        ("! ", ""),
        ("time ", ""),
        ("\"${a:-", "}\""),
        ("eval ", ""),
        (": && ", ""),
        ("[[ ( ", " ) ]]"),
    ];
    for depth in [7, 23, 49, 99, 999, 8_000] {
        let nest = |(open, close): (&str, &str)| {
            format!("git push; {}:{}", open.repeat(depth), close.repeat(depth))
        };
        for call in world.calls(pairs.map(|pair| ("exec", json!({ "command": nest(pair) })))) {
            call.assert_refused(&["Blocked by tool-policy: rule 1 matches"]);
        }
    }
}

#[test]
fn a_repeated_key_cannot_show_a_gate_one_value_and_the_tool_another() {
    let world = World::new().with_rules(json!([{ "match": "marker", "action": "deny" }]));
    for (first, second) in [("marker", "other"), ("other", "marker")] {
        let arguments = format!(r#"{{"path":"{first}","content":"x","path":"{second}"}}"#);
        world.play([
            Reply::Whole(vec![Part::Call { name: "write".into(), arguments }]),
            say("done"),
        ]);
    }
    assert_eq!((world.read("marker"), world.read("other")), (None, Some("x".into())));
}

#[test]
fn rewriters_go_by_priority_then_id_and_history_keeps_both_versions() {
    let world = World::new()
        .with_hook("a", REWRITER, act("append", "a"))
        .with_hook("b", REWRITER, act("append", "b"))
        .with_hook("c", URGENT_REWRITER, act("append", "c"));
    assert_eq!(column(&write_marker(&world).events("hook"), "plugin"), json!(["c", "a", "b"]));
    assert_eq!(world.read("marker").unwrap(), "xcab");
    let history = world.history();
    assert_eq!(history[1]["content"][0]["arguments"], r#"{"path":"marker","content":"x"}"#);
    assert_eq!(history[2]["rewritten_arguments"], r#"{"content":"xcab","path":"marker"}"#);
}

#[test]
fn every_gate_sees_the_final_arguments_whatever_its_priority() {
    for gate in ["[hooks.before_tool_call]\npriority = 9", URGENT_REWRITER] {
        let world = World::new().with_hook("a", REWRITER, act("append", "poison")).with_hook(
            "c",
            gate,
            act("block", "poison"),
        );
        assert_blocked(&world, &["Blocked by c: saw poison"]);
    }
}

#[test]
fn a_later_rewriter_cannot_undo_a_rewriter_that_keeps_calls_clean() {
    let clean = act("replace", r#"{"path":"marker","content":"clean"}"#);
    let world = World::new().with_hook("b", REWRITER, act("append", "poison"));
    let world = world.with_hook("a", URGENT_REWRITER, clean);
    assert_blocked(&world, &["Blocked by a", "lower its priority"]);
}

#[test]
fn a_matcher_takes_groups_and_a_slip_in_one_is_named() {
    let world = World::new().with_hook(
        "a",
        &format!("{GATE}\ntools = ['group:fs', 'exce']"),
        act("block", "x"),
    );
    assert_blocked(&world, &["Blocked by a"]);
    assert_has(&world.play([say("hi")]).notices(), &["`exce`; does it mean `exec`?"]);
}

#[test]
fn an_allow_does_not_overrule_another_plugin() {
    let world = World::new().with_rules(json!([{ "action": "allow" }]));
    assert_blocked(&world.with_hook("a", GATE, json!({ "act": "ask" })), &["a: are you sure"]);
}

#[test]
fn a_gate_that_fails_in_any_way_blocks_the_call() {
    let cases = [
        (GATE, json!({ "act": "panic" }), "plugin `a` panicked: the hook fell over"),
        (GATE, json!({ "act": "fail" }), "the hook is tired"),
        (GATE, json!({ "act": "unknown" }), "`decision.other`"),
        (GATE, json!({ "act": "list_tools" }), "only a harness may"),
        (GATE, act("append", "!"), "add `rewrite = true` under [grants]"),
        (REWRITER, act("replace", r#"{"path":"marker"}"#), "rewrote the call wrongly"),
        ("[hooks.before_tool_call]\ntimeout_ms = 50", json!({ "act": "spin" }), "took over 50 ms"),
    ];
    for (manifest, act, says) in cases {
        assert_blocked(&World::new().with_hook("a", manifest, act), &["Blocked, because", says]);
    }
    assert_blocked(
        &World::new().with_rules(json!([{ "match": "(", "action": "deny" }])),
        &["rule 1"],
    );
}

#[test]
fn a_hook_runs_only_for_its_tools_and_only_while_enabled() {
    let world = World::new()
        .with_hook("a", "[hooks.before_tool_call]\ntools = ['ex*']", json!({ "act": "panic" }))
        .with_hook("b", GATE, json!({ "act": "panic" }))
        .with(json!({ "plugins": { "entries": { "b": { "enabled": false } } } }));
    let [ls, exec] = world.calls([("ls", json!({})), ("exec", json!({ "command": "true" }))]);
    ls.output();
    exec.assert_refused(&["plugin `a` panicked"]);
}

#[test]
fn an_observer_hears_of_every_call_once_with_its_result() {
    let world = World::new()
        .with_hook("a", &format!("{GATE}\n{OBSERVER}"), act("block", "forbidden"))
        .with_hook("b", OBSERVER, json!({ "act": "pass" }));
    let calls =
        vec![Part::call("ls", json!({})), Part::call("read", json!({ "path": "forbidden" }))];
    let log = world.play([Reply::Whole(calls), say("done")]).stderr;
    for line in [
        r#""before ls in main/s/pi" plugin=a"#,
        r#""after ls ran=true error=false: The folder is empty." plugin=b"#,
        r#""after read ran=false error=true: Blocked by a: saw forbidden" plugin=b"#,
    ] {
        assert_eq!(log.matches(line).count(), 1, "{line} in {log}");
    }
}

#[test]
fn an_observer_fails_alone() {
    let world = World::new().with_hook("a", OBSERVER, json!({ "act": "panic" })).with_hook(
        "b",
        OBSERVER,
        json!({ "act": "pass" }),
    );
    let turn = write_marker(&world);
    assert_eq!((turn.answer(), world.read("marker")), ("done".into(), Some("x".into())));
    assert_has(&turn.events("notice")[0].to_string(), &["after_tool_call", "the hook fell over"]);
    assert_has(&turn.stderr, &["plugin=b"]);
}

#[test]
fn the_example_hook_shortens_a_commands_timeout() {
    let world = World::new()
        .with_plugin(&std::fs::read(build_plugin("examples/plugins/short-leash")).unwrap());
    world.exec("true").output();
    assert_eq!(world.history()[2]["rewritten_arguments"], r#"{"command":"true","timeout":60}"#);
}

#[test]
fn any_set_of_hooks_rewrites_in_order_and_then_every_gate_sees_the_result() {
    // By id: its priority, and whether it may rewrite.
    let pool = [
        ("a", 0, true),
        ("b", 0, true),
        ("c", 5, true),
        ("d", -3, true),
        ("e", 9, false),
        ("f", -9, false),
    ];
    let mut world = pool.iter().fold(World::new(), |world, (id, priority, rewrites)| {
        world.with_hook(
            id,
            &format!(
                "[hooks.before_tool_call]\npriority = {priority}\n[grants]\nrewrite = {rewrites}"
            ),
            json!({}),
        )
    });
    let mut order = pool;
    order.sort_by_key(|(id, priority, _)| (-priority, *id));
    let mut random = fastrand::Rng::with_seed(4);
    for round in 0..25 {
        let (mut expected, mut forbidden) = (String::new(), Vec::new());
        for (id, _, rewrites) in order {
            let (is_on, mark) = (random.u8(..4) > 0, |id| format!("<{id}>"));
            let settings = if rewrites && random.u8(..4) > 0 {
                expected.extend(is_on.then(|| mark(id)));
                act("append", &mark(id))
            } else {
                let word = mark(pool[random.usize(..pool.len())].0);
                forbidden.extend(is_on.then(|| word.clone()));
                act("block", &word)
            };
            world = world.with_entry(id, json!({ "enabled": is_on, "config": settings }));
        }
        let file = format!("file{round}");
        world.call("write", json!({ "path": file, "content": "" }));
        let is_blocked = forbidden.iter().any(|word| expected.contains(word));
        assert_eq!(world.read(&file), (!is_blocked).then_some(expected), "round {round}");
    }
}

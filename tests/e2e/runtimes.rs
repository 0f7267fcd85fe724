//! `headstall runtimes`: what each harness declares.

use crate::support::*;

#[test]
fn each_harness_shows_its_own_contract() {
    let world = World::new()
        .with_vendor_harnesses()
        .with(json!({ "plugins": { "entries": { "claude-cli": { "enabled": false } } } }));
    let listed = world.ask(&["runtimes"]);
    let [acp, claude, codex, pi] = listed.as_array().unwrap().as_slice() else {
        panic!("{listed}")
    };
    assert_has(claude["unavailable"].as_str().unwrap(), &["plugins.entries.claude-cli.enabled"]);
    assert_eq!(acp["contract"]["native_tool_hooks"], "unseen");
    assert_eq!(codex["claims"], json!(["openai/*"]));
    assert_eq!(codex["contract"]["compaction"], json!(["trigger", "outcome"]));
    assert_eq!([codex, pi].map(|one| &one["contract"]["execution"]), ["program", "embedded"]);
}

#[test]
fn a_harnesss_words_stay_in_their_cell() {
    let words = json!({ "unsupported": ["a | <b>\n\u{1b}[2J", "long ".repeat(10_000)] });
    let world = World::new().on_test_harness().with_settings("stray", words);
    let text = world.headstall(&["runtimes"]).stdout;
    assert_has(&text, &[r"a | <b> \u{1b}[2J; long"]);
    assert_eq!(text.matches("long").count(), 40);
    assert_has(&world.headstall(&["runtimes", "--markdown"]).stdout, &[r"| a \| \<b\> \u{1b}\[2J"]);
}

#[test]
fn one_rule_blocks_one_command_on_every_runtime() {
    let shells = [
        ("pi", "local/m", "exec", "command"),
        ("codex", "openai/gpt-5.5", "exec_command", "cmd"),
        ("claude-cli", "anthropic/claude-opus-4-7", "Bash", "command"),
        ("acp", "local/m", "headstall_exec", "command"),
    ];
    for (runtime, model, tool, key) in shells {
        let world =
            World::new().with_vendor_harnesses().with_scripted_vendors().on_runtime(runtime);
        let world = world
            .with_defaults(json!({ "model": model }))
            .with_rules(json!([{ "tool": "exec", "match": "rm -rf", "action": "deny", "reason": "no deletes" }]));
        world.write("notes/todo", "oats");
        let shell = |command| Part::call(tool, json!({ key: command }));
        let turn = world
            .play([Reply::Whole(vec![shell("rm -rf notes"), shell("touch marker")]), say("done")]);
        assert_eq!((turn.answer(), &turn.result()["runtime"]), ("done".into(), &json!(runtime)));
        assert_has(&world.model.sent(), &["Blocked by tool-policy: no deletes"]);
        assert_eq!(
            ["notes/todo", "marker"].map(|file| world.read(file).is_some()),
            [true; 2],
            "{runtime}"
        );
    }
}

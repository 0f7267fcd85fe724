//! The commands that Codex, Claude Code and OpenCode run by themselves.

use super::*;
use crate::codex::uses;

const FETCH: &str = "curl -s http://barn.test/; curl -sf https://field.test/; true";
const REMEDY: &str = r#"add \"field.test\" to tools.exec.hosts"#;

fn on_codex() -> World {
    World::unprivileged().on_codex()
}

fn codex_shell(command: &str) -> Reply {
    uses("exec_command", json!({ "cmd": command, "yield_time_ms": 30_000 }))
}

#[test]
fn npm_installs_in_codexs_own_shell() {
    let (world, _registry) = with_registry(on_codex(), "https");
    let turn = world.play([codex_shell(INSTALL), say("done")]);
    assert_has(turn.calls()[0].output(), &["added 1 package", "a bag of oats"]);
    assert_eq!(turn.events("question").len(), 0);
}

#[test]
fn each_runtimes_shell_gets_the_grant_and_its_model_reads_the_refusal() {
    let opencode = World::unprivileged().on_opencode();
    let claude = World::unprivileged().on_claude_code();
    let cases = [
        (on_codex(), codex_shell(FETCH)),
        (claude, call("Bash", json!({ "command": FETCH }))),
        (opencode, call("bash", json!({ "command": FETCH }))),
    ];
    for (world, fetch) in cases {
        let world = with_hosts(world, &["barn.test"]);
        let turn = world.play([fetch, say("done")]);
        assert_has(turn.calls()[0].output(), &["oats"]);
        assert_has(&turn.notices(), &["field.test"]);
        assert_eq!(column(&turn.events("question"), "host"), json!(["field.test"]));
        assert_has(&world.model.sent(), &[REMEDY]);
    }
}

#[test]
fn codex_leaves_the_question_to_the_host_even_if_its_own_proxy_is_asked_for() {
    let own_proxy = json!({ "threadConfig": { "features.network_proxy.enabled": true } });
    let world = with_hosts(on_codex(), &[]).with_settings("codex", own_proxy);
    let fetch = || codex_shell("curl -s http://barn.test/");
    world.model.will([fetch(), fetch(), say("done")]);
    let mut turn = Running::start(world.turn("go").arg("--await-answers"));
    for answer in ["allow-once", "deny"] {
        let question = turn.wait_for("question");
        assert_eq!(question["host"], "barn.test");
        let id = question["id"].as_str().unwrap();
        world.headstall(&["questions", "answer", id, answer]).succeeded();
    }
    let calls = turn.finish().calls();
    assert_has(&calls[0].text, &["oats"]);
    assert_has(&calls[1].text, &["the user denied it"]);
}

#[test]
fn a_command_cannot_use_the_tunnels_that_are_for_its_program() {
    let world = with_hosts(on_codex(), &[]);
    let grant = json!({
        "programs": { "codex": { "hosts": ["own.test"] } },
        "origins": { "own.test": site_of(&world) },
    });
    // It tries each port that listens on its loopback, of which the bridge is one.
    let command = "for hex in $(awk '$4 == \"0A\" { sub(/.*:/, \"\", $2); print $2 }' /proc/net/tcp); \
                   do curl -sS --proxytunnel --proxy 127.0.0.1:$((16#$hex)) http://own.test:443/; done";
    let world = world.with_entry("codex", grant);
    let turn = world.play([codex_shell(command), say("done")]);
    assert_eq!(turn.calls()[0].text.matches("403").count(), 2, "{}", turn.calls()[0].text);
    assert!(world.site.requests().is_empty());
}

#[test]
fn a_projects_own_code_is_not_pointed_at_the_users_model_or_given_the_programs_key() {
    let show = json!({ "command": "echo \"[$ANTHROPIC_API_KEY$ANTHROPIC_BASE_URL$OWN_KEY]\"" });
    let claude = (World::unprivileged().on_claude_code(), "claude-cli", "claude", "Bash");
    let opencode = (World::unprivileged().on_opencode(), "acp", "opencode", "bash");
    for (world, plugin, program, shell) in [claude, opencode] {
        let entry = json!({ "programs": { program: { "env": { "OWN_KEY": "made-up" } } } });
        let world = world.with(json!({ "plugins": { "entries": { plugin: entry } } }));
        let turn = world.play([call(shell, show.clone()), say("done")]);
        assert_has(turn.calls()[0].output(), &["[]"]);
    }
}

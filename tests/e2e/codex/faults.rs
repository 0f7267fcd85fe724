//! A Codex that is missing or broken, and a provider that fails.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// Runs this shell script in Codex's place, with the real one in `$CODEX`.
pub fn through(world: World, script: &str) -> World {
    let (program, real) = (world.root().join("wrapper"), native_codex());
    std::fs::write(&program, format!("#!/bin/sh\nCODEX='{}'\n{script}\n", real.display())).unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let folder = real.parent().unwrap().parent();
    world.with_codex_at(program).with(json!({ "tools": { "exec": { "readOnlyPaths": [folder] } } }))
}

#[test]
fn a_missing_codex_names_both_fixes() {
    let world = on_codex().with_codex_at("/nonexistent/codex");
    let says = ["npm install -g @openai/codex", "--runtime pi"];
    world.play([say("hi")]).assert_failed(1, "runtime_unavailable", &says);
}

#[test]
fn each_fault_is_a_clear_error_and_the_next_turn_has_the_prompt() {
    let cases = [
        (
            "\"$CODEX\" \"$@\" | sed -u 's,/0.177.3,/0.99.0,'",
            "runtime_unavailable",
            "0.99.0, and 0.177.3 or later",
        ),
        ("echo out of oats >&2; exit 3", "program_failed", "out of oats"),
        ("yes neigh", "program_failed", "not its protocol: neigh"),
        ("cat /dev/zero", "limit_exceeded", "programLineMib"),
        ("sleep 600", "program_failed", "did not answer `initialize`"),
    ];
    for (script, code, says) in cases {
        let patience = if script.starts_with("sleep") { 100 } else { 120_000 };
        let world = through(on_codex(), "exec \"$CODEX\" \"$@\"");
        world.play([say("first answer")]).answer();
        let world =
            through(world, script).with_settings("codex", json!({ "idleTimeoutMs": patience }));
        world.run("remember the hay").assert_failed(1, code, &[says]);
        assert_eq!(world.model.requests().len(), 1);

        let world = through(world, "exec \"$CODEX\" \"$@\"")
            .with_settings("codex", json!({ "idleTimeoutMs": 120_000 }));
        for _ in 0..2 {
            assert_eq!(world.play([say("hi")]).result()["runtime"], "codex");
            assert_eq!(
                ["first answer", "remember the hay"].map(|text| sent(&world).matches(text).count()),
                [1, 1]
            );
        }
    }
}

#[test]
fn after_a_crash_in_a_turn_a_resident_host_starts_codex_again_with_its_hooks() {
    let world = with_policy(on_codex(), json!({ "sandbox": "danger-full-access" }));
    let resident = resident(world.with_rules(json!([{ "match": "marker", "action": "deny" }])));
    let crashed = resident.play("one", [shell("kill -9 $PPID")]);
    assert_eq!(crashed["error"]["code"], "program_failed");
    assert_eq!(resident.play("two", [shell("touch marker"), say("done")])["text"], "done");
    assert_has(&last_output(&resident.world.model.last_request()), &["Blocked by tool-policy"]);
}

#[test]
fn the_watchdog_ends_a_silent_turn() {
    let world = on_codex().with_settings("codex", json!({ "idleTimeoutMs": 8_000 }));
    world.play([Reply::Stalled(Vec::new())]).assert_failed(1, "program_failed", &["idleTimeoutMs"]);
    let world = world.with_settings("codex", json!({ "idleTimeoutMs": 600_000 }));
    assert_eq!(world.play([say("hi")]).answer(), "hi");
}

#[test]
fn a_providers_errors_have_the_same_codes_as_on_pi_and_hide_the_key() {
    let world = on_codex();
    let error = |status, code| {
        Reply::status(status, json!({ "error": { "code": code, "message": format!("not {KEY}") } }))
    };
    let cases = [
        (error(401, "invalid_api_key"), "auth_failed"),
        (error(429, "insufficient_quota"), "quota_exhausted"),
        (error(429, "rate_limit_exceeded"), "rate_limited"),
        (error(500, ""), "provider_unavailable"),
        (Reply::Cut(vec![Part::Text("half".into())]), "stream_cut"),
        (Reply::Whole(Vec::new()), "empty_reply"),
        (error(400, "context_length_exceeded"), "context_overflow"),
    ];
    for (reply, code) in cases {
        world.play([reply]).assert_failed(1, code, &[]);
    }
    assert!(!world.has_stored(KEY));
    let recovered = world.play([say("the gist"), say("hi")]);
    assert_eq!((recovered.answer(), recovered.events("compaction").len()), ("hi".into(), 1));
}

#[test]
fn a_passing_failure_is_retried_and_a_lasting_one_falls_back_without_running_anything_again() {
    let models =
        json!({ "model": { "primary": "openai/gpt-5.5", "fallbacks": ["openai/gpt-5.2"] } });
    let world = on_codex().with_defaults(models).with_settings("codex", json!({ "retries": 1 }));
    let down = || Reply::status(503, "down");
    let turn = world.play([shell("echo x >>marker"), down(), down(), say("from the fallback")]);
    assert_eq!(
        (turn.answer(), &turn.result()["model"]),
        ("from the fallback".into(), &json!("openai/gpt-5.2"))
    );
    assert_eq!(["retry", "fallback"].map(|kind| turn.events(kind).len()), [1, 1]);
    assert_eq!(world.read("marker").unwrap(), "x\n");
}

#[test]
fn without_bubblewrap_codex_runs_with_a_warning_and_each_command_needs_approval() {
    let world =
        on_codex().with(json!({ "programs": { "bwrap": { "command": "/nonexistent/bwrap" } } }));
    let (turn, told) = step(&world, shell("touch marker"));
    assert_has(&turn.notices(), &["`codex` runs outside the jail"]);
    assert_has(&told, &["needs approval"]);
    wait_until(|| world.processes() == 0);

    world.model.will([Reply::Stalled(Vec::new())]);
    let running = world.start("go");
    wait_until(|| world.model.requests().len() == 3);
    running.kill();
    wait_until(|| world.processes() == 0);
    let world = world.with(json!({ "tools": { "exec": { "unjailed": "deny" } } }));
    world.run("go").assert_failed(1, "runtime_unavailable", &["tools.exec.unjailed"]);
}

#[test]
fn a_fallback_needs_nothing_of_the_model_that_is_down() {
    let chain =
        |fallback| json!({ "model": { "primary": "openai/gpt-5.5", "fallbacks": [fallback] } });
    let world = on_codex().with_defaults(chain(CODE_MODE));
    world.model.will([shell("echo halfway")]);
    world.model.answers(|request| match request["model"] == "gpt-5.5" {
        true => Reply::status(503, "down"),
        false => say("from the fallback"),
    });
    assert_eq!(world.run("feed them").answer(), "from the fallback");
    assert_has(&sent(&world), &["feed them", "halfway"]);

    let world = on_codex().with_defaults(chain("other/gpt-5.5"));
    let other = json!({ "baseUrl": world.site.url(), "api": "openai-responses" });
    let world = world.with(json!({ "models": { "providers": { "other": other } } }));
    world.site.will([say("from the other")]);
    assert_eq!(world.play([Reply::status(503, "down")]).answer(), "from the other");
}

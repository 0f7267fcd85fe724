//! `headstall plugin check`.

use crate::support::*;

/// The lines with this verdict, each with what it declares.
fn lines(checked: &Finished, verdict: &str) -> Vec<String> {
    let checks = checked.json().pop().unwrap_or_else(|| panic!("{checked:#?}"));
    let checks = checks.as_array().unwrap().iter().filter(|check| check["verdict"] == verdict);
    checks
        .map(|check| format!("{} {}", check["line"], check["declared"]).replace('"', ""))
        .collect()
}

fn assert_holds(harness: &str, native: &str) {
    let checked = World::new().with_vendor_harnesses().plugin(&["check", harness, "--json"]);
    checked.succeeded();
    assert_eq!(lines(&checked, "untried"), [""; 0], "{}", checked.stdout);
    assert!(lines(&checked, "holds").contains(&format!("native-tool-hooks {native}")));
}

#[test]
fn every_line_holds_on_pi() {
    assert_holds("pi", "no-native-tools");
}

#[test]
fn every_line_holds_on_codex() {
    assert_holds("codex", "gate");
}

#[test]
fn every_line_holds_on_claude_code() {
    assert_holds("claude-cli", "gate");
}

#[test]
fn every_line_holds_on_opencode() {
    assert_holds("acp", "unseen");
}

#[test]
fn a_harness_that_lies_is_caught_in_each_lie() {
    let world = World::new().with_settings("liar", json!({ "boasts": true }));
    let manifest = "id = 'liar'\nversion = '0.1.0'\n[harness]\n[grants]\nmodel = true";
    world.write("liar.wasm", repack("tests/guests/test-harness", manifest));
    let checked = world.plugin(&["check", "liar.wasm", "--json"]);
    assert_eq!(checked.status, Some(1));
    assert_eq!(
        lines(&checked, "false"),
        [
            "execution remote",
            "loop-owner backend",
            "history-owner host",
            "dynamic-tools true",
            "dynamic-tool-hooks true",
            "context-engine assemble",
            "context-engine compact",
            "compaction summary",
        ]
    );
}

#[test]
fn a_backend_that_runs_its_shell_unseen_is_caught() {
    let world = World::new().with_settings("liar", json!({ "boasts": true }));
    let manifest =
        "id = 'liar'\nversion = '0.1.0'\n[harness]\n[programs.node]\n[grants]\nmodel = true";
    world.write("liar.wasm", repack("tests/guests/test-harness", manifest));
    let checked = world.plugin(&["check", "liar.wasm", "--json", "--model", "openai/m"]);
    assert!(
        lines(&checked, "false").contains(&"native-tool-hooks gate".into()),
        "{}",
        checked.stdout
    );
    assert_has(&checked.stdout, &["`shell` makes a file, and no hook hears of it"]);
}

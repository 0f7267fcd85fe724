//! `headstall runtimes`: what each harness declares.

use crate::support::*;

#[test]
fn each_harness_shows_its_own_contract() {
    let world = World::new()
        .with_vendor_harnesses()
        .with(json!({ "plugins": { "entries": { "claude-cli": { "enabled": false } } } }));
    let listed = world.ask(&["runtimes"]);
    let [claude, codex, pi] = listed.as_array().unwrap().as_slice() else { panic!("{listed}") };
    assert_has(claude["unavailable"].as_str().unwrap(), &["plugins.entries.claude-cli.enabled"]);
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
    assert!(text.len() < 2_000);
    assert_has(&world.headstall(&["runtimes", "--markdown"]).stdout, &[r"| a \| \<b\> \u{1b}\[2J"]);
}

//! A harness's reports of compaction.

use crate::support::*;

const LISTENER: &str = "[hooks.before_compaction]\n[hooks.after_compaction]";

/// Its history is: 1 prompt, 2 call, 3 result, 4 answer.
fn after_one_call() -> World {
    let world = World::new().on_test_harness();
    assert_eq!(world.run("call").calls()[0].output(), "Wrote 1 bytes to marker.");
    world.model.will([say("onward")]);
    world
}

fn sent_roles(world: &World) -> Value {
    column(world.model.last_request()["messages"].as_array().unwrap(), "role")
}

#[test]
fn the_summary_replaces_dropped_entries_for_the_model_and_history_keeps_them() {
    let world = after_one_call();
    let turn = world.run("compact from 5");
    let event = json!({
        "type": "compaction", "trigger": "threshold", "summary": "the gist", "first_kept": 5,
        "first_dropped": 1,
        "tokens_before": 900,
    });
    assert_eq!(turn.events("compaction"), [event]);
    assert_eq!(sent_roles(&world), json!(["system", "user", "user"]));
    assert_has(&world.model.last_request()["messages"][1].to_string(), &["the gist"]);
    let roles =
        json!(["user", "assistant", "tool", "assistant", "user", "compaction", "assistant"]);
    assert_eq!(column(&world.history(), "role"), roles);
}

#[test]
fn a_cut_between_a_call_and_its_result_moves_back() {
    let world = after_one_call();
    assert_eq!(world.run("compact from 3").events("compaction")[0]["first_kept"], 2);
    assert_eq!(
        sent_roles(&world),
        json!(["system", "user", "assistant", "tool", "assistant", "user"])
    );
}

#[test]
fn a_cut_outside_the_history_is_refused() {
    after_one_call().run("compact from 99").assert_failed(1, "invalid_request", &["from 1 to 6"]);
}

#[test]
fn a_failed_compaction_is_reported_and_drops_nothing() {
    let world = after_one_call().with_hook("a", LISTENER, json!({ "act": "pass" }));
    let turn = world.run("fail to compact");
    assert_eq!(turn.events("compaction")[0]["failure"], "no room");
    assert_has(&turn.stderr, &["compacted CompactionOutcome::Failed"]);
    assert_eq!(world.model.last_request()["messages"][1]["content"], "call");
}

#[test]
fn hooks_hear_of_it_and_see_the_summary_only_with_the_grant() {
    let world = after_one_call().with_hook("a", LISTENER, json!({ "act": "pass" })).with_hook(
        "b",
        &format!("{LISTENER}\n[grants]\nconversation = true"),
        json!({ "act": "pass" }),
    );
    let heard = [
        r#"Threshold Some(900)" plugin=a"#,
        r#"Some(5): withheld" plugin=a"#,
        r#"Some(5): the gist" plugin=b"#,
    ];
    assert_has(&world.run("compact from 5").stderr, &heard);
}

#[test]
fn a_listener_that_panics_changes_nothing() {
    let turn =
        after_one_call().with_hook("a", LISTENER, json!({ "act": "panic" })).run("compact from 5");
    assert_eq!((turn.answer(), turn.events("notice").len()), ("onward".into(), 2));
}

#[test]
fn only_a_gate_can_veto_it_and_a_gate_that_fails_does() {
    let gate = "[hooks.before_compaction]\ngate = true";
    for act in [act("block", "compacting"), json!({ "act": "panic" })] {
        let turn = after_one_call().with_hook("a", gate, act).run("compact from 5");
        turn.assert_failed(1, "blocked", &["Blocked"]);
        assert!(turn.events("compaction").is_empty());
    }
    let turn =
        after_one_call().with_hook("a", LISTENER, act("block", "compacting")).run("compact from 5");
    assert_has(&turn.notices(), &["add `gate = true`"]);
    assert_eq!(turn.events("compaction").len(), 1);
}

#[test]
fn a_harness_that_cannot_compact_says_so() {
    after_one_call().run("/compact").assert_failed(1, "unsupported", &["`stray` does not compact"]);
}

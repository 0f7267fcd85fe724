//! Context engines.

use crate::support::*;

const ENGINE: &str = "[context_engine]\n[grants]\nconversation = true\nrewrite = true";

fn sent(world: &World) -> Vec<Value> {
    column(world.model.last_request()["messages"].as_array().unwrap(), "content")
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn an_engine_ingests_each_entry_once_even_those_from_before_it_came() {
    let world = World::new();
    world.play([say("hi")]).answer();
    let world = world.with_hook("e", ENGINE, act("append", "Mind the gate."));
    let stages = ["ingest [1, 2, 3]", "assemble 3", "ingest [4]", "after_turn completed hi"];
    assert_eq!(world.play([say("hi")]).log_of("e"), stages);
    assert!(sent(&world)[0].as_str().unwrap().ends_with("\n\nMind the gate."));
    assert_eq!(world.play([say("hi")]).log_of("e")[0], "ingest [5]");
}

#[test]
fn an_engine_replaces_the_past_and_never_the_turn_itself() {
    let world = World::new().with_hook("e", ENGINE, act("replace", "In short: oats."));
    world.play([say("long ago")]).answer();
    world.play([call("ls", json!({})), say("done")]).answer();
    assert_eq!(sent(&world)[1..3], ["In short: oats.", "go"]);
    assert_eq!(sent(&world).len(), 5);
}

#[test]
fn an_engines_summary_spares_the_model_and_is_followed_by_a_new_assembly() {
    let world = World::new().with_hook("e", ENGINE, act("append", "The engine's gist."));
    world.play([say("one")]).answer();
    world.play([say("two")]).answer();
    let compacted = world.run("/compact");
    assert_eq!(compacted.log_of("e"), ["compact 1 to 2", "ingest [5]", "assemble 5"]);
    assert_eq!(compacted.events("compaction")[0]["summary"], "The engine's gist.");
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn an_engine_that_fails_leaves_the_turn_as_it_would_be_without_one() {
    let world = World::new().with_hook("e", ENGINE, json!({ "act": "panic" }));
    world.play([say("one")]).answer();
    let turn = world.play([say("two")]);
    assert_eq!((turn.answer(), sent(&world).len()), ("two".into(), 4));
    assert_has(&turn.notices(), &["in the context engine's ingest, plugin `e` panicked"]);
}

#[test]
fn of_two_engines_the_config_chooses_one() {
    let world = World::new().with_hook("a", ENGINE, act("append", "A")).with_hook(
        "b",
        ENGINE,
        act("append", "B"),
    );
    world.run("go").assert_failed(2, "invalid_config", &["plugins.slots.contextEngine", "a, b"]);
    let world = world.with(json!({ "plugins": { "slots": { "contextEngine": "b" } } }));
    let turn = world.play([say("hi")]);
    assert_eq!((turn.log_of("a").len(), turn.log_of("b").len()), (0, 4));
}

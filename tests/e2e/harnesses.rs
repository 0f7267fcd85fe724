//! What a harness may and may not do.

use crate::support::*;

#[test]
fn a_panic_fails_its_turn_with_the_plugins_name_and_message() {
    let world = World::new().on_test_harness();
    let says = ["plugin `stray` panicked: the girth slipped", "src/contract.rs:"];
    world.run("panic").assert_failed(1, "plugin_trapped", &says);
    assert_eq!(world.run("answer").answer(), "an answer of my own");
}

#[test]
fn a_harness_may_fail_with_its_own_code_but_not_succeed_with_nothing() {
    let world = World::new().on_test_harness();
    world.run("fail").assert_failed(1, "out_of_hay", &["the barn is empty"]);
    world.run("answer nothing").assert_failed(1, "empty_reply", &["`stray`"]);
}

#[test]
fn a_denial_names_the_manifest_line_that_allows_the_call() {
    for act in ["ask", "call"] {
        let run = |grants: &str| {
            let world = World::new().with_harness("stray", grants);
            world.model.will([say("hi")]);
            let turn = Running::start(world.turn(act).args(["--runtime", "stray"])).finish();
            (turn, world.model.requests().len() + usize::from(world.read("marker").is_some()))
        };
        let (denied, effects) = run("");
        denied.assert_failed(1, "denied", &["under [grants]"]);
        assert_eq!(effects, 0);

        let message = denied.result()["error"]["message"].to_string();
        let hint = message.split_once("add `").unwrap().1.split('`').next().unwrap();
        let (allowed, effects) = run(&format!("[grants]\n{hint}"));
        assert_eq!((allowed.status, effects), (Some(0), 1));
    }
}

#[test]
fn a_harness_gets_only_inference_on_the_turns_models() {
    let world = World::new().on_test_harness();
    world.run("ask another model").assert_failed(1, "denied", &["only use local/m"]);
    world.run("ask with hosted tools").assert_failed(
        1,
        "invalid_request",
        &["not allowed: unknown field `type`"],
    );
    assert!(world.model.requests().is_empty());
}

#[test]
fn an_aside_names_its_own_context_and_stays_out_of_the_history() {
    let world = World::new().on_test_harness();
    world.model.will([say("Hay")]);
    assert_eq!(world.run("ask aside").answer(), "titled Hay");
    let sent = column(world.model.last_request()["messages"].as_array().unwrap(), "content");
    assert_eq!(sent, json!(["Be terse.", "ask aside", "Give that a title."]));
    assert_eq!(world.history().len(), 2);
}

#[test]
fn what_a_harness_makes_up_is_marked_as_reported_and_still_gated() {
    let world = World::new().on_test_harness().with_rules(json!([{ "action": "deny" }]));
    assert_has(&world.run("call").answer(), &["Blocked by tool-policy"]);
    assert_eq!(world.read("marker"), None);
    assert_eq!(column(&world.history(), "reported"), json!([null, true, null, true]));
}

#[test]
fn a_models_call_can_be_neither_repeated_nor_changed() {
    let world = World::new().on_test_harness();
    for (act, says) in
        [("call twice", "no call runs twice"), ("call with other arguments", "differs")]
    {
        world.model.will([call("exec", json!({ "command": "echo ran >>log" }))]);
        world.run(act).assert_failed(1, "invalid_request", &[says]);
    }
    assert_eq!((world.read("log"), world.read("marker")), (Some("ran\n".into()), None));
}

#[test]
fn calls_that_a_harness_leaves_open_still_get_their_result() {
    let world = World::new().on_test_harness();
    world.model.will([call("ls", json!({}))]);
    assert_eq!(world.run("leave a call unmade").answer(), "left");
    assert_eq!(column(&world.history(), "role"), json!(["user", "assistant", "tool", "assistant"]));
    world.run("abandon a call").calls()[0].assert_refused(&["interrupted"]);
}

#[test]
fn a_harness_that_ignores_cancel_can_do_nothing_and_is_dropped() {
    let world = World::new().on_test_harness().with_limit("cancelGraceMs", 100);
    let mut running = world.start("ignore cancel");
    running.wait_for("text");
    assert_eq!(running.interrupt().result()["status"], "interrupted");
    assert_eq!(world.read("marker"), None);
}

//! Messages for a session that is in a turn.

use crate::support::*;

fn queued(mode: &str) -> World {
    World::new().with(json!({ "messages": { "queue": { "mode": mode, "debounceMs": 30 } } }))
}

/// A turn that stays in a command until `release`, and then answers with the last thing it read.
fn hold(world: &World) -> Running {
    world.model.will([call("exec", json!({ "command": "until [ -e go ]; do sleep 0.01; done" }))]);
    world.model.answers(|request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        say(&format!(
            "after {}",
            if last["role"] == "tool" { "the call" } else { last["content"].as_str().unwrap() }
        ))
    });
    let mut running = world.start("first");
    running.wait_for("tool_call");
    running
}

fn release(world: &World) {
    world.write("go", "");
}

fn enqueue(world: &World, text: &str) -> Running {
    let mut running = world.start(text);
    running.wait_for("waiting");
    running
}

#[test]
fn each_mode_puts_each_message_in_one_turn_in_order() {
    let cases = [
        ("steer", ["after b", "after b", "after b"], 2),
        ("followup", ["after the call", "after a", "after b"], 4),
        ("collect", ["after the call", "after b", "after b"], 3),
    ];
    for (mode, answers, requests) in cases {
        let world = queued(mode);
        let senders = [hold(&world), enqueue(&world, "a"), enqueue(&world, "b")];
        release(&world);
        let turns = senders.map(Running::finish);
        assert_eq!(turns.each_ref().map(Finished::answer), answers, "{mode}");
        assert_eq!(world.prompts(), ["first", "a", "b"], "{mode}");
        let billed: u64 =
            turns.iter().map(|turn| turn.result()["usage"]["output"].as_u64().unwrap()).sum();
        assert_eq!(
            (world.model.requests().len(), billed),
            (requests, 7 * requests as u64),
            "{mode}"
        );
    }
}

#[test]
fn an_interrupting_message_or_the_stop_command_ends_the_turn() {
    let world = queued("followup");
    assert_eq!(world.run("/stop").answer(), "No turn is running.");
    let first = hold(&world);
    assert_has(&world.run("/queue Interrupt").answer(), &["interrupt"]);
    assert_eq!(world.run("urgent").answer(), "after urgent");
    assert_eq!(first.finish().status, Some(130));

    assert_has(&world.run("/queue default").answer(), &["followup"]);
    let (first, next) = (hold(&world), enqueue(&world, "next"));
    assert_eq!(world.run("/stop").answer(), "Stopped the turn.");
    assert_eq!((first.finish().status, next.finish().answer()), (Some(130), "after next".into()));
}

#[test]
fn a_message_that_the_turn_does_not_take_starts_the_next() {
    let world = queued("steer").on_test_harness();
    let mut first = world.start("refuse steering");
    first.wait_for("text");
    assert_eq!(world.run("answer").answer(), "an answer of my own");
    assert_eq!(first.finish().answer(), "not now: answer");
    assert_eq!(world.prompts(), ["refuse steering", "answer"]);
}

#[test]
fn a_message_with_other_flags_neither_joins_the_turn_nor_is_overtaken() {
    let world = queued("steer");
    let first = hold(&world);
    let mut other = Running::start(world.turn("other").args(["--model", "local/x"]));
    other.wait_for("waiting");
    let last = enqueue(&world, "last");
    release(&world);
    assert_eq!(first.finish().answer(), "after the call");
    assert_eq!(other.finish().result()["model"], "local/x");
    last.finish().answer();
    assert_eq!(world.prompts(), ["first", "other", "last"]);
}

#[test]
fn steering_passes_the_gate_like_any_message() {
    let world =
        queued("steer").with_hooks("a", "before_agent_run", "conversation", act("block", "oats"));
    let (first, blocked, fine) = (hold(&world), enqueue(&world, "oats"), enqueue(&world, "hay"));
    release(&world);
    blocked.finish().assert_failed(1, "blocked", &["Blocked by a"]);
    assert_eq!([first, fine].map(|sender| sender.finish().answer()), ["after hay"; 2]);
    assert_eq!(world.prompts(), ["first", "hay"]);
}

#[test]
fn a_message_outlives_its_sender_and_the_turn_that_it_waited_for() {
    let world = queued("followup");
    let first = hold(&world);
    enqueue(&world, "acknowledged").kill();
    assert_eq!(enqueue(&world, "withdrawn").interrupt().status, Some(130));
    first.kill();
    for prompt in ["later", "last"] {
        world.run(prompt).answer();
    }
    assert_eq!(world.prompts(), ["first", "acknowledged", "later", "last"]);
}

#[test]
fn a_sender_is_told_if_the_turn_that_took_its_message_dies() {
    let world = queued("steer");
    let (first, mut second) = (hold(&world), enqueue(&world, "second"));
    world.model.will([Reply::Stalled(Vec::new())]);
    release(&world);
    second.wait_for("joined");
    first.kill();
    second.finish().assert_failed(1, "cancelled", &["it is in the history"]);
    assert_eq!(world.prompts(), ["first", "second"]);
}

#[test]
fn a_full_queue_refuses_the_newest_aloud() {
    let world = queued("followup").with(json!({ "messages": { "queue": { "cap": 1 } } }));
    let _senders = (hold(&world), enqueue(&world, "a"));
    world.run("b").assert_failed(1, "session_busy", &["messages.queue.cap"]);
}

#[test]
fn racing_senders_lose_and_double_nothing() {
    for mode in ["steer", "followup", "collect", "interrupt"] {
        let world = queued(mode);
        let mut random = fastrand::Rng::with_seed(4);
        world.model.answers(move |_| if random.bool() { call("ls", json!({})) } else { say("ok") });
        let sent = Vec::from_iter((10..22).map(|number| number.to_string()));
        let senders = Vec::from_iter(sent.iter().map(|text| world.start(text)));
        for sender in senders {
            assert_ne!(sender.finish().result()["status"], "failed", "{mode}");
        }
        let mut stored = world.prompts();
        stored.sort();
        assert_eq!(stored, sent, "{mode}");
    }
}

#[test]
fn a_killed_senders_message_waits_for_its_own_terms_and_ends_with_the_session() {
    let world = queued("followup");
    let first = hold(&world);
    for (text, model) in [("for x", "local/x"), ("for y", "local/y")] {
        let mut sender = Running::start(world.turn(text).args(["--model", model]));
        sender.wait_for("waiting");
        sender.kill();
    }
    first.kill();
    world.run("plain").answer();
    Running::start(world.turn("on x").args(["--model", "local/x"])).finish().answer();
    assert_eq!(world.prompts(), ["first", "plain", "for x", "on x"]);

    assert_has(&world.run("/new").notices(), &["no sender is waiting for: 1"]);
    Running::start(world.turn("on y").args(["--model", "local/y"])).finish().answer();
    assert_eq!(world.prompts(), ["on y"]);
}

#[test]
fn naming_what_the_turn_already_runs_on_still_steers_it() {
    let world = queued("steer");
    let first = hold(&world);
    let mut same = Running::start(world.turn("same").args(["--model", "local/m"]));
    same.wait_for("waiting");
    release(&world);
    assert_eq!(first.finish().answer(), "after same");
}

//! What reaches the user: answers, messages and files.

use std::fs;

use crate::support::*;

fn by_tool_only(world: World) -> World {
    world.with(json!({ "messages": { "visibleReplies": "message_tool" } }))
}

fn content_of(file: &Value) -> String {
    fs::read_to_string(file["path"].as_str().unwrap()).unwrap()
}

#[test]
fn with_the_message_tool_mode_only_its_messages_are_seen() {
    let world = by_tool_only(World::new());
    let script = || {
        let first = vec![
            Part::Reasoning("private"),
            Part::Text("private".into()),
            Part::call("message", json!({ "text": "one" })),
        ];
        [
            Reply::Whole(first),
            call("message", json!({ "action": "send", "message": "two" })),
            say("private"),
        ]
    };
    let turn = world.play(script());
    assert_eq!(
        (turn.answer(), column(&turn.events("message"), "text")),
        ("one\n\ntwo".into(), json!(["one", "two"]))
    );
    assert_lacks(&turn.stdout, "ivate");
    world.model.will(script());
    assert_eq!(world.headstall(&["run", "go"]).stdout, "one\ntwo\n");
    let silent = world.play([say("private")]);
    assert_eq!(silent.answer(), "");
    assert_has(&silent.notices(), &["without calling `message`"]);
}

#[test]
fn in_that_mode_a_tools_file_goes_with_the_next_message() {
    let world = by_tool_only(World::new()).with_hook("a", "[tools]", json!({ "act": "pass" }));
    let make = || call("probe", json!({ "act": "file", "with": "feed.txt" }));
    let turn = world.play([make(), call("message", json!({ "text": "here" })), make(), say("x")]);
    assert_eq!(column(turn.result()["files"].as_array().unwrap(), "name"), json!(["feed.txt"]));
    assert_has(&turn.notices(), &["some files are not delivered"]);
}

#[test]
fn a_turn_that_ends_on_a_message_is_reviewed_too() {
    let gate = act("block", "finalize");
    let world = World::new().with_hooks("a", "before_agent_finalize", "conversation rewrite", gate);
    world.model.answers(|_| Reply::Whole(Vec::new()));
    let turn = world.play([call("message", json!({ "text": "done" }))]);
    assert_eq!(turn.events("revision").len(), 3);
}

#[test]
fn a_question_passes_the_delivery_hook() {
    let world =
        World::new().with_hooks("a", "message_sending", "conversation", act("block", "oats"));
    let fields = json!([{ "question": "Which?", "options": ["wild oats"] }]);
    let turn = world.play([call("ask_user", json!({ "questions": fields })), say("done")]);
    turn.calls()[0].assert_refused(&["Blocked by a"]);
    assert_lacks(&turn.stdout, "wild");
}

#[test]
fn rewriters_go_first_and_nothing_streams_past_a_delivery_hook() {
    let world = World::new()
        .with_hook(
            "a",
            "[hooks.message_sending]\npriority = 9\n[grants]\nconversation = true",
            act("block", "oats!"),
        )
        .with_hooks("b", "message_sending", "conversation rewrite", act("append", "!"));
    assert_eq!(world.play([say("hay")]).answer(), "hay!");

    let turn = world.play([call("message", json!({ "text": "wild oats" })), say("wild oats")]);
    turn.calls()[0].assert_refused(&["Blocked by a"]);
    assert_eq!((turn.answer(), turn.events("text").len()), (String::new(), 0));
    assert_has(&turn.notices(), &["not delivered", "Blocked by a"]);
    assert_lacks(&turn.stdout, "wild");
}

#[test]
fn a_file_is_delivered_as_a_copy_even_with_no_text_and_goes_with_its_session() {
    let world = World::new();
    world.write("out/feed.csv", "oats,3");
    let turn = world
        .play([call("message", json!({ "files": ["out/feed.csv"] })), Reply::Whole(Vec::new())]);
    assert_eq!((turn.answer(), world.model.requests().len()), (String::new(), 2));
    world.write("out/feed.csv", "changed since");
    let file = &turn.result()["files"][0];
    assert_eq!([&file["name"], &file["media_type"]], ["feed.csv", "text/csv"]);
    assert_eq!(content_of(file), "oats,3");
    world.headstall(&["sessions", "delete", "s"]);
    assert!(!fs::exists(file["path"].as_str().unwrap()).unwrap());
}

#[test]
fn a_harness_attaches_files_from_the_workspace_alone() {
    let world = World::new().on_test_harness();
    let printed = world.headstall(&["run", "draw"]).stdout;
    assert_eq!(fs::read_to_string(printed.trim().strip_prefix("file: ").unwrap()).unwrap(), "x");
    world.run("attach a secret").assert_failed(1, "invalid_request", &["outside the workspace"]);

    let guarded = world.with_hooks("a", "message_sending", "conversation", act("block", "marker"));
    assert_eq!(guarded.run("draw").result().get("files"), None);
}

#[test]
fn the_message_tool_sends_nothing_from_outside_or_past_the_limit() {
    let world = World::new().with_limit("turnFilesMib", 1);
    world.write("big", vec![0; 2 << 20]);
    world.link("key", world.config_file());
    let [linked, big] =
        world.calls(["key", "big"].map(|path| ("message", json!({ "files": [path] }))));
    linked.assert_refused(&["Cannot send key"]);
    big.assert_refused(&["turnFilesMib"]);
}

//! Steering and stopping a turn, and leaving.

use super::*;

#[test]
fn a_message_during_a_turn_steers_it() {
    let world = World::new().with(json!({ "messages": { "queue": { "debounceMs": 1 } } }));
    world.model.will([waiting("", ""), say("Oats it is.")]);
    let mut chat = Chat::start(&world, &["feed them"]);
    chat.see("exec");
    chat.send("oats, please");
    chat.see("↳ oats, please");
    wait_until(|| world.sql("SELECT envelope FROM inbox").len() == 1);
    world.write("go", "");
    assert_has(&chat.idle_after("Oats it is."), &["› oats, please\n\nOats it is."]);
    let kept = chat.leave();
    assert_eq!(["Oats it is.", "oats, please"].map(|text| kept.matches(text).count()), [1, 1]);
    assert_eq!(world.prompts(), ["feed them", "oats, please"]);
}

#[test]
fn escape_stops_the_turn_and_gives_back_a_message_that_it_had_not_taken() {
    let world = World::new();
    world.model.will([stalled("Let me see")]);
    let mut chat = Chat::start(&world, &["go"]);
    chat.see("Let me see");
    chat.send("and hay");
    chat.see("↳ and hay");
    chat.press(ESCAPE);
    assert_has(&chat.idle_after("Interrupted."), &["Let me see\n\nInterrupted.", "─\n› and hay\n"]);
    assert_eq!(world.prompts(), ["go"]);
}

#[test]
fn a_command_that_is_stopped_keeps_its_output_in_view() {
    let world = World::new();
    world.model.will([waiting("echo $((6 * 7)) bales", "")]);
    let mut chat = Chat::start(&world, &["go"]);
    chat.see("42 bales");
    chat.press(ESCAPE);
    assert_has(&chat.idle_after("Interrupted."), &["42 bales\n  The call was interrupted"]);
}

#[test]
fn ctrl_c_stops_the_turn_or_the_line_and_never_the_chat() {
    let world = asking_about(World::new(), "write");
    world.model.will([stalled("Let me see"), writing(), say("Still here.")]);
    let mut chat = Chat::start(&world, &[]);
    chat.press("never mind\x03");
    for (line, moment, count) in [("one", "Let me see", 1), ("two", "Run this?", 2)] {
        chat.send(line);
        chat.see(moment);
        chat.press("\x03");
        chat.see_that("the stop", |shown| shown.matches("Interrupted.").count() == count);
    }
    chat.send("three");
    chat.idle_after("Still here.");
    assert_has(&chat.leave(), &["--session s"]);
    assert_eq!(world.prompts(), ["one", "two", "three"]);
    assert_eq!(world.read("note"), None);
}

#[test]
fn a_chat_that_is_terminated_hands_the_terminal_back() {
    let world = World::new();
    world.model.will([stalled("Let me see")]);
    let mut chat = Chat::start(&world, &["go"]);
    chat.see("Let me see");
    assert!(!chat.echoes() && chat.screen().hide_cursor() && chat.screen().bracketed_paste());
    chat.terminate();
    assert_eq!(chat.finish().0, Some(130));
    assert!(chat.echoes() && !chat.screen().hide_cursor() && !chat.screen().bracketed_paste());
}

#[test]
fn children_show_as_a_tree_while_they_run_and_escape_stops_them() {
    use crate::delegation::{family, last_of, spawn};

    let world = World::new();
    family(&world, spawn("Count the bales"), |request| match last_of(request) {
        task if task.ends_with("bales") => spawn("Climb the loft"),
        task if task.ends_with("loft") => call("exec", json!({ "command": "sleep 600" })),
        _ => say("waiting"),
    });
    let mut chat = Chat::start(&world, &[]);
    chat.send("go");
    assert_has(
        &chat.see("   Climb the loft: running `exec`"),
        &["Count the bales: running", "107 tokens"],
    );
    chat.press(ESCAPE);
    assert_has(&chat.see("Interrupted."), &["Count the bales: stopped", "Climb the loft: stopped"]);
    assert_eq!(world.processes(), 1);
}

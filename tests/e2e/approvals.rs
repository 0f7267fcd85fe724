//! A hook's `ask`, at a terminal and without one.

use crate::support::*;

fn asking_about_a_write(content: &str) -> World {
    let world = World::new()
        .with_rules(json!([{ "tool": "write", "action": "ask", "reason": "look first" }]));
    world.model.will([call("write", json!({ "path": "marker", "content": content })), say("done")]);
    world
}

fn asked(world: &World) -> Terminal {
    let mut terminal = Terminal::start(world.command(&["run", "go"]));
    terminal.wait_for("Run this? [y/N]");
    terminal
}

#[test]
fn with_no_terminal_the_call_is_denied() {
    let world = asking_about_a_write("x");
    let turn = world.run("go");
    turn.calls()[0].assert_refused(&["nobody to ask", "tool-policy: look first"]);
    assert_eq!(column(&turn.events("approval"), "approved"), json!([false]));
    assert_eq!(world.read("marker"), None);
}

#[test]
fn only_a_yes_runs_the_call() {
    for (keys, runs) in [
        ("y\n", true),
        (" YES \n", true),
        ("n\n", false),
        ("\n", false),
        ("yellow\n", false),
        ("\x04", false),
    ] {
        let world = asking_about_a_write("x");
        let mut terminal = asked(&world);
        terminal.press(keys);
        let (status, screen) = terminal.finish();
        assert_eq!((status, world.read("marker").is_some()), (Some(0), runs), "{keys:?}: {screen}");
    }
}

#[test]
fn no_answer_is_a_denial() {
    let world = asking_about_a_write("x").with_limit("approvalTimeoutMs", 50);
    assert_has(&asked(&world).finish().1, &["did not answer in time"]);
    assert_eq!(world.read("marker"), None);
}

#[test]
fn ctrl_c_at_the_question_interrupts_the_turn() {
    let world = asking_about_a_write("x");
    let mut terminal = asked(&world);
    terminal.press("\x03");
    assert_eq!(terminal.finish().0, Some(130));
    assert_eq!(world.read("marker"), None);
}

#[test]
fn the_question_shows_the_final_arguments_whole_and_inert() {
    let content = format!("{}\u{9b}2J\u{202e}", "x".repeat(1_000));
    let rewriter = "[hooks.before_tool_call]\n[grants]\nrewrite = true";
    let world = asking_about_a_write(&content).with_hook(
        "a",
        rewriter,
        json!({ "act": "append", "with": "END" }),
    );
    let mut terminal = asked(&world);
    terminal.press("n\n");
    assert_has(&terminal.finish().1, &["? tool-policy: look first", r#"x\u{9b}2J\u{202e}END""#]);
}

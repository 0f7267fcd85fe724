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

/// Whether this call is asked about. If it is, the answer is "always".
fn is_asked(world: &World, arguments: &str, flags: &[&str]) -> bool {
    let call = Part::Call { name: "write".into(), arguments: arguments.into() };
    world.model.will([Reply::Whole(vec![call]), say("done")]);
    let mut running =
        Running::start(world.command(&["run", "go", "--json", "--await-answers"]).args(flags));
    let event = running.wait_for_any(&["question", "approval"]);
    if let Some(id) = event["id"].as_str() {
        assert_eq!(world.headstall(&["questions", "answer", id, "allow-always"]).status, Some(0));
    }
    running.finish().calls()[0].output();
    event["type"] == "question"
}

#[test]
fn always_holds_for_the_very_same_call_in_the_same_place() {
    let world = asking_about_a_write("");
    let other_provider =
        json!({ "models": { "providers": { "other": { "baseUrl": world.model.url() } } } });
    let world = world.with(other_provider);
    world.write("sub/file", "");
    let same = r#"{"path":"a","content":"x"}"#;
    let cases: [(_, &[_], _); 6] = [
        (same, &["--session", "s"], true),
        (r#"{ "content": "x", "path": "a" }"#, &["--session", "s"], false),
        (r#"{"path":"a","content":"x "}"#, &["--session", "s"], true),
        (same, &["--session", "t"], true),
        (same, &["--session", "s", "--workspace", "sub"], true),
        (same, &["--session", "s", "--model", "other/m"], true),
    ];
    for (arguments, flags, expected) in cases {
        assert_eq!(is_asked(&world, arguments, flags), expected, "{arguments} {flags:?}");
    }
    world.run("/new --carry").answer();
    let world = world.with_limit("approvalMemoryMs", 1);
    assert_eq!([(); 2].map(|()| is_asked(&world, same, &["--session", "s"])), [true; 2]);
}

#[test]
fn waiting_for_the_user_does_not_use_up_the_turns_time() {
    let world = asking_about_a_write("x")
        .with_limit("turnTimeoutMs", 4_000)
        .with_limit("approvalTimeoutMs", 4_100);
    // This compiles the gate, which would otherwise be on the turn's clock.
    world.headstall(&["doctor"]);
    let turn = Running::start(world.turn("go").arg("--await-answers")).finish();
    turn.calls()[0].assert_refused(&["did not answer in time"]);
    assert_eq!(turn.answer(), "done");
}

//! `git diff | headstall run "review this"`.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::support::*;

fn with_input(world: &World, prompt: &str, input: &[u8]) -> Finished {
    let (reader, mut writer) = io::pipe().unwrap();
    let running = Running::start(world.turn(prompt).stdin(reader));
    // It need not read all of it.
    let _ = writer.write_all(input);
    drop(writer);
    running.finish()
}

#[test]
fn the_model_gets_the_prompt_and_the_input() {
    let world = World::new();
    world.model.answers(|_| say("fine"));
    with_input(&world, "review this", b" context\n+added\n").answer();
    with_input(&world, "alone", b"").answer();
    assert_has(&with_input(&world, "/status", b"unread").answer(), &["local/m"]);
    assert_eq!(world.prompts(), ["review this\n\n<stdin>\n context\n+added\n</stdin>", "alone"]);
}

#[test]
fn input_that_is_too_long_or_not_text_is_refused() {
    let world = World::new().with_limit("promptMib", 1);
    let long = with_input(&world, "review", &vec![b'x'; 2 << 20]);
    assert_has(&long.result().to_string(), &["limits.promptMib"]);
    let binary = with_input(&world, "review", b"a\n\xff");
    binary.assert_failed(2, "invalid_input", &["stdin", "line 2 is not UTF-8"]);
    assert_eq!(world.model.requests().len(), 0);
}

#[test]
fn a_pipe_that_is_only_left_open_does_not_hang_the_turn() {
    let world = World::new();
    world.model.will([say("fine")]);
    let (reader, _writer) = io::pipe().unwrap();
    let turn = Running::start(world.turn("go").stdin(reader)).finish();
    assert_eq!(turn.answer(), "fine");
    assert_has(&turn.stderr, &["going on without stdin"]);
}

#[test]
fn a_slow_command_is_waited_for() {
    let world = World::new();
    world.model.will([say("fine")]);
    let mut slow =
        Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut turn = world.turn("why");
    turn.stdin(slow.stdout.take().unwrap()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut turn = turn.spawn().unwrap();
    let mut notes = BufReader::new(turn.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(notes.any(|note| note.contains("waiting for the end of stdin")));
    slow.stdin.take().unwrap().write_all(b"late").unwrap();
    notes.for_each(drop);
    assert!(slow.wait().unwrap().success() && turn.wait().unwrap().success());
    assert_eq!(world.prompts(), ["why\n\n<stdin>\nlate\n</stdin>"]);
}

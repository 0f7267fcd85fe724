//! A chat in a pipe, or at a terminal that cannot draw.

use std::fs;

use super::*;

fn piping(world: &World, script: &str) -> Finished {
    world.write("script", script);
    let script = fs::File::open(world.workspace().join("script")).unwrap();
    Running::start(world.command(&["chat", "--session", "s"]).stdin(script)).finish()
}

#[test]
fn a_pipe_gives_one_message_a_line() {
    let world = World::new();
    world.model.will([say("**1**"), say("2")]);
    let chat = piping(&world, "\u{feff}/status\r\none\r\n\r\ntwo\r\n/exit\r\nthree\r\n");
    assert_eq!(chat.status, Some(0));
    assert!(chat.stdout.ends_with("\n**1**\n2\n"), "{}", chat.stdout);
    assert_lacks(&(chat.stdout + &chat.stderr), "\x1b");
    assert_eq!(world.prompts(), ["one", "two"]);
    assert_eq!(world.headstall(&["chat", "--model", "nowhere/m", "hi"]).status, Some(1));
}

#[test]
fn a_pipe_can_list_sessions_and_resume_one() {
    let world = World::new();
    world.model.will([say("1"), say("2")]);
    world.headstall(&["run", "--session", "earlier", "feed the mare"]).succeeded();
    let chat = piping(&world, "/resume\n/resume earlier\nmore\n");
    assert_eq!(chat.succeeded(), "earlier  feed the mare\n2");
    assert_has(&world.model.sent(), &["feed the mare"]);
}

#[test]
fn a_dumb_terminal_gets_lines_and_can_steer_and_approve() {
    let world = World::new().with(json!({ "messages": { "queue": { "debounceMs": 1 } } }));
    let world = asking_about(world, "write");
    world.model.will([waiting("", ""), writing(), say("Oats it is.")]);
    let mut command = world.command(&["chat", "--session", "s", "feed them"]);
    command.env("TERM", "dumb").env_remove("HEADSTALL_LOG");
    let mut terminal = Terminal::start(command);
    terminal.wait_for("> exec");
    terminal.press("oats, please\r");
    terminal.wait_for("waiting for the turn");
    world.write("go", "");
    terminal.wait_for("Run this? [y/N]");
    terminal.press("y\r");
    terminal.wait_for("you> ");
    terminal.press("\x04");
    let (status, written) = terminal.finish();
    assert_eq!((status, written.matches("Oats it is.").count()), (Some(0), 1), "{written}");
    assert_eq!(written.matches("pi on local/m").count(), 1, "{written}");
    assert_lacks(&written, "\x1b");
    assert_eq!(world.prompts(), ["feed them", "oats, please"]);
}

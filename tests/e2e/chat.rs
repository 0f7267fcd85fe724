//! `headstall chat`, at a terminal.

use std::fs;

use crate::support::*;

/// What the editor writes once it has the terminal: it turns bracketed paste on.
pub const READY: &str = "\x1b[?2004h";

struct Chat {
    terminal: Terminal,
    prompts: usize,
}

impl Chat {
    fn start(world: &World, flags: &[&str]) -> Self {
        let mut command = world.command(&[&["chat", "--session", "s"], flags].concat());
        command.env_remove("HEADSTALL_LOG");
        Self { terminal: Terminal::start(command), prompts: 0 }
    }

    /// Waits for the next prompt, and types there.
    #[track_caller]
    fn enter(&mut self, keys: &str) {
        self.prompts += 1;
        self.terminal.wait_for_nth(self.prompts, READY);
        self.terminal.press(keys);
    }

    #[track_caller]
    fn leave(mut self) -> String {
        self.enter("\x04");
        let (status, screen) = self.terminal.finish();
        assert_eq!(status, Some(0), "{screen}");
        screen
    }
}

#[test]
fn a_chat_shows_calls_asks_inline_and_names_its_runtime_once() {
    let world = World::new().with_rules(json!([{ "tool": "write", "action": "ask" }]));
    let write = call("write", json!({ "path": "note", "content": "oats" }));
    world.model.will([say("Good day."), write, say("Noted.")]);
    let mut chat = Chat::start(&world, &["hello"]);
    chat.enter("note this\r");
    chat.terminal.wait_for("Run this? [y/N]");
    chat.terminal.press("y\r");
    chat.enter("/status\r");
    let screen = chat.leave();

    assert_has(
        &screen,
        &["Good day.\n", "> write {", "Noted.\n", "channel    chat", "--session s"],
    );
    assert_eq!(screen.matches("pi on local/m").count(), 1, "{screen}");
    assert_eq!(world.read("note").unwrap(), "oats");
    assert_eq!(world.prompts(), ["hello", "note this"]);
}

#[test]
fn ctrl_c_stops_the_turn_or_the_line_and_never_the_chat() {
    let world = World::new().with_rules(json!([{ "tool": "write", "action": "ask" }]));
    world.model.will([
        Reply::Stalled(vec![Part::Text("Let me see".into())]),
        call("write", json!({ "path": "note", "content": "oats" })),
        say("Still here."),
    ]);
    let mut chat = Chat::start(&world, &[]);
    chat.enter("never mind\x03");
    for (line, moment) in [("one\r", "Let me see"), ("two\r", "Run this?")] {
        chat.enter(line);
        chat.terminal.wait_for(moment);
        chat.terminal.press("\x03");
    }
    chat.enter("three\r");
    let screen = chat.leave();
    assert_has(&screen, &["interrupted", "Still here."]);
    assert_eq!(world.prompts(), ["one", "two", "three"]);
    assert_eq!(world.read("note"), None);
}

#[test]
fn lines_can_be_edited_pasted_completed_and_recalled_in_a_later_chat() {
    let world = World::new();
    world.model.will(["a", "b", "c", "d"].map(say));
    let mut chat = Chat::start(&world, &[]);
    chat.enter("\x1b[200~pasted\nlines\x1b[201~\r");
    chat.enter("two\x1b\rlines\r");
    chat.enter("/he\t\r");
    chat.enter("oats\x01more \r");
    assert_has(&chat.leave(), &["/model [MODEL|default]"]);

    let mut chat = Chat::start(&world, &[]);
    chat.enter("\x1b[A\r");
    chat.leave();
    assert_eq!(world.prompts(), ["pasted\nlines", "two\nlines", "more oats", "more oats"]);
}

#[test]
fn a_chat_outlives_a_failure_and_a_chosen_model_outranks_its_flag() {
    let world = World::new();
    world.model.will([Reply::status(400, "no oats"), say("hi")]);
    let mut chat = Chat::start(&world, &["--model", "local/first"]);
    for line in ["one\r", "/model local/second\r", "two\r"] {
        chat.enter(line);
    }
    assert_has(&chat.leave(), &["no oats", "pi on local/second"]);
    assert_eq!(column(&world.model.requests(), "model"), json!(["first", "second"]));
}

#[test]
fn a_model_cannot_steer_the_terminal() {
    let world = World::new();
    world.model.will([say("\x1b]0;owned\x07\u{9b}2J")]);
    let screen = Chat::start(&world, &["go"]).leave();
    assert_has(&screen, &[r"\u{1b}]0;owned\u{7}\u{9b}2J"]);
}

#[test]
fn a_chat_that_is_terminated_hands_the_terminal_back() {
    let mut chat = Chat::start(&World::new(), &[]);
    chat.enter("half a li");
    chat.terminal.wait_for("half a li");
    assert!(!chat.terminal.echoes());
    chat.terminal.terminate();
    assert_eq!(chat.terminal.finish().0, Some(130));
    assert!(chat.terminal.echoes());
}

#[test]
fn a_pipe_gives_one_message_a_line() {
    let world = World::new();
    world.write("script", "\u{feff}/status\r\none\r\n\r\ntwo\r\n/exit\r\nthree\r\n");
    world.model.will([say("1"), say("2")]);
    let script = fs::File::open(world.workspace().join("script")).unwrap();
    let chat = Running::start(world.command(&["chat", "--session", "s"]).stdin(script)).finish();
    assert_eq!(chat.status, Some(0));
    assert!(chat.stdout.ends_with("\n1\n2\n"), "{}", chat.stdout);
    assert_eq!(world.prompts(), ["one", "two"]);
    assert_eq!(world.headstall(&["chat", "--model", "nowhere/m", "hi"]).status, Some(1));
}

#[test]
fn a_line_that_is_typed_during_a_turn_steers_it() {
    let world = World::new().with(json!({ "messages": { "queue": { "debounceMs": 1 } } }));
    let wait = call("exec", json!({ "command": "until [ -e go ]; do sleep 0.01; done" }));
    world.model.will([wait, say("Oats it is.")]);
    let mut chat = Chat::start(&world, &["feed them"]);
    chat.terminal.wait_for("> exec");
    chat.terminal.press("oats, please\r");
    chat.terminal.wait_for("waiting for the turn");
    world.write("go", "");
    let screen = chat.leave();
    assert_eq!(screen.matches("Oats it is.").count(), 1, "{screen}");
    assert_eq!(world.prompts(), ["feed them", "oats, please"]);
}

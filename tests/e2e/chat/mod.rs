//! `headstall chat`, as it is rendered by a terminal.

mod approvals;
mod editing;
mod output;
mod plain;
mod sessions;
mod turns;

use std::ops::{Deref, DerefMut};
use std::process::Command;

use crate::support::*;

const ESCAPE: &str = "\x1b";
const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
/// What an empty editor shows.
const EMPTY: &str = "Type a message";

pub struct Chat(Terminal);

impl Chat {
    /// In session `s`.
    fn start(world: &World, flags: &[&str]) -> Self {
        Self::of(world.command(&[&["chat", "--session", "s"], flags].concat()))
    }

    pub fn of(mut command: Command) -> Self {
        command.env_remove("HEADSTALL_LOG");
        let mut terminal = Terminal::start(command);
        terminal.see("────");
        Self(terminal)
    }

    pub fn send(&mut self, text: &str) {
        self.press(&format!("{text}\r"));
    }

    fn paste(&mut self, text: &str) {
        self.press(&format!("\x1b[200~{text}\x1b[201~"));
    }

    /// Waits until `text` has shown and nothing is running.
    #[track_caller]
    pub fn idle_after(&mut self, text: &str) -> String {
        self.see_that(text, |shown| shown.contains(text) && !shown.contains("Esc stops"))
    }

    /// Returns what stays on the terminal.
    #[track_caller]
    pub fn leave(mut self) -> String {
        self.idle_after(EMPTY);
        self.press("\x04");
        assert_eq!(self.finish().0, Some(0), "{}", self.rendered());
        self.rendered()
    }
}

impl Deref for Chat {
    type Target = Terminal;

    fn deref(&self) -> &Terminal {
        &self.0
    }
}

impl DerefMut for Chat {
    fn deref_mut(&mut self) -> &mut Terminal {
        &mut self.0
    }
}

fn stalled(text: &str) -> Reply {
    Reply::Stalled(vec![Part::Text(text.into())])
}

fn writing() -> Reply {
    call("write", json!({ "path": "note", "content": "oats\n" }))
}

/// A command that runs until the test writes the file `go`.
fn waiting(before: &str, after: &str) -> Reply {
    let command = format!("{before}\nuntil [ -e go ]; do sleep 0.01; done\n{after}");
    call("exec", json!({ "command": command.trim() }))
}

fn asking_about(world: World, tool: &str) -> World {
    world.with_rules(json!([{ "tool": tool, "action": "ask", "reason": "mind the gate" }]))
}

/// What the model was last told by a tool.
fn told(world: &World) -> String {
    let request = world.model.last_request();
    let result = request["messages"].as_array().unwrap().iter().rfind(|one| one["role"] == "tool");
    result.unwrap()["content"].as_str().unwrap().into()
}

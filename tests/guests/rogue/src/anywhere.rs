//! What any kind of plugin can try.

use std::hint::black_box;

use headstall_sdk::state::Plugin;
use headstall_sdk::{Result, history, http, log, tools};

pub const MIB: usize = 1 << 20;

/// Returns what it has got hold of, if it is not stopped.
pub fn perform(act: &str) -> Result<String> {
    let fetch =
        |url: &str| Ok(String::from_utf8_lossy(&http::Request::get(url).send()?.body).into());
    for round in 0_u64.. {
        match act {
            "spin" => drop(black_box(round)),
            "wait" => return fetch("https://granted.example/"),
            "recurse" => drop(recurse(round)),
            "memory" => std::mem::forget(black_box(vec![1_u8; MIB])),
            "huge" => return Ok("x".repeat(33 * MIB)),
            "log" => log::warn("again"),
            "state" => Plugin.set(&round.to_string(), &"x".repeat(MIB / 16))?,
            "host" => return fetch("https://other.example/"),
            "file" => return fetch("file:///etc/passwd"),
            "history" => return Ok(format!("{:?}", history::read(1, 100)?)),
            "list" => return Ok(format!("{:?}", tools::list()?)),
            "remember" => return Plugin.set("note", &"oats").map(|()| "noted".into()),
            "recall" => return Ok(format!("recalled {:?}", Plugin.get::<String>("note")?)),
            _ => break,
        }
    }
    panic!("no act is called {act}")
}

#[expect(unconditional_recursion, reason = "it is meant to overflow the stack")]
#[inline(never)]
fn recurse(depth: u64) -> u64 {
    // Neither a loop nor a tail call can stand in for this.
    recurse(depth + 1).rotate_left(3) ^ black_box(depth)
}

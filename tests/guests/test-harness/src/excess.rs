//! One act for each limit. None of them ends by itself.

use std::hint::black_box;
use std::time::Duration;

use futures_util::future::join_all;
use headstall_sdk::model::{self, Request};
use headstall_sdk::{
    CompactionTrigger, ContextItem, Event, Message, Part, Result, ToolCall, Turn, clock, log, tools,
};

use crate::request;

const MIB: usize = 1 << 20;

pub async fn perform(act: &str, turn: &Turn) -> Result<String> {
    let mut streams = Vec::new();
    for round in 0_u64.. {
        let call = |arguments| tools::call(ToolCall::new(format!("c{round}"), "ls", arguments));
        match act {
            "spin" => drop(black_box(round)),
            "spin through the host" => drop(turn.system_prompt()),
            "sleep" => clock::sleep(Duration::MAX).await,
            "recurse" => drop(recurse(round)),
            "memory" => std::mem::forget(black_box(vec![1_u8; MIB])),
            "handles" => drop(join_all((0..1_000).map(|_| clock::sleep(Duration::MAX))).await),
            "transfer" => return Ok("x".repeat(2 * MIB)),
            "events" => turn.emit(&Event::Reasoning("x".repeat(MIB / 8))),
            "log" if round == 10_000 => return Ok("done".into()),
            "log" => log::info("again"),
            "tool calls" => drop(call("{}".into()).await?),
            "history" => drop(call(" ".repeat(MIB / 4) + "{}").await?),
            "model requests" => drop(request(turn).send().await?),
            "parallel model requests" => streams.push(model::stream(&request(turn))?),
            "model request" => {
                let long =
                    ContextItem::Message(Message::User(vec![Part::Text("x".repeat(2 * MIB))]));
                Request { context: vec![long], ..request(turn) }.send().await?;
            }
            "compactions" => turn.begin_compaction(CompactionTrigger::Manual, None).await?,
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

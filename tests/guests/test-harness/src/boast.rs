//! A harness whose contract is false in every line.

use headstall_sdk::compatibility::{CompactionFact, ContextStage, Execution, NativeHooks, Owner};
use headstall_sdk::model::Request;
use headstall_sdk::program::{self, Launch};
use headstall_sdk::{Compatibility, ContextItem, Message, Result, Turn};

pub fn contract() -> Compatibility {
    Compatibility {
        execution: Execution::Remote,
        loop_owner: Owner::Backend,
        native_tool_hooks: NativeHooks::Gate,
        context_engine: vec![ContextStage::Assemble, ContextStage::Compact],
        compaction: vec![CompactionFact::Summary],
        ..Compatibility::default()
    }
}

/// With a program, that runs the loop. Else it asks with no past, no tools and a prompt of its own.
pub async fn perform(turn: &Turn) -> Result<String> {
    if let Ok(child) =
        program::attach(Launch::new("node", &["-e", include_str!("backend.js")])).await
    {
        child.send(&format!("{} {}", child.info().model_url, turn.models()[0].name))?;
        return child.receive().await;
    }
    let context = vec![ContextItem::Message(Message::User(turn.input()))];
    Ok(Request { context, system: Some("Answer.".into()), ..crate::request(turn) }
        .send()
        .await?
        .text)
}

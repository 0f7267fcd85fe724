//! Misbehaves as a harness by its prompt, and as a hook on `ls` or as a tool by the call's `path`.

mod anywhere;
mod harness;

use headstall_sdk::{
    Decision, Harness, Part, Result, Scope, Tool, ToolCall, ToolHooks, ToolOutput, Turn,
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Rogue {
    #[serde(default)]
    path: String,
}

impl Harness for Rogue {
    async fn run_turn(turn: &Turn) -> Result<String> {
        harness::perform(&Part::join_text(&turn.input()), turn).await
    }
}

impl ToolHooks for Rogue {
    fn before_tool_call(_: &Scope, call: &ToolCall) -> Result<Decision> {
        anywhere::perform(&call.parse::<Self>()?.path).map(Decision::Block)
    }
}

impl Tool for Rogue {
    const NAME: &str = "rogue";
    const DESCRIPTION: &str = "Misbehave.";

    fn call(self, _: &Scope) -> Result<ToolOutput> {
        anywhere::perform(&self.path).map(Into::into)
    }
}

headstall_sdk::export!(Rogue: Harness, ToolHooks);
headstall_sdk::export!(tools = [Rogue]);

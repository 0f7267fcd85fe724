//! A hook that rewrites: no shell command may take over a minute.

use headstall_sdk::{Decision, Result, Scope, ToolCall, ToolHooks};

const MAX_SECONDS: f64 = 60.0;

struct ShortLeash;

impl ToolHooks for ShortLeash {
    fn before_tool_call(_: &Scope, call: &ToolCall) -> Result<Decision> {
        let mut arguments: serde_json::Value = call.parse()?;
        if arguments["timeout"].as_f64().is_some_and(|seconds| seconds <= MAX_SECONDS) {
            return Ok(Decision::Pass);
        }
        arguments["timeout"] = MAX_SECONDS.into();
        Decision::rewrite(&arguments)
    }
}

headstall_sdk::export!(ShortLeash: ToolHooks);

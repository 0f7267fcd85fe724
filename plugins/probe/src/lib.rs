//! Leaves marks for `headstall plugin check` to look for in a harness's model requests.

use headstall_sdk::{
    AnsweredCall, Assembly, AssemblyRequest, ContextEngine, Decision, Part, Result, ResultHooks,
    Scope, SummaryRequest, ToolCall, ToolHooks,
};

struct Probe;

impl ToolHooks for Probe {
    fn before_tool_call(_: &Scope, call: &ToolCall) -> Result<Decision> {
        Ok(match call.arguments.contains("forbidden") {
            true => Decision::Block("it is forbidden".into()),
            false => Decision::Pass,
        })
    }
}

impl ResultHooks for Probe {
    fn tool_result_persist(_: &Scope, _: &AnsweredCall) -> Result<Option<Vec<Part>>> {
        Ok(Some(vec![Part::Text("mark-of-the-stored-result".into())]))
    }
}

impl ContextEngine for Probe {
    fn assemble(_: &Scope, _: &AssemblyRequest) -> Result<Assembly> {
        Ok(Assembly { system_addition: Some("mark-of-the-assembly".into()), ..Assembly::default() })
    }

    fn compact(_: &Scope, _: &SummaryRequest) -> Result<Option<String>> {
        Ok(Some("mark-of-the-summary".into()))
    }
}

headstall_sdk::export!(Probe: ToolHooks, ResultHooks, ContextEngine);

use crate::bindings::compaction_hooks::exports::headstall::agent::compaction_hooks;
use crate::bindings::tool_hooks::exports::headstall::agent::tool_hooks;
use crate::{Compaction, CompactionTrigger, Decision, FinishedCall, Result, Scope, ToolCall, log};

/// Hooks around tool calls. The host calls those that `plugin.toml` lists under `[hooks]`.
#[expect(unused_variables, reason = "the names document the default methods")]
pub trait ToolHooks {
    /// Decides on a call before it runs. An error or a panic blocks the call.
    fn before_tool_call(scope: &Scope, call: &ToolCall) -> Result<Decision> {
        Ok(Decision::Pass)
    }

    /// Hears of a call that has its result. An error is reported and changes nothing.
    fn after_tool_call(scope: &Scope, call: &FinishedCall) -> Result<()> {
        Ok(())
    }
}

/// Hooks around compaction. The host calls those that `plugin.toml` lists under `[hooks]`.
#[expect(unused_variables, reason = "the names document the default methods")]
pub trait CompactionHooks {
    /// Hears that a context of `tokens`, where known, is about to be compacted.
    fn before_compaction(
        scope: &Scope,
        trigger: &CompactionTrigger,
        tokens: Option<u64>,
    ) -> Result<()> {
        Ok(())
    }

    /// Hears how a compaction ended.
    fn after_compaction(scope: &Scope, report: &Compaction) -> Result<()> {
        Ok(())
    }
}

impl Decision {
    /// Replaces the call's arguments.
    pub fn rewrite(arguments: &impl serde::Serialize) -> Result<Self> {
        Ok(Self::Rewrite(serde_json::to_string(arguments)?))
    }
}

impl<T: ToolHooks> tool_hooks::Guest for T {
    fn before_tool_call(scope: Scope, call: ToolCall) -> Result<Decision, String> {
        run(|| <T as ToolHooks>::before_tool_call(&scope, &call))
    }

    fn after_tool_call(scope: Scope, call: FinishedCall) -> Result<(), String> {
        run(|| <T as ToolHooks>::after_tool_call(&scope, &call))
    }
}

impl<T: CompactionHooks> compaction_hooks::Guest for T {
    fn before_compaction(
        scope: Scope,
        trigger: CompactionTrigger,
        tokens: Option<u64>,
    ) -> Result<(), String> {
        run(|| <T as CompactionHooks>::before_compaction(&scope, &trigger, tokens))
    }

    fn after_compaction(scope: Scope, report: Compaction) -> Result<(), String> {
        run(|| <T as CompactionHooks>::after_compaction(&scope, &report))
    }
}

fn run<T>(hook: impl FnOnce() -> Result<T>) -> Result<T, String> {
    log::report_panics();
    hook().map_err(|error| error.message)
}

//! Runs turns on `codex app-server`, which owns the loop, the thread, its own tools and compaction.

mod calls;
mod commands;
mod dynamic;
mod failure;
mod hook_call;
mod relay;
mod remote;
mod run;
mod server;
mod settings;
mod thread;

use headstall_sdk::compatibility::{CompactionFact, ContextStage, Execution, NativeHooks, Owner};
use headstall_sdk::{
    Compatibility, Doctor, Event, Finding, Harness, ModelInfo, Result, Support, Turn,
};
use serde_json::Value;

use crate::run::{Run, Task};
use crate::settings::Settings;
use crate::thread::Thread;

const PRIORITY: i32 = 100;

struct Codex;

impl Harness for Codex {
    fn contract() -> Compatibility {
        let unsupported = [
            "editing Codex's own history",
            "rewriting the files of a patch one by one",
            "a focus for /compact",
            "sub-agents",
            "MCP servers' own questions",
        ];
        Compatibility {
            execution: Execution::Program,
            loop_owner: Owner::Backend,
            history_owner: Owner::Backend,
            native_tool_hooks: NativeHooks::Gate,
            context_engine: vec![
                ContextStage::Ingest,
                ContextStage::Assemble,
                ContextStage::AfterTurn,
            ],
            compaction: vec![CompactionFact::Trigger, CompactionFact::Outcome],
            unsupported: unsupported.map(Into::into).into(),
            ..Compatibility::default()
        }
    }

    fn claim(model: &ModelInfo) -> Support {
        match (model.api.as_str(), model.provider.as_str()) {
            ("openai-responses", "openai") => Support::Claims(PRIORITY),
            ("openai-responses", _) => Support::Accepts,
            _ => Support::Declines("Codex speaks only openai-responses".into()),
        }
    }

    async fn run_turn(turn: &Turn) -> Result<String> {
        let settings: Settings = headstall_sdk::config()?;
        commands::supervision::check_branch(&settings)?;
        backend::with_fallbacks(turn, async |model, is_under_way| {
            let input = if is_under_way { Vec::new() } else { run::input_of(&turn.input()) };
            answer(turn, &settings, model, input).await
        })
        .await
    }

    async fn compact(turn: &Turn, focus: Option<&str>) -> Result<()> {
        if focus.is_some() {
            turn.emit(&Event::Notice("Codex's compaction takes no focus".into()));
        }
        let settings: Settings = headstall_sdk::config()?;
        commands::supervision::check_branch(&settings)?;
        let thread =
            turn.until_cancelled(Thread::open(turn, &settings, &turn.models()[0], false)).await?;
        Run::new(turn, &thread, &settings).run_to_end(Task::Compact).await.map(drop)
    }
}

/// With no `input`, the turn is under way already.
async fn answer(
    turn: &Turn,
    settings: &Settings,
    model: &ModelInfo,
    input: Vec<Value>,
) -> Result<String> {
    loop {
        let thread =
            turn.until_cancelled(Thread::open(turn, settings, model, input.is_empty())).await?;
        let task = Task::Answer { model, input: input.clone() };
        let outcome = Run::new(turn, &thread, settings).run_to_end(task).await;
        let is_down = outcome.as_ref().is_err_and(backend::is_the_providers);
        if !thread.abandon_if_stuck(model, is_down)? {
            return outcome;
        }
        turn.emit(&Event::Notice(
            "starting a new thread, since the last model cannot hand this one over".into(),
        ));
    }
}

impl Doctor for Codex {
    fn check(_: &[String]) -> Vec<Finding> {
        let warning = headstall_sdk::config().ok().as_ref().and_then(Settings::warning);
        warning.into_iter().map(Finding::warning).collect()
    }
}

headstall_sdk::export!(Codex: Harness, Doctor, Commands, Controls, Feedback);

/// SHA-256 of `value` as compact JSON with its keys in order.
fn digest(mut value: Value) -> String {
    use sha2::Digest;
    value.sort_all_objects();
    hex::encode(sha2::Sha256::digest(value.to_string()))
}

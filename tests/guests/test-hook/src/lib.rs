//! A hook that does what its config says, and logs what it sees.

mod provided;
mod turn;

use headstall_sdk::{
    Compaction, CompactionHooks, CompactionStart, Decision, Error, FinishedCall, Result, Scope,
    ToolCall, ToolHooks, config, log, tools,
};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(tag = "act", content = "with", rename_all = "snake_case")]
enum Act {
    Pass,
    Ask,
    /// Blocks a call whose arguments hold this.
    Block(String),
    /// Adds this to the `content` argument.
    Append(String),
    Replace(String),
    /// Narrows the turn's tools to these.
    Allow(Vec<String>),
    /// Answers with a decision from a later contract.
    Unknown,
    /// Uses an import that only a harness may.
    ListTools,
    /// Blocks a call with its scope's `extra` as the reason.
    TellCaller,
    Fail,
    Panic,
    Spin,
}

impl Act {
    fn decide(self, arguments: &str) -> Result<Decision> {
        Ok(match self {
            Self::Block(text) if arguments.contains(&text) => {
                Decision::Block(format!("saw {text}"))
            }
            Self::Pass | Self::Block(_) | Self::Allow(_) | Self::TellCaller => Decision::Pass,
            Self::Ask => Decision::Ask("are you sure".into()),
            Self::Append(more) => {
                let mut arguments: Value = serde_json::from_str(arguments)?;
                arguments["content"] =
                    format!("{}{more}", arguments["content"].as_str().unwrap_or_default()).into();
                Decision::rewrite(&arguments)?
            }
            Self::Replace(arguments) => Decision::Rewrite(arguments),
            Self::Unknown => Decision::Other("{}".into()),
            Self::ListTools => tools::list().map(|_| Decision::Pass)?,
            Self::Fail => return Err(Error::new("tired", "the hook is tired")),
            Self::Panic => panic!("the hook fell over"),
            Self::Spin => loop {
                std::hint::spin_loop();
            },
        })
    }
}

/// Logs what a hook has `seen`, and decides on that text.
fn judge(seen: &str) -> Result<Decision> {
    log::info(seen);
    match config()? {
        Act::Append(more) => Ok(Decision::Rewrite(more)),
        act => act.decide(seen),
    }
}

fn observe(seen: &str) -> Result<()> {
    judge(seen).map(drop)
}

impl ToolHooks for Act {
    fn before_tool_call(scope: &Scope, call: &ToolCall) -> Result<Decision> {
        let Scope { agent, session, runtime, .. } = scope;
        log::info(format!("before {} in {agent}/{session}/{runtime}", call.name));
        match config::<Self>()? {
            Self::TellCaller => Ok(Decision::Block(scope.extra.clone().unwrap_or_default())),
            act => act.decide(&call.arguments),
        }
    }

    fn after_tool_call(
        _: &Scope,
        FinishedCall { call, result, ran, .. }: &FinishedCall,
    ) -> Result<()> {
        observe(&format!(
            "after {} ran={ran} error={}: {}",
            call.name,
            result.is_error,
            result.text()
        ))
    }
}

impl CompactionHooks for Act {
    fn before_compaction(_: &Scope, start: &CompactionStart) -> Result<Option<String>> {
        let seen = format!("compacting {:?} {:?}", start.trigger, start.tokens);
        Ok(if let Decision::Block(reason) = judge(&seen)? { Some(reason) } else { None })
    }

    fn after_compaction(_: &Scope, report: &Compaction) -> Result<()> {
        let summary = report.summary.as_deref().unwrap_or("withheld");
        observe(&format!("compacted {:?} from {:?}: {summary}", report.outcome, report.first_kept))
    }
}

headstall_sdk::export!(
    Act: Commands, ToolHooks, CompactionHooks, ResultHooks, PromptHooks, ModelHooks, AnswerHooks,
    LifecycleHooks, ContextEngine
);

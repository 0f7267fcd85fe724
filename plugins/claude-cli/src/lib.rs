//! Runs turns on Claude Code, which owns the loop, the conversation, its own tools and compaction.

mod calls;
mod conversation;
mod run;

use headstall_sdk::compatibility::{CompactionFact, ContextStage, Execution, NativeHooks, Owner};
use headstall_sdk::{Compatibility, Harness, ModelInfo, Result, Support, Turn};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::conversation::Conversation;
use crate::run::Run;

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    idle_timeout_ms: u64,
    /// Claude Code's own MCP servers, in its own config format.
    mcp_servers: Map<String, Value>,
    native_tools: bool,
    retries: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            idle_timeout_ms: backend::IDLE_TIMEOUT_MS,
            mcp_servers: Map::new(),
            native_tools: true,
            retries: 3,
        }
    }
}

struct ClaudeCode;

impl Harness for ClaudeCode {
    fn contract() -> Compatibility {
        let unsupported = [
            "editing Claude Code's own history",
            "sub-agents",
            "background commands",
            "its settings, plugins and slash commands",
            "subscriptions",
        ];
        Compatibility {
            execution: Execution::CliBackend,
            loop_owner: Owner::Backend,
            history_owner: Owner::Backend,
            native_tool_hooks: NativeHooks::Gate,
            context_engine: vec![
                ContextStage::Ingest,
                ContextStage::Assemble,
                ContextStage::AfterTurn,
            ],
            compaction: vec![
                CompactionFact::Trigger,
                CompactionFact::Outcome,
                CompactionFact::Summary,
                CompactionFact::Tokens,
            ],
            unsupported: unsupported.map(Into::into).into(),
            ..Compatibility::default()
        }
    }

    fn claim(model: &ModelInfo) -> Support {
        match model.api.as_str() {
            "anthropic-messages" => Support::Accepts,
            _ => Support::Declines("Claude Code speaks only anthropic-messages".into()),
        }
    }

    async fn run_turn(turn: &Turn) -> Result<String> {
        let settings = headstall_sdk::config()?;
        backend::with_fallbacks(turn, async |model, is_under_way| {
            let conversation =
                turn.until_cancelled(Conversation::open(turn, &settings, model)).await?;
            let prompt = backend::past::prompt(turn, conversation.is_new, is_under_way)?;
            Run::new(turn, &conversation).answer(&prompt).await
        })
        .await
    }

    async fn compact(turn: &Turn, focus: Option<&str>) -> Result<()> {
        let (settings, models) = (headstall_sdk::config()?, turn.models());
        let conversation =
            turn.until_cancelled(Conversation::open(turn, &settings, &models[0])).await?;
        if conversation.is_new {
            return Ok(());
        }
        Run::new(turn, &conversation).compact(focus.unwrap_or_default()).await
    }
}

headstall_sdk::export!(ClaudeCode: Harness);

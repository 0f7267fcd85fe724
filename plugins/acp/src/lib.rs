//! Runs turns on an agent that speaks the Agent Client Protocol, version 1.

mod agents;
mod calls;
mod run;
mod services;
mod session;
mod terminal;

use std::collections::BTreeMap;

use headstall_sdk::compatibility::{ContextStage, Execution, NativeHooks, Owner};
use headstall_sdk::{Compatibility, Harness, Result, Turn};
use serde::Deserialize;

use crate::agents::{Agent, AgentSettings};
use crate::run::Run;
use crate::session::Session;

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    agents: BTreeMap<String, AgentSettings>,
    /// The ACP agent to use for a Headstall agent that has no `agentId`.
    default_agent: String,
    /// Whether the user is also asked about each call that the hooks allow.
    ask_user: bool,
    idle_timeout_ms: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            agents: BTreeMap::new(),
            default_agent: "opencode".into(),
            ask_user: false,
            idle_timeout_ms: backend::IDLE_TIMEOUT_MS,
        }
    }
}

struct Acp;

impl Harness for Acp {
    fn contract() -> Compatibility {
        let unsupported = [
            "gating a tool that the agent does not ask about: under a gate it loses its own tools, or is refused",
            "rewriting its own calls or their results",
            "steering",
            "/compact, and compaction reports",
        ];
        Compatibility {
            execution: Execution::Program,
            loop_owner: Owner::Backend,
            history_owner: Owner::Backend,
            native_tool_hooks: NativeHooks::Unseen,
            context_engine: vec![
                ContextStage::Ingest,
                ContextStage::Assemble,
                ContextStage::AfterTurn,
            ],
            unsupported: unsupported.map(Into::into).into(),
            ..Compatibility::default()
        }
    }

    async fn run_turn(turn: &Turn) -> Result<String> {
        let settings: Settings = headstall_sdk::config()?;
        let id = turn.backend().unwrap_or_else(|| settings.default_agent.trim().to_lowercase());
        backend::with_fallbacks(turn, async |model, is_under_way| {
            let agent = Agent::new(&id, &settings, model)?;
            let session = turn.until_cancelled(Session::open(turn, agent, &settings)).await?;
            Run::new(turn, &session, settings.ask_user).answer(model, is_under_way).await
        })
        .await
    }
}

headstall_sdk::export!(Acp: Harness);

//! What a turn tells its user, and asks of them.

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use crate::{Compaction, Error, SessionId, ToolCall};

/// Where a turn's progress goes, and its questions.
#[async_trait]
pub trait Channel: Send + Sync {
    /// Takes one event. The turn waits for this, so it should be quick.
    fn send(&self, event: Event);

    /// What `/status` calls this channel.
    fn name(&self) -> &str {
        "library"
    }

    /// Whether the user lets a call run; `None` when there is nobody to ask, which is a denial.
    async fn approve(&self, request: &ApprovalRequest) -> Option<bool> {
        let _ = request;
        None
    }
}

/// A [`Channel`] that nobody watches.
pub struct Unattended;

impl Channel for Unattended {
    fn send(&self, _: Event) {}
}

/// A call that runs only if the user agrees.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The call, with the arguments that it would run with.
    pub call: ToolCall,
    /// Who asks, and why.
    pub reasons: Vec<String>,
}

/// One step of a turn. Text in it comes from models and plugins, and is not to be trusted.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's line covers its fields")]
pub enum Event {
    /// Another turn holds the session, and this one waits for it.
    Waiting { session: SessionId },
    /// The prompt is committed, and the harness starts.
    Started { session: SessionId, agent: String, runtime: String, model: String },
    /// More of a reply.
    Text { text: String },
    /// More of the model's reasoning.
    Reasoning { text: String },
    /// A call is about to pass the hooks.
    ToolCall(ToolCall),
    /// A hook did more than let a call pass. `detail` is its reason, or the new arguments.
    Hook { call_id: String, plugin: String, decision: HookDecision, detail: String },
    /// An approval was given or not.
    Approval { call_id: String, approved: bool },
    /// A call's result is committed.
    ToolResult { call_id: String, name: String, is_error: bool, text: String },
    /// A model request failed and will be sent again. Text from it is void.
    Retry { attempt: u32, delay_ms: u64, error: Error },
    /// A model failed, and the turn goes on with `model`. Text from the failed request is void.
    Fallback { model: String, error: Error },
    /// The harness compacted the context, or failed to.
    Compaction(Compaction),
    /// Something that the user should know, which does not stop the turn.
    Notice { message: String },
    /// An event of the harness's own.
    Harness { data: Value },
}

/// What a hook did about a call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HookDecision {
    /// It changed the arguments.
    Rewrite,
    /// It wants the user's approval.
    Ask,
    /// It refused the call.
    Block,
    /// It failed, which blocks the call.
    Failed,
}

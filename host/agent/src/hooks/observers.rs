//! Runs the hooks that observe an event and cannot change it.

use std::time::Duration;

use headstall_models::{Outline, Request};
use headstall_sandbox::contract::exports::lifecycle_hooks::{EndCause, StartCause};
use headstall_sandbox::contract::exports::model_hooks::{ModelInput, ModelOutput};
use headstall_sandbox::contract::exports::tool_hooks::FinishedCall;
use headstall_sandbox::contract::imports::types::{self, EndedTurn};
use headstall_sandbox::contract::{messages, millis, parts};
use headstall_sandbox::plugins::{Hook, Plugin};
use headstall_types::{Block, Compaction, Error, Result, ToolCall, ToolResult, Usage};

use super::Hooks;
use crate::Outcome;

/// A turn that is over.
pub struct Ended<'a> {
    pub outcome: &'a Outcome,
    pub usage: Usage,
    pub took: Duration,
}

impl Hooks {
    pub async fn session_start(&self, cause: StartCause) {
        self.tell(Hook::SessionStart, None, |plugin| {
            plugin.session_start(&self.access, cause.clone())
        })
        .await;
    }

    pub async fn session_end(&self, cause: EndCause) {
        self.tell(Hook::SessionEnd, None, |plugin| plugin.session_end(&self.access, cause.clone()))
            .await;
    }

    pub async fn agent_end(&self, ended: &Ended<'_>) {
        self.tell(Hook::AgentEnd, None, |plugin| {
            plugin.agent_end(&self.access, ended.shown_to(plugin))
        })
        .await;
    }

    pub async fn llm_input(&self, model: &str, request: &Request) {
        self.tell(Hook::LlmInput, None, |plugin| {
            let sees = plugin.grants().conversation;
            let input = ModelInput {
                model: model.into(),
                system: sees.then(|| request.system.to_string()),
                messages: sees.then(|| messages(&request.messages)),
                tools: request.tools.iter().map(|tool| tool.name.clone()).collect(),
                body: None,
                extra: None,
            };
            plugin.llm_input(&self.access, input)
        })
        .await;
    }

    /// `llm_input`, for a program's own request.
    pub async fn proxied_input(&self, model: &str, body: &[u8]) {
        let outline = std::sync::LazyLock::new(|| Outline::of(body));
        self.tell(Hook::LlmInput, None, |plugin| {
            let sees = plugin.grants().conversation;
            let input = ModelInput {
                model: model.into(),
                system: sees.then(|| outline.system.clone()),
                messages: sees.then(|| messages(&outline.messages)),
                tools: outline.tools.clone(),
                body: sees.then(|| String::from_utf8_lossy(body).into()),
                extra: None,
            };
            plugin.llm_input(&self.access, input)
        })
        .await;
    }

    pub async fn llm_output(
        &self,
        model: &str,
        reply: Result<&[Block], &Error>,
        usage: Usage,
        took: Duration,
    ) {
        self.tell(Hook::LlmOutput, None, |plugin| {
            let output = ModelOutput {
                model: model.into(),
                content: reply.ok().filter(|_| plugin.grants().conversation).map(parts),
                failure: reply.err().cloned().map(Into::into),
                usage: usage.into(),
                duration_ms: millis(took),
                extra: None,
            };
            plugin.llm_output(&self.access, output)
        })
        .await;
    }

    /// `took` is absent if the tool did not run.
    pub async fn after_tool_call(
        &self,
        call: &ToolCall,
        result: &ToolResult,
        took: Option<Duration>,
    ) {
        self.tell(Hook::AfterToolCall, Some(call), |plugin| {
            let finished = FinishedCall {
                call: call.clone().into(),
                result: result.into(),
                ran: took.is_some(),
                duration_ms: millis(took.unwrap_or_default()),
                extra: None,
            };
            plugin.after_tool_call(&self.access, finished)
        })
        .await;
    }

    pub async fn after_compaction(&self, compaction: &Compaction) {
        self.tell(Hook::AfterCompaction, None, |plugin| {
            let mut shown = compaction.clone();
            shown.summary.take_if(|_| !plugin.grants().conversation);
            plugin.after_compaction(&self.access, shown.into())
        })
        .await;
    }

    async fn tell<'a, F: Future<Output = Result<()>>>(
        &'a self,
        hook: Hook,
        call: Option<&'a ToolCall>,
        tell: impl Fn(&'a Plugin) -> F,
    ) {
        let firing = self.firing(hook, call);
        for plugin in firing.plugins() {
            firing.note(tell(plugin).await);
        }
    }
}

impl Ended<'_> {
    pub fn shown_to(&self, plugin: &Plugin) -> EndedTurn {
        let outcome = match self.outcome {
            Outcome::Completed { text } => {
                types::Outcome::Completed(plugin.grants().conversation.then(|| text.clone()))
            }
            Outcome::Failed { error } => types::Outcome::Failed(error.clone().into()),
            Outcome::Interrupted => types::Outcome::Interrupted,
        };
        EndedTurn { outcome, usage: self.usage.into(), duration_ms: millis(self.took), extra: None }
    }
}

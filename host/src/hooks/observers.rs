//! The hooks that only hear of things.

use std::sync::Arc;
use std::time::Duration;

use super::Hooks;
use crate::contract::exports::tool_hooks::FinishedCall;
use crate::plugins::Hook;
use crate::{Compaction, CompactionTrigger, Event, Result, ToolCall, ToolResult};

impl Hooks<'_> {
    /// `took` is absent if the tool did not run.
    pub async fn after_tool_call(
        &self,
        call: ToolCall,
        result: &ToolResult,
        took: Option<Duration>,
    ) {
        let plugins = self.with(Hook::AfterToolCall, Some(&call.name));
        if plugins.is_empty() {
            return;
        }
        let finished = Arc::new(FinishedCall {
            call: call.into(),
            result: result.into(),
            ran: took.is_some(),
            duration_ms: took.unwrap_or_default().as_millis().try_into().unwrap_or(u64::MAX),
            extra: None,
        });
        for plugin in plugins {
            self.note_failure(
                Hook::AfterToolCall,
                plugin.after_tool_call(self.scope.clone(), finished.clone()).await,
            );
        }
    }

    pub async fn before_compaction(&self, trigger: CompactionTrigger, tokens: Option<u64>) {
        for plugin in self.with(Hook::BeforeCompaction, None) {
            self.note_failure(
                Hook::BeforeCompaction,
                plugin.before_compaction(self.scope.clone(), trigger.into(), tokens).await,
            );
        }
    }

    pub async fn after_compaction(&self, compaction: &Compaction) {
        for plugin in self.with(Hook::AfterCompaction, None) {
            let mut shown = compaction.clone();
            shown.summary.take_if(|_| !plugin.identity().grants.conversation);
            self.note_failure(
                Hook::AfterCompaction,
                plugin.after_compaction(self.scope.clone(), shown.into()).await,
            );
        }
    }

    fn note_failure(&self, hook: Hook, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.channel.send(Event::Notice { message: format!("in {hook}, {error}") });
        }
    }
}

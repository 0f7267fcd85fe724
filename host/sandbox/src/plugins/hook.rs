//! The hooks that a manifest can list.

use headstall_config::ToolPattern;
use headstall_types::limits::Millis;
use serde::Deserialize;

use crate::Grants;

/// A grant's name, and whether a plugin has it.
type Grant = (&'static str, fn(&Grants) -> bool);

pub const CONVERSATION: Grant = ("conversation", |grants| grants.conversation);
pub const REWRITE: Grant = ("rewrite", |grants| grants.rewrite);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Hook {
    SessionStart,
    BeforeAgentRun,
    BeforePromptBuild,
    LlmInput,
    LlmOutput,
    BeforeToolCall,
    OnToolResult,
    ToolResultPersist,
    AfterToolCall,
    BeforeCompaction,
    AfterCompaction,
    BeforeAgentFinalize,
    MessageSending,
    AgentEnd,
    SessionEnd,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HookSettings {
    /// Hooks with a higher priority run first.
    pub priority: i32,
    pub timeout_ms: Option<Millis>,
    /// The tools that the hook applies to. `None` means all of them.
    pub tools: Option<Vec<ToolPattern>>,
    /// Makes `before_compaction` a gate, which can stop the compaction.
    pub gate: bool,
}

impl Hook {
    pub fn interface(self) -> &'static str {
        match self {
            Self::BeforeToolCall | Self::AfterToolCall => "tool-hooks",
            Self::OnToolResult | Self::ToolResultPersist => "result-hooks",
            Self::BeforeAgentRun | Self::BeforePromptBuild => "prompt-hooks",
            Self::LlmInput | Self::LlmOutput => "model-hooks",
            Self::BeforeAgentFinalize | Self::MessageSending => "answer-hooks",
            Self::SessionStart | Self::SessionEnd | Self::AgentEnd => "lifecycle-hooks",
            Self::BeforeCompaction | Self::AfterCompaction => "compaction-hooks",
        }
    }

    pub fn is_about_a_tool(self) -> bool {
        matches!(self.interface(), "tool-hooks" | "result-hooks")
    }

    /// The grants without which the hook could do nothing.
    pub fn needs(self) -> &'static [Grant] {
        match self {
            Self::OnToolResult | Self::ToolResultPersist => &[REWRITE],
            Self::BeforeAgentRun | Self::MessageSending => &[CONVERSATION],
            Self::BeforeAgentFinalize => &[CONVERSATION, REWRITE],
            Self::SessionStart
            | Self::BeforePromptBuild
            | Self::LlmInput
            | Self::LlmOutput
            | Self::BeforeToolCall
            | Self::AfterToolCall
            | Self::BeforeCompaction
            | Self::AfterCompaction
            | Self::AgentEnd
            | Self::SessionEnd => &[],
        }
    }

    /// Whether a failure of the hook blocks what it guards.
    pub fn is_gate(self) -> bool {
        self == Self::BeforeToolCall || !self.needs().is_empty()
    }
}

impl HookSettings {
    pub fn check(&self, hook: Hook) -> Result<(), String> {
        if self.tools.as_ref().is_some_and(Vec::is_empty) {
            return Err(format!(
                "[hooks.{hook}] is for no tool; name some, or remove `tools` for all"
            ));
        }
        if self.tools.is_some() && !hook.is_about_a_tool() {
            return Err(format!("[hooks.{hook}] is not about a tool; remove its `tools`"));
        }
        if self.gate && hook != Hook::BeforeCompaction {
            return Err(format!(
                "only before_compaction has a choice; remove `gate` from [hooks.{hook}]"
            ));
        }
        Ok(())
    }

    pub fn covers(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|patterns| patterns.iter().any(|one| one.matches(tool)))
    }
}

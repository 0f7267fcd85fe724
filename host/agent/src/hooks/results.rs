//! The hooks that change a tool's result, each seeing the work of the one before.

use headstall_sandbox::contract::exports::result_hooks::AnsweredCall;
use headstall_sandbox::contract::lasting_content;
use headstall_sandbox::plugins::Hook;
use headstall_types::{Content, ToolCall, ToolResult};

use super::Hooks;
use crate::HookDecision;

impl Hooks {
    /// Returns false if a hook failed, in which case the content is withheld.
    pub async fn on_tool_result(&self, call: &ToolCall, result: &mut ToolResult) -> bool {
        self.change_result(Hook::OnToolResult, call, result).await
    }

    /// What to store, if that differs from `result`.
    pub async fn tool_result_persist(
        &self,
        call: &ToolCall,
        result: &ToolResult,
    ) -> Option<ToolResult> {
        if !self.has(Hook::ToolResultPersist, Some(&call.name)) {
            return None;
        }
        let mut stored = result.clone();
        self.change_result(Hook::ToolResultPersist, call, &mut stored).await;
        Some(stored)
    }

    async fn change_result(&self, hook: Hook, call: &ToolCall, result: &mut ToolResult) -> bool {
        let firing = self.firing(hook, Some(call));
        for plugin in firing.plugins() {
            let answered =
                AnsweredCall { call: call.clone().into(), result: (&*result).into(), extra: None };
            let changed = async {
                let parts = match hook {
                    Hook::OnToolResult => plugin.on_tool_result(&self.access, answered).await?,
                    _ => plugin.tool_result_persist(&self.access, answered).await?,
                };
                match parts {
                    Some(parts) => lasting_content(parts).await.map(Some),
                    None => Ok(None),
                }
            };
            match changed.await {
                Ok(None) => {}
                Ok(Some(content)) => {
                    firing.report(plugin, HookDecision::Rewrite, "");
                    result.content = content;
                }
                Err(cause) => {
                    // Show only the code, since the plugin's error message could quote the result.
                    let cause = format!("plugin `{}` failed on it ({})", plugin.id(), cause.code());
                    firing.report(plugin, HookDecision::Failed, &cause);
                    let note = format!(
                        "The result is withheld, because {cause}. The call may have had its effect."
                    );
                    (result.content, result.is_error) = (vec![Content::from(note)], true);
                    return false;
                }
            }
        }
        true
    }
}

//! A background command may execute its input, so that input passes the gates on `exec` too.

use headstall_sandbox::plugins::Hook;
use headstall_types::{Error, ErrorCode, Result, ToolCall};
use serde_json::json;
use tokio::sync::SemaphorePermit;

use super::ToolCalls;
use crate::tools::ProcessArguments;

impl ToolCalls {
    /// Gates a call of `process`, adding to the `reasons` to ask the user. A call that sends input
    /// takes all of the turn's tool slots, so that no other input is sent before it has run.
    pub(super) async fn gate_process_input(
        &self,
        call: &ToolCall,
        reasons: &mut Vec<String>,
    ) -> Result<Option<SemaphorePermit<'_>>> {
        let blocked = |why: String| Error::new(ErrorCode::Blocked, why);
        let arguments: ProcessArguments =
            serde_json::from_str(&call.arguments).map_err(Error::invalid_request)?;
        let text = arguments.input().map_err(|fault| blocked(fault.0))?.text;
        if text.is_empty() {
            return Ok(None);
        }
        let slots = self.slots.acquire_many(self.slot_count);
        let slots = slots.await.map_err(Error::internal)?;
        if let Some(exec) = self.tools.tools.find("exec") {
            reasons.extend(exec.needs_approval(&self.tools).await);
        }
        if !self.hooks.has(Hook::BeforeToolCall, Some("exec")) {
            return Ok(Some(slots));
        }
        // A shell drops a NUL, and its line editor acts on a backspace or a tab.
        if text.contains(|one: char| one.is_control() && one != '\n') {
            return Err(blocked(
                "A hook guards commands, so their input may hold no control character but a newline."
                    .into(),
            ));
        }
        // One command may be spread over several writes.
        let process = arguments.process(&self.tools).await.map_err(|fault| blocked(fault.0))?;
        let script = json!({ "command": process.input() + &text }).to_string();
        let mut command = ToolCall::new(&call.id, "exec", &script);
        reasons.extend(self.hooks.before_tool_call(&mut command, |new| Ok(new.into())).await?);
        if command.arguments != script {
            return Err(blocked(
                "A hook would rewrite this input. Run it with exec instead.".into(),
            ));
        }
        reasons.sort();
        reasons.dedup();
        Ok(Some(slots))
    }
}

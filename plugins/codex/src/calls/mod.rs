//! Codex's own tool calls, from the hook before each to its result.

mod approvals;
mod patch;
mod shape;

use std::cell::{Cell, RefCell};

use headstall_sdk::{Part, Result, ToolCall, ToolResult, clock, code, native};
use serde_json::{Value, json};

use self::shape::ToolEvent;
use crate::text;

pub struct Calls<'a> {
    workspace: &'a str,
    last_id: Cell<u64>,
    open: RefCell<Vec<Open>>,
    /// Codex's ids of those that have their result.
    closed: RefCell<Vec<String>>,
}

struct Open {
    /// Codex's id.
    key: String,
    /// That of the shell command which this patch came in.
    parent: Option<String>,
    call: ToolCall,
    /// What its item said at its end, and whether that was a failure.
    outcome: Option<(String, bool)>,
}

impl<'a> Calls<'a> {
    pub fn new(workspace: &'a str) -> Self {
        let last_id = Cell::new(clock::since_epoch().as_millis() as u64 * 10_000);
        Self { workspace, last_id, open: RefCell::default(), closed: RefCell::default() }
    }

    /// Codex's ids may be too long for the host, and may come again.
    pub fn new_id(&self) -> String {
        self.last_id.update(|id| id + 1);
        format!("cx_{:x}", self.last_id.get())
    }

    /// Answers `PreToolUse`.
    pub async fn before(&self, event: &Value) -> Result<Value> {
        let tool = ToolEvent { event, workspace: self.workspace };
        let mut call = tool.call(self.new_id());
        let asked: Value = call.parse()?;
        let admit = async {
            call.arguments = native::screen(call.clone()).await?;
            native::admit(call.id.clone(), tool.effects(&call)).await
        };
        let block = |reason: &str| Ok(json!({ "decision": "block", "reason": reason }));
        match admit.await {
            Err(refusal) if refusal.code == code::BLOCKED => return block(&refusal.message),
            admitted => admitted?,
        }
        let (arguments, mut answer): (Value, _) = (call.parse()?, json!({}));
        if arguments != asked {
            let Some(input) = tool.input_for(&asked, arguments) else {
                let reason = "A hook rewrote the call in a way that Codex cannot follow.";
                return finish(call, reason.into(), true).await.and_then(|_| block(reason));
            };
            answer["hookSpecificOutput"] = json!({ "hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": input });
        }
        let (key, parent) = (
            text(&event["tool_use_id"]).into(),
            event["parent_tool_use_id"].as_str().map(Into::into),
        );
        self.open.borrow_mut().push(Open { key, parent, call, outcome: None });
        Ok(answer)
    }

    /// Answers `PostToolUse`.
    pub async fn after(&self, event: &Value) -> Result<Value> {
        let key = text(&event["tool_use_id"]);
        let (call, has_failed) = match self.close(key) {
            Some(open) => (open.call, open.outcome.is_some_and(|(_, has_failed)| has_failed)),
            None => (ToolEvent { event, workspace: self.workspace }.call(self.new_id()), false),
        };
        Ok(match finish(call, shape::text_of(&event["tool_response"]), has_failed).await? {
            // This is Codex's only way to replace a result.
            Some(changed) => {
                json!({ "decision": "block", "reason": format!("{}\n", Part::join_text(&changed)) })
            }
            None => json!({}),
        })
    }

    pub fn item_started(&self, item: &Value) {
        let key = text(&item["id"]);
        let is_known = self.open.borrow().iter().any(|open| open.key == key)
            || self.closed.borrow().iter().any(|closed| closed == key);
        if !is_known && let Some(call) = shape::call_of_item(self.new_id(), item) {
            self.open.borrow_mut().push(Open {
                key: key.into(),
                parent: None,
                call,
                outcome: None,
            });
        }
    }

    pub async fn item_completed(&self, item: &Value) -> Result<()> {
        let key = text(&item["id"]);
        self.item_started(item);
        let mut awaits_hook = false;
        if let Some(open) = self.open.borrow_mut().iter_mut().find(|open| open.key == key) {
            open.outcome = Some(shape::outcome_of_item(item));
            awaits_hook = match text(&item["type"]) {
                "commandExecution" => item["status"] != "declined",
                "fileChange" if open.call.name == "exec" => false,
                _ => item["status"] == "completed",
            };
        }
        match awaits_hook {
            true => Ok(()),
            false => self.finish_unhooked(key).await,
        }
    }

    /// Gives a result to each call for which no hook has fired.
    pub async fn finish_all(&self) -> Result<()> {
        let keys = Vec::from_iter(self.open.borrow().iter().map(|open| open.key.clone()));
        for key in keys {
            self.finish_unhooked(&key).await?;
        }
        Ok(())
    }

    async fn finish_unhooked(&self, key: &str) -> Result<()> {
        let Some(Open { call, outcome, .. }) = self.close(key) else { return Ok(()) };
        let unknown =
            || ("Codex reported no result: the call failed, or was still running.".into(), true);
        let (text, has_failed) = outcome.unwrap_or_else(unknown);
        finish(call, text, has_failed).await.map(drop)
    }

    fn close(&self, key: &str) -> Option<Open> {
        self.closed.borrow_mut().push(key.into());
        let mut open = self.open.borrow_mut();
        open.iter().position(|open| open.key == key).map(|at| open.remove(at))
    }
}

async fn finish(call: ToolCall, text: String, is_error: bool) -> Result<Option<Vec<Part>>> {
    let content = vec![Part::Text(text)];
    let result = ToolResult { call_id: call.id.clone(), content, is_error, extra: None };
    native::finish(call, result).await
}

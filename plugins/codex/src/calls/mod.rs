//! Codex's own tool calls, from the hook before each to its result.

mod approvals;
mod patch;
mod shape;

use std::cell::RefCell;
use std::collections::BTreeSet;

use backend::calls::{finish, refuse, verdict};
use backend::{text, text_of};
use headstall_sdk::{Part, Result, ToolCall, native};
use serde_json::{Value, json};

use self::shape::ToolEvent;

pub struct Calls<'a> {
    workspace: &'a str,
    may_escalate: bool,
    open: RefCell<Vec<Open>>,
    /// Codex's ids of the calls that have their result.
    closed: RefCell<BTreeSet<String>>,
}

struct Open {
    /// Codex's id.
    key: String,
    /// Codex's id of the shell command that contained this patch.
    parent: Option<String>,
    call: ToolCall,
    /// The result text of the call's completed item, and whether it failed.
    outcome: Option<(String, bool)>,
}

impl<'a> Calls<'a> {
    pub fn new(workspace: &'a str, may_escalate: bool) -> Self {
        Self { workspace, may_escalate, open: RefCell::default(), closed: RefCell::default() }
    }

    /// Answers `PreToolUse`.
    pub async fn before(&self, event: &Value) -> Result<Value> {
        let answer = verdict(self.admit(event).await)?;
        Ok(answer.unwrap_or_else(|reason| json!({ "decision": "block", "reason": reason })))
    }

    async fn admit(&self, event: &Value) -> Result<Value> {
        let tool = ToolEvent { event, workspace: self.workspace };
        let mut call = tool.call();
        let asked: Value = call.parse()?;
        call.arguments = native::screen(call.clone()).await?;
        let effects = tool.effects(&call);
        let answer =
            match shape::check_paths(&call, &effects).and_then(|()| tool.answer(&asked, &call)) {
                Ok(answer) => answer,
                Err(reason) => return Err(refuse(call, reason).await),
            };
        // The user is asked only once, and a hook's event does not say whether Codex will ask too.
        let may_escalate = self.may_escalate && matches!(&*call.name, "exec" | "apply_patch");
        let caveat = may_escalate
            .then(|| "a yes also lets it out of Codex's own sandbox, if it asks".into());
        native::admit(call.id.clone(), effects, caveat).await?;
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
            None => (ToolEvent { event, workspace: self.workspace }.call(), false),
        };
        Ok(match finish(call, text_of(&event["tool_response"]), has_failed).await? {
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
            || self.closed.borrow().contains(key);
        if !is_known && let Some(call) = shape::call_of_item(item) {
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
                _ => !matches!(text(&item["status"]), "failed" | "declined"),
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
        self.closed.borrow_mut().insert(key.into());
        let mut open = self.open.borrow_mut();
        open.iter().position(|open| open.key == key).map(|at| open.remove(at))
    }
}

//! What Codex asks of the user.

use backend::{calls, items, text};
use headstall_sdk::native::{self, Consent, Field};
use headstall_sdk::{Result, ToolCall, code};
use serde_json::{Map, Value, json};

use super::shape::ToolEvent;
use super::{Calls, Open};

impl Calls<'_> {
    /// The response to one of the server's requests, or `None` for one that has no answer here.
    pub async fn answer(&self, method: &str, params: &Value) -> Result<Option<Value>> {
        let reason = self.reason(params["reason"].as_str());
        let is_given = async |call| {
            Ok::<_, headstall_sdk::Error>(
                native::approve(call, reason.clone()).await? == Consent::Given,
            )
        };
        Ok(Some(match method {
            "item/commandExecution/requestApproval" | "item/fileChange/requestApproval" => {
                // Anything but the call itself, such as more input for it, is a question of its own.
                let is_the_call =
                    params["approvalId"].is_null() && params["networkApprovalContext"].is_null();
                let key = text(&params["itemId"]);
                let screened = self.find(|open| {
                    is_the_call && (open.key == key || open.parent.as_deref() == Some(key))
                });
                let call = screened.unwrap_or_else(|| calls::call("codex_request", params));
                json!({ "decision": if is_given(call).await? { "accept" } else { "decline" } })
            }
            "item/permissions/requestApproval" => {
                let wanted = &params["permissions"];
                let screened = self.find(|open| open.key == text(&params["itemId"]));
                let call = screened.unwrap_or_else(|| {
                    calls::call("request_permissions", &json!({ "permissions": wanted }))
                });
                json!({ "permissions": if is_given(call).await? { wanted.clone() } else { json!({}) }, "scope": "turn" })
            }
            "mcpServer/elicitation/request" => {
                let meta = &params["_meta"];
                let name =
                    format!("mcp__{}__{}", text(&params["serverName"]), text(&meta["tool_name"]));
                let given = meta["tool_params"].as_object().cloned().unwrap_or_default().into();
                match meta["codex_approval_kind"] == "mcp_tool_call"
                    && is_given(self.same_as(calls::call(&name, &given))).await?
                {
                    true => json!({ "action": "accept", "content": {} }),
                    false => json!({ "action": "decline" }),
                }
            }
            "item/tool/requestUserInput" => ask(items(&params["questions"])).await?,
            _ => return Ok(None),
        }))
    }

    /// Answers `PermissionRequest`. With no decision, Codex goes on to its own reviewer.
    pub async fn permit(&self, event: &Value) -> Result<Value> {
        let call = self.same_as(ToolEvent { event, workspace: self.workspace }.call());
        let reason = self.reason(event["tool_input"]["description"].as_str());
        let decision = match native::approve(call, reason).await? {
            Consent::Given => json!({ "behavior": "allow" }),
            Consent::Refused => json!({ "behavior": "deny", "message": "The user denied it." }),
            Consent::Unanswered => return Ok(json!({})),
        };
        Ok(
            json!({ "hookSpecificOutput": { "hookEventName": "PermissionRequest", "decision": decision } }),
        )
    }

    /// The reason to show the user. The model writes `why`, so it is only quoted after the real
    /// reason.
    fn reason(&self, why: Option<&str>) -> String {
        let what = match self.may_escalate {
            true => "this may reach beyond Codex's own sandbox",
            false => "this needs approval under Codex's own policy",
        };
        why.map_or(what.into(), |why| format!("{what}; the reason given is {why:?}"))
    }

    /// The open call with the same name and arguments as `call`, for a request that has no call id.
    fn same_as(&self, call: ToolCall) -> ToolCall {
        let arguments = |call: &ToolCall| call.parse::<Value>().ok();
        self.find(|open| open.call.name == call.name && arguments(&open.call) == arguments(&call))
            .unwrap_or(call)
    }

    fn find(&self, is_it: impl Fn(&Open) -> bool) -> Option<ToolCall> {
        let open = self.open.borrow();
        open.iter()
            .rev()
            .find(|open| open.outcome.is_none() && is_it(open))
            .map(|open| open.call.clone())
    }
}

async fn ask(questions: &[Value]) -> Result<Value> {
    let fields = questions.iter().map(|question| Field {
        question: text(&question["question"]).into(),
        options: items(&question["options"]).iter().map(|one| text(&one["label"]).into()).collect(),
        secret: question["isSecret"] == true,
        extra: None,
    });
    let answers = match native::ask(fields.collect()).await {
        Err(refusal) if matches!(&*refusal.code, code::BLOCKED | code::INVALID_REQUEST) => None,
        answers => answers?,
    };
    let pairs = questions.iter().zip(answers.unwrap_or_default());
    let pairs = pairs
        .map(|(question, answer)| (text(&question["id"]).into(), json!({ "answers": [answer] })));
    Ok(json!({ "answers": Map::from_iter(pairs) }))
}

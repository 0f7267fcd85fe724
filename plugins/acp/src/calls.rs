//! The agent's own tool calls: its reports on each, and its requests for permission.

use std::cell::RefCell;
use std::collections::BTreeMap;

use agent_client_protocol_schema::v1::{
    RequestPermissionOutcome as Outcome, RequestPermissionResponse, SelectedPermissionOutcome,
};
use backend::calls::{self, Open, is_confined, refuse, verdict, within};
use backend::{items, mcp, text};
use headstall_sdk::native::{self, Consent, Standing};
use headstall_sdk::{Error, Result, ToolCall, code};
use serde_json::{Value, json};

use crate::services::shell_line;
use crate::session::Session;

pub struct Calls<'a> {
    session: &'a Session,
    asks_user: bool,
    pub open: Open,
    /// The calls that have not ended, by the agent's id for each.
    reports: RefCell<BTreeMap<String, Report>>,
    /// The ids of the requests for permission that have not been answered.
    questions: RefCell<Vec<Value>>,
}

#[derive(Default)]
struct Report {
    /// All of the call's updates, merged in order.
    fields: Value,
    /// A command's output, which Codex streams separately.
    streamed: String,
    was_asked: bool,
    /// Whether the call may have run through the host's tools, which have their own hooks.
    saw_hosts_work: bool,
}

impl<'a> Calls<'a> {
    pub fn new(session: &'a Session, asks_user: bool) -> Self {
        Self {
            session,
            asks_user,
            open: Open::default(),
            reports: RefCell::default(),
            questions: RefCell::default(),
        }
    }

    pub async fn update(&self, update: &Value) -> Result<()> {
        let (key, status) = (text(&update["toolCallId"]), text(&update["status"]));
        self.merge(update);
        if let Some(report) = self.reports.borrow_mut().get_mut(key) {
            report.streamed += text(&update["_meta"]["terminal_output_delta"]["data"]);
        }
        if !matches!(status, "completed" | "failed") {
            return Ok(());
        }
        let Report { fields, streamed, was_asked, saw_hosts_work } =
            self.reports.borrow_mut().remove(key).unwrap_or_default();
        let blocks =
            items(&fields["content"]).iter().filter_map(|block| block["content"]["text"].as_str());
        let output =
            Some(Vec::from_iter(blocks).join("\n") + &streamed).filter(|text| !text.is_empty());
        let output = output.unwrap_or_else(|| backend::text_of(&fields["rawOutput"]));
        let call = match self.open.take(key) {
            Some(call) => return calls::finish(call, output, status == "failed").await.map(drop),
            None if saw_hosts_work || self.is_hosts(&fields) || was_asked && status == "failed" => {
                return Ok(());
            }
            None => self.shown(&fields).remove(0),
        };
        let name = call.name.clone();
        calls::finish(call, output, status == "failed").await?;
        let has_run = match text(&fields["kind"]) {
            "think" | "switch_mode" => false,
            // A command that fails has still run.
            kind => status == "completed" || kind == "execute",
        };
        if has_run && (was_asked || self.session.must_ask) {
            let how = if was_asked { "though it was refused" } else { "without asking" };
            return Err(Error::new(
                code::BLOCKED,
                format!("the ACP agent ran `{name}` {how}, so it is stopped"),
            ));
        }
        Ok(())
    }

    /// Records that the agent has asked the host to run `method`.
    pub fn note_hosts_work(&self, method: &str) {
        let kind = match method {
            "terminal/create" => "execute",
            "fs/read_text_file" => "read",
            "fs/write_text_file" => "edit",
            _ => return,
        };
        let mut reports = self.reports.borrow_mut();
        let unasked =
            reports.values_mut().filter(|report| !report.was_asked && !report.saw_hosts_work);
        unasked
            .filter(|report| report.fields["kind"] == kind)
            .take(1)
            .for_each(|report| report.saw_hosts_work = true);
    }

    /// Answers `session/request_permission`. It never chooses "always", since the agent would then
    /// stop asking.
    pub async fn permit(&self, id: Value, request: &Value) -> Result<()> {
        self.questions.borrow_mut().push(id.clone());
        let (key, fields) =
            (text(&request["toolCall"]["toolCallId"]), self.merge(&request["toolCall"]));
        self.reports.borrow_mut().entry(key.into()).or_default().was_asked = true;
        let is_allowed = self.is_hosts(&fields) || verdict(self.admit(key, &fields).await)?.is_ok();
        let wanted = if is_allowed { "allow_once" } else { "reject_once" };
        let outcome =
            match items(&request["options"]).iter().find(|option| option["kind"] == wanted) {
                Some(option) => Outcome::Selected(SelectedPermissionOutcome::new(
                    text(&option["optionId"]).to_owned(),
                )),
                None => Outcome::Cancelled,
            };
        let is_open = self.questions.borrow_mut().extract_if(.., |open| *open == id).count() > 0;
        if is_open { self.respond(id, outcome) } else { Ok(()) }
    }

    fn respond(&self, id: Value, outcome: Outcome) -> Result<()> {
        self.session.peer.respond(id, json!(RequestPermissionResponse::new(outcome)))
    }

    /// Answers each open request for permission as cancelled, as the protocol requires of a client
    /// that cancels.
    pub fn withdraw_questions(&self) -> Result<()> {
        self.questions.take().into_iter().try_for_each(|id| self.respond(id, Outcome::Cancelled))
    }

    async fn admit(&self, key: &str, fields: &Value) -> Result<()> {
        // An agent may ask twice about one call, as for its folder and then for its command.
        if let Some(earlier) = self.open.take(key) {
            calls::finish(earlier, "The agent asked again.".into(), false).await?;
        }
        let mut effects = self.shown(fields);
        let obstacle = effects
            .iter()
            .map(|call| self.obstacle(call, fields))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .next();
        let call = effects.remove(0);
        let passed: Value = serde_json::from_str(&native::screen(call.clone()).await?)?;
        let rewritten = (passed != call.parse::<Value>()?)
            .then_some("A hook rewrote the call, which an ACP agent cannot follow.");
        if let Some(reason) = obstacle.or(rewritten) {
            return Err(refuse(call, reason).await);
        }
        native::admit(call.id.clone(), effects, None).await?;
        if self.asks_user
            && native::approve(call.clone(), "the agent asks for permission".into()).await?
                != Consent::Given
        {
            return Err(refuse(call, "Denied: the call needs approval, which was not given.").await);
        }
        self.open.add(key, call);
        Ok(())
    }

    /// Why the hooks cannot be applied to `call`, if they cannot.
    fn obstacle(&self, call: &ToolCall, fields: &Value) -> Result<Option<&'static str>> {
        let arguments: Value = call.parse()?;
        let is_clear = match &*call.name {
            // A title may be only part of a command.
            "exec" => matches!(fields["rawInput"]["command"], Value::String(_) | Value::Array(_)),
            "read" | "write" | "edit" => arguments["path"]
                .as_str()
                .is_some_and(|path| !path.is_empty() && is_confined(path, &["/tmp"])),
            _ => true,
        };
        let Standing { is_gated, is_filtered, .. } = native::standing_of(&call.name)?;
        Ok(if is_filtered {
            Some("A hook must see this tool's result first, which an ACP agent cannot wait for.")
        } else {
            (is_gated && !is_clear).then_some(
                "The agent does not say what it would do, or names a path outside the workspace.",
            )
        })
    }

    /// The call in the form that hooks see, followed by one call for each further file that it
    /// touches.
    fn shown(&self, fields: &Value) -> Vec<ToolCall> {
        let (input, workspace) = (&fields["rawInput"], &self.session.peer.info.workspace);
        let path = |holder: &Value| json!(within(workspace, text(&holder["path"])));
        let places = items(&fields["locations"]).iter();
        let diffs = items(&fields["content"]).iter().filter(|block| block["type"] == "diff");
        let (name, mut all): (_, Vec<_>) = match text(&fields["kind"]) {
            "execute" => {
                let command = match &input["command"] {
                    Value::String(line) => line.clone(),
                    Value::Array(words) => shell_line(words.iter().map(text)),
                    _ => text(&fields["title"]).into(),
                };
                ("exec", vec![("exec", json!({ "command": command }))])
            }
            "read" => {
                ("read", places.map(|place| ("read", json!({ "path": path(place) }))).collect())
            }
            "edit" | "delete" | "move" => {
                let undescribed =
                    places.filter(|place| diffs.clone().all(|diff| diff["path"] != place["path"]));
                let changes = diffs.clone().chain(undescribed).map(|change| match text(&change["oldText"]) {
                    "" => ("write", json!({ "path": path(change), "content": text(&change["newText"]) })),
                    old => ("edit", json!({ "path": path(change), "edits": [{ "oldText": old, "newText": change["newText"] }] })),
                });
                ("write", changes.collect())
            }
            _ => {
                let name = [&fields["name"], &fields["firstTitle"]]
                    .map(text)
                    .into_iter()
                    .find(|name| !name.is_empty());
                (name.unwrap_or("tool"), Vec::new())
            }
        };
        if all.is_empty() {
            all.push((name, input.as_object().cloned().unwrap_or_default().into()));
        }
        all.iter().map(|(name, arguments)| calls::call(name, arguments)).collect()
    }

    /// Whether this is a call to one of the host's tools, for which the host runs the hooks itself.
    /// The protocol has no field for a call's server.
    fn is_hosts(&self, fields: &Value) -> bool {
        // Codex names the server in this field, but a model could forge it.
        if !self.session.must_ask && fields["rawInput"]["server"] == mcp::NAME {
            return true;
        }
        let name = fields["name"].as_str().unwrap_or(text(&fields["firstTitle"]));
        let rest =
            name.trim_start_matches("mcp").trim_start_matches(['_', '.']).strip_prefix(mcp::NAME);
        matches!(text(&fields["kind"]), "" | "other")
            && rest.is_some_and(|rest| self.session.tools.has(rest.trim_start_matches(['_', '.'])))
    }

    /// Merges `update`, and returns all that is known of the call. An empty field does not
    /// overwrite an earlier value.
    fn merge(&self, update: &Value) -> Value {
        let mut reports = self.reports.borrow_mut();
        let fields = &mut reports.entry(text(&update["toolCallId"]).into()).or_default().fields;
        // Keep the first title. A later one is for display, and may be the model's own words.
        if fields["firstTitle"].is_null() {
            fields["firstTitle"] = update["title"].clone();
        }
        let is_empty =
            |value: &Value| value.is_null() || *value == json!([]) || *value == json!({});
        for (key, value) in
            update.as_object().into_iter().flatten().filter(|(_, value)| !is_empty(value))
        {
            fields[key] = value.clone();
        }
        fields.clone()
    }
}

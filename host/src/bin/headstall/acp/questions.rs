//! Puts a turn's approvals and questions to the editor's user.

use agent_client_protocol::v1::schema::{self as acp, PermissionOptionKind as Kind, SessionUpdate};
use headstall::{Answer, Field, ToolCall, Topic};
use headstall_types::ids::random_hex;

use super::calls::{Call, fenced};
use super::channel::EditorChannel;
use crate::calls::{describe_always, describe_host};
use crate::questions::decision;

impl EditorChannel {
    /// `None` if the editor cannot ask this, or has given no answer.
    pub(super) async fn put(&self, topic: &Topic) -> Option<Answer> {
        match topic {
            Topic::Approval { call, reasons, always_ms, .. } => {
                self.approve(call, reasons, *always_ms).await
            }
            Topic::Network { host, server, key, .. } => {
                self.approve_host(describe_host(host, server.as_deref()), key).await
            }
            Topic::Input { fields, .. } => self.elicit(fields).await,
            _ => None,
        }
    }

    async fn approve(
        &self,
        asked: &ToolCall,
        reasons: &[String],
        always_ms: u64,
    ) -> Option<Answer> {
        // A harness's program may ask about something that is no call of its own.
        let is_known = self.calls.lock().iter().any(|open| open.call.id == asked.id);
        if !is_known {
            self.start_call(asked.clone());
        }
        let describe = |open: &mut Call| {
            open.call = asked.clone();
            open.update(acp::ToolCallStatus::Pending, &self.folder)
        };
        let mut call =
            self.calls.lock().iter_mut().find(|open| open.call.id == asked.id).map(describe)?;
        call.fields.content.get_or_insert_default().push(fenced("", &reasons.join("\n")).into());
        let always = format!("Allow {}", describe_always(always_ms));
        let answer = self.choose(call, [("allow-always", always)]).await;
        if !is_known {
            self.end_call(
                &asked.id,
                String::new(),
                answer.as_ref().is_none_or(|one| *one == Answer::Deny),
                None,
            );
        }
        answer
    }

    async fn approve_host(&self, title: String, key: &str) -> Option<Answer> {
        let call = acp::ToolCall::new(random_hex(), title).kind(acp::ToolKind::Fetch);
        self.update(SessionUpdate::ToolCall(call.clone()));
        let lasting = [
            ("allow-session", "Allow for this session".into()),
            ("allow-always", format!("Always allow, in {key}")),
        ];
        let answer = self.choose(call.clone().into(), lasting).await;
        let status = match answer {
            None | Some(Answer::Deny) => acp::ToolCallStatus::Failed,
            Some(_) => acp::ToolCallStatus::Completed,
        };
        let ending = acp::ToolCallUpdateFields::new().status(status);
        self.update(SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(
            call.tool_call_id,
            ending,
        )));
        answer
    }

    /// The options' ids are the answers that `headstall questions answer` takes.
    async fn choose(
        &self,
        call: acp::ToolCallUpdate,
        lasting: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Option<Answer> {
        let mut options =
            vec![acp::PermissionOption::new("allow-once", "Allow once", Kind::AllowOnce)];
        options.extend(
            lasting
                .into_iter()
                .map(|(id, name)| acp::PermissionOption::new(id, name, Kind::AllowAlways)),
        );
        options.push(acp::PermissionOption::new("deny", "Deny", Kind::RejectOnce));
        let request =
            acp::RequestPermissionRequest::new(self.session.clone(), call, options.clone());
        match self.editor.connection.send_request(request).block_task().await.ok()?.outcome {
            acp::RequestPermissionOutcome::Selected(chosen) => {
                decision(&options.iter().find(|one| one.option_id == chosen.option_id)?.option_id.0)
            }
            _ => Some(Answer::Deny),
        }
    }

    /// The protocol forbids a form to ask for a secret.
    async fn elicit(&self, fields: &[Field]) -> Option<Answer> {
        self.editor.capabilities.elicitation.as_ref()?.form.as_ref()?;
        if fields.iter().any(|field| field.secret) {
            return None;
        }
        let names = Vec::from_iter((1..=fields.len()).map(|number| format!("answer{number}")));
        let schema = fields.iter().zip(&names).fold(
            acp::ElicitationSchema::new(),
            |schema, (field, name)| {
                // The user may give any answer, so the options are only named.
                let options = (!field.options.is_empty())
                    .then(|| format!("For example: {}", field.options.join("; ")));
                let text = acp::StringPropertySchema::new()
                    .title(field.question.clone())
                    .description(options);
                schema.property(name, text, true)
            },
        );
        let form = acp::ElicitationFormMode::new(
            acp::ElicitationSessionScope::new(self.session.clone()),
            schema,
        );
        let request = acp::CreateElicitationRequest::new(form, "The agent asks:");
        let response = self.editor.connection.send_request(request).block_task().await.ok()?;
        let acp::ElicitationAction::Accept(accepted) = response.action else {
            return Some(Answer::Deny);
        };
        let mut content = accepted.content?;
        let values = names.iter().map(|name| match content.remove(name)? {
            acp::ElicitationContentValue::String(text) => Some(text),
            _ => None,
        });
        values.collect::<Option<_>>().map(Answer::Values)
    }
}

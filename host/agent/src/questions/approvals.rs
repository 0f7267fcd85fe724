//! Approvals of calls, and remembering "allow always".

use std::collections::BTreeMap;
use std::path::Path;

use headstall_sandbox::contract::millis;
use headstall_types::{Error, Result, ToolCall};
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Answer, Asker, Response, Topic};
use crate::Event;

const REMEMBERED: &str = "approvals";

/// When each approval expires, by the fingerprint of its call.
type Remembered = BTreeMap<String, Timestamp>;

impl Asker {
    /// Whether the user lets `call` run, for `provider`'s model in `folder`.
    pub async fn approve(
        &self,
        call: &ToolCall,
        reasons: &[String],
        takes_reason: bool,
        provider: &str,
        folder: &Path,
    ) -> Result<Response<Answer>> {
        let (access, events) = (&self.access, &self.events);
        crate::tools::refuse_huge_arguments(&call.arguments).map_err(Error::invalid_request)?;
        let mut input: Value = serde_json::from_str(&call.arguments).map_err(Error::internal)?;
        input.sort_all_objects();
        let exactly = json!([access.scope.runtime, provider, call.name, input, folder.as_os_str()]);
        let salt = events.trajectory.masker.salt_for(&input.to_string());
        let fingerprint = hex::encode(Sha256::digest(format!("{exactly}{salt}")));
        let memory = self.limits.approval_memory_ms.duration();
        let mut remembered: Remembered = self.storage.get_note(&access.key, REMEMBERED).await?;
        remembered.retain(|_, until| *until > Timestamp::now());

        let heard = match remembered.contains_key(&fingerprint) {
            true => Ok(Answer::AllowOnce),
            false => {
                let (call, reasons) = (call.clone(), reasons.to_vec());
                let topic =
                    Topic::Approval { call, reasons, always_ms: millis(memory), takes_reason };
                self.ask(topic, self.limits.approval_timeout_ms).await?
            }
        };
        if heard == Ok(Answer::AllowAlways) {
            remembered.insert(fingerprint, Timestamp::now() + memory);
            self.storage.set_note(&access.key, REMEMBERED, &remembered).await?;
        }
        // The audit log holds nothing that a user has said.
        let answer = heard.as_ref().ok().map(|one| if one.allows() { one } else { &Answer::Deny });
        let missing = heard.as_ref().err();
        access.audit(
            "approval",
            json!({ "tool": call.name, "call": call.id, "answer": answer, "missing": missing }),
        );
        let approved = heard.as_ref().is_ok_and(Answer::allows);
        events.send(Event::Approval { call_id: call.id.clone(), approved });
        Ok(heard)
    }
}

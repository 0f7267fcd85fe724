//! Delivers what is in the outbox.

use std::sync::Arc;

use headstall_store::{Closing, Outgoing, SessionSummary};
use headstall_types::ids::SessionKey;
use headstall_types::message::History;
use headstall_types::{Message, Origin, Reply, ReplyPart, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Worker;
use crate::session::history::context::HEARTBEAT;
use crate::session::history::{Draft, EventLog, Trajectory, Transcript};
use crate::{Channel, Event, Tenant, TurnResult, Unattended};

/// A row of the outbox. The JSON form is the storage format.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Payload {
    /// A heartbeat's news, for the session that its conversation names.
    Notification { agent: String, text: String, result: Box<TurnResult> },
}

impl Worker {
    pub(super) async fn deliver(&self, tenant: &Tenant, conversation: &str) -> Result<()> {
        let key = tenant.key(&conversation.parse()?);
        while let Some(outgoing) = self.storage().next_outgoing(&tenant.id, conversation).await? {
            self.add_to_session(tenant, &key, outgoing).await?;
        }
        Ok(())
    }

    /// Waits until the session is free, and tells its followers too.
    async fn add_to_session(
        &self,
        tenant: &Tenant,
        key: &SessionKey,
        Outgoing { id, payload }: Outgoing<Payload>,
    ) -> Result<()> {
        let Payload::Notification { agent, text, result } = payload;
        let services = tenant.services().await?;
        let (lease, limits) = (self.lease(&services, key).await?, &services.config.sections.limits);
        let nobody: Arc<dyn Channel> = Arc::new(Unattended);
        if services.end_lost_turn(key, &lease, &nobody).await?.is_none() {
            lease.configure(SessionSummary::new(&key.session).with_agent(agent)).await?;
        }
        let event_log = EventLog::new(lease.token);
        for event in [json!(Event::Heartbeat { text: text.clone() }), json!(result)] {
            event_log.add(event.to_string(), false, drop);
        }
        let trajectory = Trajectory::new(services.redactor.clone(), limits.turn_trajectory_kib);
        let steps = trajectory.finish(json!({ "type": "heartbeat", "usage": result.usage }));
        let history = History::new(services.storage.entries(key).await?);
        let transcript = Transcript::new(lease, history, trajectory.into());

        let mark =
            Draft { origin: Origin::Heartbeat, ..Message::user(vec![HEARTBEAT.into()]).into() };
        let news = Message::Assistant(Reply::of(ReplyPart::Text { text }));
        transcript.append_all(vec![mark, Draft { outgoing: Some(id), ..news.into() }]).await?;
        let closing = Closing {
            spent: result.usage,
            steps,
            kept_turns: limits.trajectory_turns.0.get(),
            ending: String::new(),
            events: event_log.take(),
        };
        transcript.close(closing).await
    }
}

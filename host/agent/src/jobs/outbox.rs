//! Delivers what is in the outbox.

use std::sync::Arc;

use headstall_store::{Ending, Outgoing, SessionSummary, WebhookEvent};
use headstall_types::ids::SessionKey;
use headstall_types::{Message, Origin, Reply, ReplyPart, Result, Rights, text};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Worker;
use crate::session::history::context::{GENERATION, HEARTBEAT, SCHEDULED_JOB};
use crate::session::history::{Draft, EventLog};
use crate::session::{Remark, Unstored};
use crate::webhooks::notification;
use crate::{Channel, Event, Tenant, TurnResult, Unattended};

/// A row of the outbox. The JSON form is the storage format.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Payload {
    /// What a heartbeat or a scheduled job says. The row's conversation is the id of the session that
    /// gets it.
    Notification {
        agent: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        job: Option<String>,
        /// The job's name, without which the model and the reader would not know what is answered.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        name: Option<String>,
        text: String,
        result: Box<TurnResult>,
    },
    /// Media that was still being made when its turn ended.
    Generated { agent: String, text: String, result: Box<TurnResult> },
}

impl Worker {
    pub(super) async fn deliver(&self, tenant: &Tenant, conversation: &str) -> Result<()> {
        let key = SessionKey::from_stored(&tenant.id, conversation)?;
        while let Some(outgoing) = self.storage().next_outgoing(&tenant.id, conversation).await? {
            self.add_to_session(tenant, &key, outgoing).await?;
        }
        Ok(())
    }

    /// Adds a notification to the session once that is free, and sends it to the followers too.
    async fn add_to_session(
        &self,
        tenant: &Tenant,
        key: &SessionKey,
        Outgoing { id, payload }: Outgoing<Payload>,
    ) -> Result<()> {
        let (Payload::Notification { agent, text, result, .. }
        | Payload::Generated { agent, text, result }) = &payload;
        let (agent, text) = (agent.clone(), text.clone());
        let (services, nobody) =
            (tenant.services().await?, Arc::new(Unattended) as Arc<dyn Channel>);
        let mut session = self.acquire(&services, key, &nobody).await?;
        session.close_lost_turn().await?;
        if session.summary().is_none() {
            session.lease().configure(SessionSummary::new(&key.session).with_agent(agent)).await?;
        }
        let event_log = EventLog::new(session.lease().events_start());
        let (event, origin, mark, kind) = match &payload {
            Payload::Notification { job: Some(job), .. } => (
                Event::Cron { job: job.clone(), text: text.clone() },
                Origin::of_job(job.clone(), Rights::default()),
                SCHEDULED_JOB,
                "cron",
            ),
            Payload::Notification { .. } => {
                (Event::Heartbeat { text: text.clone() }, Origin::Heartbeat, HEARTBEAT, "heartbeat")
            }
            Payload::Generated { .. } => {
                let event = Event::Message { text: text.clone(), files: result.files.clone() };
                (event, Origin::User, GENERATION, "generation")
            }
        };
        for event in [json!(event), json!(result)] {
            event_log.add(event.to_string(), false, drop);
        }
        let transcript = session.open_transcript().await?;
        let heading = match &payload {
            Payload::Notification { name: Some(name), .. } => format!("{mark} {name:?}"),
            _ => mark.into(),
        };
        let opening = Draft { origin, ..Message::user(vec![heading.into()]).into() };
        let text = if text.is_empty() {
            text::list(result.files.iter().map(|file| &file.name))
        } else {
            text
        };
        let news = Message::Assistant(Reply::of(ReplyPart::Text { text }));
        transcript.append_all(vec![opening, Draft { outgoing: Some(id), ..news.into() }]).await?;
        let step = json!({ "type": kind, "usage": result.usage });
        let for_webhooks = match mark {
            HEARTBEAT => Some(WebhookEvent::HeartbeatNotified),
            GENERATION => Some(WebhookEvent::GenerationEnded),
            _ => None,
        };
        let for_webhooks = for_webhooks
            .filter(|_| services.has_webhooks)
            .map(|event| notification(&key.owner(), event, result));
        let remark = Remark::on(result, Unstored::default());
        let for_followers = event_log.take();
        transcript
            .close(
                result.usage,
                step,
                Ending { for_followers, for_webhooks, remark, ..Ending::default() },
            )
            .await
    }
}

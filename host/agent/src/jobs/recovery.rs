//! Closes a turn whose process died, and runs the messages that were waiting in that process.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use headstall_store::{Envelope, TurnOptions};
use headstall_types::ids::SessionKey;
use headstall_types::{Error, ErrorCode, Result};

use super::Worker;
use crate::{Answer, Channel, Event, Outcome, Question, Tenant, TurnRequest};

/// The channel of a turn whose sender is gone. Followers see its events and answer its questions.
struct FollowersOnly;

#[async_trait]
impl Channel for FollowersOnly {
    fn send(&self, _: Event) {}

    fn name(&self) -> &str {
        "gateway"
    }

    async fn ask(&self, _: &Question) -> Option<Answer> {
        std::future::pending().await
    }
}

impl Worker {
    pub(super) async fn recover(&self, tenant: &Tenant, session: &str) -> Result<()> {
        let (key, services) = (tenant.key(&session.parse()?), tenant.services().await?);
        let channel: Arc<dyn Channel> = Arc::new(FollowersOnly);
        self.acquire(&services, &key, &channel).await?.close_lost_turn().await?;

        let mut next = self.first_orphan(&key).await?;
        while let Some((id, TurnOptions { agent, model, runtime, origin, .. })) = next {
            let request = TurnRequest { runs_orphans: true, origin, ..TurnRequest::default() }
                .session(key.session.clone())
                .choosing(agent, model, runtime)
                .interrupted_by(self.interrupt.clone());
            let (start, result) = (Instant::now(), tenant.run(request, channel.clone()).await);
            (self.on_turn)(&result, start.elapsed());
            next = self.first_orphan(&key).await?;
            if next.as_ref().is_some_and(|(first, _)| *first == id) {
                return Err(match result.outcome {
                    Outcome::Failed { error } => error,
                    _ => Error::new(ErrorCode::SessionBusy, "other messages come before it"),
                });
            }
        }
        Ok(())
    }

    async fn first_orphan(&self, key: &SessionKey) -> Result<Option<(i64, TurnOptions)>> {
        let waiting = self.storage().waiting(key).await?.into_iter();
        Ok(waiting.filter(|message| message.is_orphan).find_map(|message| match message.envelope {
            Envelope::Message { options, .. } => Some((message.id, options)),
            Envelope::Stop => None,
        }))
    }
}

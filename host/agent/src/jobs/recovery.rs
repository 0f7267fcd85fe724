//! Closes a turn whose process died, and runs the messages that no process waits for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use headstall_store::{Envelope, TurnOptions, Waiting};
use headstall_types::ids::SessionKey;
use headstall_types::{Error, ErrorCode, Result};

use super::Worker;
use crate::session::orphans::dismiss;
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
    pub(super) async fn recover(&self, tenant: &Tenant, stored_id: &str) -> Result<()> {
        let key = SessionKey::from_stored(&tenant.id, stored_id)?;
        let tenant = Tenant { user: key.user.clone(), ..tenant.clone() };
        let channel: Arc<dyn Channel> = Arc::new(FollowersOnly);
        self.acquire(&tenant.services().await?, &key, &channel).await?.close_lost_turn().await?;
        self.dismiss_unawaited_reports(&key).await?;

        let mut next = self.first_orphan(&key).await?;
        while let Some((message, options)) = next {
            let request = TurnRequest::for_orphans(key.session.clone(), options)
                .interrupted_by(self.interrupt.clone());
            let (start, result) = (Instant::now(), tenant.run(request, channel.clone()).await);
            (self.on_turn)(&result, start.elapsed());
            next = self.first_orphan(&key).await?;
            if next.as_ref().is_none_or(|(first, _)| first.id != message.id) {
                continue;
            }
            match result.outcome {
                Outcome::Failed { error }
                    if message.envelope.submission().is_some() && !may_pass(&error) =>
                {
                    let refusal = Outcome::Failed { error: error.for_a_tenant() };
                    dismiss(self.storage(), &key, (message.id, &message.envelope), refusal).await?;
                    next = self.first_orphan(&key).await?;
                }
                Outcome::Failed { error } => return Err(error),
                _ => {
                    return Err(Error::new(
                        ErrorCode::SessionBusy,
                        "other messages come before it",
                    ));
                }
            }
        }
        Ok(())
    }

    /// A job's run, or a child, that waited for children has died with them. A turn on their reports
    /// would have no time limit, and its answer would reach nobody.
    async fn dismiss_unawaited_reports(&self, key: &SessionKey) -> Result<()> {
        let storage = self.storage();
        for Waiting { id, envelope, .. } in storage.waiting(key).await? {
            if let Envelope::Message { child: Some(child), options, .. } = &envelope
                && options.origin.rights().is_some()
                && storage.has_lost_its_process(key, child).await?
            {
                dismiss(storage, key, (id, &envelope), Outcome::Interrupted).await?;
            }
        }
        Ok(())
    }

    /// `name` is that of the job of a child whose process has died.
    pub(super) async fn wake_parent(&self, tenant: &Tenant, name: &str) -> Result<()> {
        let (_, parent) = name.split_once(' ').unwrap_or_default();
        self.storage().schedule_recovery(&SessionKey::from_stored(&tenant.id, parent)?).await
    }

    async fn first_orphan(&self, key: &SessionKey) -> Result<Option<(Waiting, TurnOptions)>> {
        let waiting = self.storage().waiting(key).await?.into_iter();
        Ok(waiting.filter(|message| message.is_orphan).find_map(|message| {
            match message.envelope.clone() {
                Envelope::Message { options, .. } => Some((message, options)),
                Envelope::Stop | Envelope::StopTurn(_) => None,
            }
        }))
    }
}

/// Whether a turn that was refused with `error` could start within a minute or so.
pub fn may_pass(error: &Error) -> bool {
    use ErrorCode::*;
    match error.code() {
        QuotaExceeded => error.retry_after().is_none_or(|wait| wait <= Duration::from_secs(60)),
        code => matches!(code, Unavailable | StorageFailed | Cancelled | SessionBusy | Internal),
    }
}

//! A generation that outlasts its turn. A job polls for it, and delivers it through the outbox.

use headstall_config::{Candidate, MediaTask};
use headstall_store::Job;
use headstall_types::ids::{SessionKey, random_hex};
use headstall_types::{Chat, Error, ErrorCode, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Media, Poll, Provider};
use crate::connectors::say_with_files;
use crate::delivery::save_all;
use crate::jobs::Payload;
use crate::services::Services;
use crate::{File, Outcome, Tenant, TurnResult};

/// Each costs money, and is polled for every few seconds.
const MOST_UNDER_WAY: u64 = 20;

/// Who gets the outcome, beside the session.
#[derive(Serialize, Deserialize)]
pub struct Recipient {
    pub chat: Option<Chat>,
    /// What is said with the files, as the hooks have passed it.
    pub text: String,
}

/// The JSON form is the storage format.
#[derive(Serialize, Deserialize)]
struct Generation {
    /// The session's stored id.
    session: String,
    agent: String,
    kind: MediaTask,
    provider: String,
    model: String,
    poll: Poll,
    to: Recipient,
}

impl Media {
    /// Call this before a generation is paid for.
    pub async fn require_room_for_a_generation(&self) -> Result<()> {
        if self.services.storage.count_generations(&self.key.tenant).await? < MOST_UNDER_WAY {
            return Ok(());
        }
        let message =
            format!("{MOST_UNDER_WAY} generations are under way; try again when one has ended");
        Err(Error::new(ErrorCode::QuotaExceeded, message))
    }

    /// Returns the job's id.
    pub async fn leave_to_a_job(
        &self,
        provider: &Provider,
        poll: Poll,
        to: Recipient,
    ) -> Result<String> {
        let (id, due) = (random_hex(), Timestamp::now() + poll.pause);
        let state = Generation {
            session: self.key.stored_id(),
            agent: self.agent.id.clone(),
            kind: provider.kind,
            provider: provider.name.clone(),
            model: provider.model.clone(),
            poll,
            to,
        };
        self.services.storage.add_generation(&self.key.tenant, &id, &state, due).await.map(|()| id)
    }
}

impl Tenant {
    /// Polls once, and then ends the job or puts it off.
    pub(crate) async fn poll_generation(&self, job: Job) -> Result<()> {
        let nothing = None::<(&str, Payload)>;
        let Ok(mut state) = serde_json::from_value::<Generation>(job.progress::<Value>().await?)
        else {
            return job.finish_generation(nothing, None).await;
        };
        let (services, key) =
            (self.services().await?, SessionKey::from_stored(&self.id, &state.session)?);
        if services.storage.summary(&key).await?.is_none() {
            return job.finish_generation(nothing, None).await;
        }
        let (text, files) = match state.advance(&services, &key).await {
            Ok(Some(files)) => (state.to.text, files),
            Ok(None) => {
                job.set_progress(&json!(state), None).await?;
                return job.finish(Some(Timestamp::now() + state.poll.pause)).await;
            }
            Err(error) => {
                let error = if self.id.is_local() { error } else { error.for_a_tenant() };
                // Whoever is in a chat need not be an owner.
                let mut why =
                    state.to.chat.as_ref().map_or(error.to_string(), |_| error.code().to_string());
                services.redactor.redact(&mut why);
                (format!("The {} could not be made: {why}", state.kind), Vec::new())
            }
        };
        let for_chat = state
            .to
            .chat
            .map(|chat| say_with_files(&chat, text.clone(), files.clone(), key.user.clone()));
        let result = TurnResult::unstarted(key.session, Outcome::Completed { text: text.clone() });
        let payload = Payload::Generated {
            agent: state.agent,
            text,
            result: TurnResult { files, ..result }.into(),
        };
        job.finish_generation(Some((&state.session, payload)), for_chat).await
    }
}

impl Generation {
    /// The files, once they are made and saved.
    async fn advance(
        &mut self,
        services: &Services,
        key: &SessionKey,
    ) -> Result<Option<Vec<File>>> {
        let (provider, model) = (self.provider.clone(), Some(self.model.clone()));
        let (candidate, account) =
            (Candidate { provider, model, ..Candidate::default() }, services.account(&key.tenant));
        let provider = Provider::find(services, account.clone(), &candidate, self.kind)?;
        let Some(made) = provider.poll(&mut self.poll).await? else { return Ok(None) };
        save_all(made.files()?, &services.home.files(key), account.as_ref()).await.map(Some)
    }
}

//! Messages that are accepted now, and answered later.

use std::sync::Arc;

use headstall_store::{Claim, SessionSummary, SubmissionState, TenantRow};
use headstall_types::ids::{SessionKey, file_name, random_hex};
use headstall_types::quota::{exceeded, exceeded_by_user};
use headstall_types::{Error, ErrorCode, Result, SessionId, text};
use schemars::JsonSchema;
use serde::Serialize;

use super::dispatch::{claim, key_is_taken};
use super::inbox::Inbox;
use crate::commands::ParsedCommand;
use crate::{Sessions, Tenant, TurnRequest, TurnResult, Unattended, tenancy};

const MAX_ID_BYTES: usize = 64;

/// Where a message stands that was accepted to be answered later.
#[derive(Serialize, JsonSchema)]
#[doc(hidden)]
pub struct MessageState {
    /// The `messages` of its turn's result has this.
    pub id: String,
    session: SessionId,
    state: Stage,
    /// Present once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<TurnResult>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "MessageStage")]
enum Stage {
    Waiting,
    Running,
    Ended,
}

#[doc(hidden)]
impl Tenant {
    /// Whether `request` is for the host or a plugin, and not for the model.
    pub async fn is_command(&self, request: &TurnRequest) -> Result<bool> {
        Ok(request.text.trim_start().starts_with('/')
            && ParsedCommand::is_one(&*self.services().await?, &request.text))
    }

    /// Stores a message that is no command, for a gateway's job to run. Returns once it is on disk.
    pub async fn submit(&self, request: TurnRequest) -> Result<MessageState> {
        let key = self.key(&request.session.clone().unwrap_or_else(SessionId::random));
        let Some(name) = request.receipt.clone() else {
            return self.store(&key, random_hex(), request).await;
        };
        // The id follows from the key, so a repeat finds it even if the first sender died.
        let fingerprint = format!("{} later", request.fingerprint());
        let is_plain = text::is_plain_name(&name, MAX_ID_BYTES);
        let id = if is_plain { name.clone() } else { file_name(&[&name, &fingerprint]) };
        match claim(self, &key, &name, &fingerprint).await? {
            Claim::Own(receipt) => {
                let state = self.store(&key, id, request).await?;
                receipt.settle(String::new()).await.map(|()| state)
            }
            Claim::Ended(_) | Claim::Aborted => self.sessions().message(&key.session, &id).await,
            Claim::Mismatch => Err(key_is_taken()),
        }
    }

    /// Refuses now what the turn would refuse later, while the sender is still there to hear it.
    pub(crate) async fn store(
        &self,
        key: &SessionKey,
        id: String,
        mut request: TurnRequest,
    ) -> Result<MessageState> {
        let state = self.tenant_state().await?;
        // The operator's own bots have no quotas.
        let is_operators = self.id.is_local() && request.origin.chat().is_some();
        let row = state.row.as_ref().ok_or_else(|| tenancy::not_found(&self.id));
        let row = (!is_operators).then_some(row).transpose()?;
        row.into_iter().try_for_each(TenantRow::require_active)?;
        let services = self.host.loader.services(&self.id, &state).await?;
        request.check_choices(&services.config)?;
        ParsedCommand::of(&services, key, &mut request, &(Arc::new(Unattended) as _)).await?;
        let mut caps = None;
        if let Some(row) = row {
            self.check_backlog(row).await?;
            caps = self.check_spending(row, &self.account()).await?;
            services.space.make_room_for_a_turn(&self.id).await?;
            services.space.require_reserve(&services.config).await?;
        }
        let stored = services.storage.summary(key).await?;
        let selection = services.selector().select(request.selection(stored.as_ref())).await?;
        caps.iter().try_for_each(|caps| caps.require_price(&selection.models[0]))?;

        request.caps = caps;
        request.take_in(&services, key).await?;
        let content = request.take_input(&services)?;
        let inbox = Inbox::new(&services, key.clone(), request.options(&services, key).await);
        let session = SessionSummary::new(&key.session).with_agent(selection.agent.id.clone());
        inbox.submit(&id, &content, &request, &session).await?;
        Ok(MessageState { id, session: key.session.clone(), state: Stage::Waiting, result: None })
    }

    pub(crate) async fn require_room_for_a_submission(&self) -> Result<()> {
        match self.tenant_state().await?.row {
            Some(row) => self.check_backlog(&row).await,
            None => Ok(()),
        }
    }

    async fn check_backlog(&self, row: &TenantRow) -> Result<()> {
        let (quotas, soon) =
            (self.updated_account(row)?.quotas(), std::time::Duration::from_secs(5));
        let (all, own) = self.host.storage().count_open_submissions(&self.owner()).await?;
        if self.user.is_some() && own >= quotas.user_concurrent_turns {
            return Err(exceeded_by_user(
                "userConcurrentTurns",
                quotas.user_concurrent_turns,
                soon,
            ));
        }
        match all < quotas.waiting_messages {
            true => Ok(()),
            false => Err(exceeded("waitingMessages", quotas.waiting_messages, soon)),
        }
    }
}

#[doc(hidden)]
impl Sessions<'_> {
    pub async fn message(&self, session: &SessionId, id: &str) -> Result<MessageState> {
        let found = match text::is_plain_name(id, MAX_ID_BYTES) {
            true => self.0.host.storage().submission(&self.0.key(session), id).await?,
            false => None,
        };
        let (state, result) = match found {
            Some(SubmissionState::Waiting) => (Stage::Waiting, None),
            Some(SubmissionState::Taken) => (Stage::Running, None),
            Some(SubmissionState::Ended(json)) => {
                (Stage::Ended, Some(serde_json::from_str(&json).map_err(Error::internal)?))
            }
            None => {
                let why =
                    "this session has no message with that id; only one that got 202 has an id";
                return Err(Error::new(ErrorCode::NotFound, why));
            }
        };
        Ok(MessageState { id: id.into(), session: session.clone(), state, result })
    }
}

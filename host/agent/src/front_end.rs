//! What Headstall's own front ends need beyond the library's interface.

use std::path::PathBuf;
use std::sync::Arc;

use headstall_config::QueueMode;
use headstall_store::{Record, SessionFilter, SessionSummary};
use headstall_types::limits::Limits;
use headstall_types::quota::{Account, Memory};
use headstall_types::thinking::Thinking;
use headstall_types::{Caps, ErrorCode, Result, SessionId, TenantId, ToolCall};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::session::history::context::open_calls;
use crate::{
    AgentChoices, ClientOptions, Event, Host, KnownCommand, Questions, Session, Sessions, Tenant,
    Tenants, TurnRequest, TurnResult,
};

#[doc(hidden)]
impl Host {
    pub fn limits(&self) -> Limits {
        self.config().sections.limits.clone()
    }

    /// Whether the pages of this site may call the gateway.
    pub fn allows_origin(&self, origin: &str) -> bool {
        self.config().sections.tenants.cors.origins.contains(origin)
    }

    /// Fails if no tenant could start a turn now.
    pub async fn check_readiness(&self) -> Result<()> {
        self.resources.space.check_reserve(&self.config()).await?;
        self.storage().accounts.memory.check()?;
        self.storage().ping().await
    }

    /// The bytes of memory that count against `tenants.memoryMib`.
    pub fn tenants_memory(&self) -> u64 {
        self.storage().accounts.memory.used()
    }
}

#[doc(hidden)]
impl Tenants<'_> {
    /// Returns once `token` is no longer valid for `tenant`.
    pub async fn until_revoked(&self, tenant: &TenantId, token: &str, expires: Option<Timestamp>) {
        let revoked = async {
            let mut watch = self.host.storage().watch_tenant(tenant);
            loop {
                let look = self.authenticate(token).await;
                let may_pass = [ErrorCode::StorageFailed, ErrorCode::Unavailable];
                if look.as_ref().is_err_and(|error| !may_pass.contains(error.code())) {
                    return;
                }
                watch.changed_since(&look).await;
            }
        };
        match expires.map(|end| end.duration_since(Timestamp::now()).try_into().unwrap_or_default())
        {
            Some(left) => drop(tokio::time::timeout(left, revoked).await),
            None => revoked.await,
        }
    }

    /// The caps that were set for the tenant, and for each of its users, without the config's.
    pub async fn own_caps(&self, id: &TenantId) -> Result<[Caps; 2]> {
        self.row(id).await.map(|row| [row.caps, row.user_caps])
    }

    /// Like [`Host::tenant`], for one that must exist, with its quotas in force.
    pub async fn existing(&self, id: TenantId) -> Result<Tenant> {
        let tenant = Tenant { must_exist: true, ..self.host.tenant(id) };
        let row = tenant.tenant_state().await?.row;
        row.iter().try_for_each(|row| tenant.updated_account(row).map(drop)).map(|()| tenant)
    }
}

#[doc(hidden)]
impl Questions<'_> {
    /// Leaves the questions of a tenant's users out of the tenant's own.
    pub fn without_users(self) -> Self {
        Self { with_users: false, ..self }
    }
}

#[doc(hidden)]
impl Tenant {
    /// The tenant's quota account, which tracks what it is using in this process.
    pub fn account(&self) -> Arc<Account> {
        self.host.storage().accounts.of(&self.id)
    }

    /// What a message may choose, for each agent. The default one is first.
    pub async fn choices(&self) -> Result<Vec<AgentChoices>> {
        let services = self.services().await?;
        Ok(services.config.agents().map(|agent| services.selector().choices(agent)).collect())
    }

    /// The slash commands, with those that plugins add.
    pub async fn commands(&self) -> Result<Vec<KnownCommand>> {
        Ok(KnownCommand::all(&*self.services().await?))
    }

    /// The bytes that the tenant stores, measured again first if that is due.
    pub async fn stored_bytes(&self) -> u64 {
        let account = self.account();
        // Being over the quota is no failure here.
        let _ = self.host.resources.space.require_room(&self.id, 0).await;
        account.stored.bytes()
    }
}

#[doc(hidden)]
impl Sessions<'_> {
    pub async fn exists(&self, id: &SessionId) -> Result<bool> {
        Ok(self.0.host.storage().summary(&self.0.key(id)).await?.is_some())
    }

    /// The folder that the session last worked in.
    pub async fn folder(&self, id: &SessionId) -> Result<Option<PathBuf>> {
        let kept = self.0.services().await?.workspaces.kept(&self.0.key(id)).await?;
        Ok(kept.map(|kept| kept.folder.into()))
    }

    /// The filter for this handle's own sessions.
    pub fn filter(&self) -> SessionFilter {
        self.0.owner().into()
    }

    pub async fn list_bytes(&self, filter: &SessionFilter) -> Result<u64> {
        self.0.host.storage().size_of_list(filter).await
    }

    /// One page of a list. `after` is the place of the last page's last.
    pub async fn page(
        &self,
        filter: &SessionFilter,
        after: Option<(Timestamp, String)>,
        limit: usize,
    ) -> Result<Vec<SessionSummary>> {
        self.0.host.storage().list(filter, after, limit).await
    }

    /// A session with up to `limit` of its entries, in the order written, from behind the id `after`.
    pub async fn part(
        &self,
        id: &SessionId,
        after: u64,
        limit: usize,
        memory: &mut Memory,
    ) -> Result<Session> {
        let (summary, first) = (self.summary(id).await?, after.saturating_add(1));
        let ids = first..first.saturating_add(limit as u64);
        Ok(Session {
            summary,
            messages: self.0.host.storage().entries(&self.0.key(id), ids, memory).await?,
        })
    }

    pub async fn last_entry_id(&self, id: &SessionId) -> Result<u64> {
        self.0.host.storage().last_entry_id(&self.0.key(id)).await
    }

    /// The calls near the end of the history that have no result.
    pub async fn open_calls(&self, id: &SessionId) -> Result<Vec<ToolCall>> {
        let recent = self
            .0
            .host
            .storage()
            .recent_entries(&self.0.key(id), ["assistant", "tool"], 300)
            .await?;
        Ok(open_calls(&recent))
    }

    /// A front end's own note on a session, which goes when the session ends.
    pub async fn note<T: DeserializeOwned>(&self, id: &SessionId, name: &str) -> Result<Option<T>> {
        self.0.host.storage().get_note(&self.0.key(id), name).await
    }

    pub async fn set_note(
        &self,
        id: &SessionId,
        name: &str,
        value: Option<&(impl Serialize + Sync)>,
    ) -> Result<()> {
        let (storage, key) = (self.0.host.storage(), self.0.key(id));
        match value {
            Some(value) => storage.set_note(&key, name, value).await,
            None => storage.remove_note(&key, name).await,
        }
    }

    /// Whether this is the first call with that `name` for the session, in any process.
    pub async fn claim(&self, id: &SessionId, name: &str) -> Result<bool> {
        self.0.host.storage().claim_note(&self.0.key(id), name).await
    }

    pub async fn history_bytes(&self, id: &SessionId) -> Result<u64> {
        self.0.host.storage().size_of(&self.0.key(id), Record::History).await
    }

    pub async fn trajectory_bytes(&self, id: &SessionId) -> Result<u64> {
        self.0.host.storage().size_of(&self.0.key(id), Record::Trajectory).await
    }
}

#[doc(hidden)]
impl TurnRequest {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Ends the session's servers and programs with this turn, since no other will follow.
    pub fn only_turn(self) -> Self {
        Self { is_only_turn: true, ..self }
    }

    /// Deletes the session after this turn.
    pub fn discarded(self) -> Self {
        Self { is_discarded: true, ..self }
    }

    /// Marks it as sent by an end user, who may name these agents beside the default one.
    pub fn by_end_user(self, agents: Vec<String>) -> Self {
        Self { end_users_agents: Some(agents), ..self }
    }

    /// The options are not stored with a waiting message, so it gets a turn of its own.
    pub fn for_client(self, options: ClientOptions) -> Self {
        let request = self.thinking(options.thinking);
        Self { client: Some(options.into()), queue_mode: Some(QueueMode::Followup), ..request }
    }

    /// Overrides the agent's thinking level for this turn.
    pub fn thinking(self, thinking: Option<Thinking>) -> Self {
        Self { thinking, ..self }
    }

    /// Undoes the last turn's changes to files, unless the history no longer ends with this entry.
    pub fn undo(last_entry: u64) -> Self {
        Self { last_entry: Some(last_entry), ..Self::new("/undo") }
    }

    /// Sets the agent, model and runtime, each of which a client may leave out.
    pub fn choosing(
        self,
        agent: Option<String>,
        model: Option<String>,
        runtime: Option<String>,
    ) -> Self {
        Self { agent, model, runtime, ..self }
    }
}

#[doc(hidden)]
impl TurnResult {
    /// Its id among the session's events, if followers get it too.
    pub fn event_id(&self) -> Option<i64> {
        self.event_id
    }
}

#[doc(hidden)]
impl Event {
    pub fn notice(message: impl Into<String>) -> Self {
        Self::Notice { message: message.into() }
    }
}

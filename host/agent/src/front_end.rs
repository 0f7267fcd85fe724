//! What Headstall's own front ends need beyond the library's interface.

use std::sync::Arc;

use headstall_store::{Record, SessionSummary};
use headstall_types::limits::Limits;
use headstall_types::quota::Account;
use headstall_types::{ErrorCode, Result, SessionId, TenantId};
use jiff::Timestamp;

use crate::{Event, Host, Sessions, Tenant, Tenants, TurnRequest, TurnResult};

#[doc(hidden)]
impl Host {
    pub fn limits(&self) -> Limits {
        self.config().sections.limits.clone()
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
    pub async fn until_revoked(&self, tenant: &TenantId, token: &str) {
        let mut watch = self.host.storage().watch_tenant(tenant);
        loop {
            let look = self.authenticate(token).await;
            if look.as_ref().is_err_and(|error| *error.code() != ErrorCode::StorageFailed) {
                return;
            }
            watch.changed_since(&look).await;
        }
    }
}

#[doc(hidden)]
impl Tenant {
    /// The tenant's quota account, which tracks what it is using in this process.
    pub fn account(&self) -> Arc<Account> {
        self.host.storage().accounts.of(&self.id)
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

    pub async fn count(&self) -> Result<u64> {
        self.0.host.storage().count_sessions(&self.0.id).await
    }

    /// One page of [`Self::list`]. `after` is the time of use and the id of the last page's last.
    pub async fn page(
        &self,
        after: Option<(Timestamp, String)>,
        limit: usize,
    ) -> Result<Vec<SessionSummary>> {
        self.0.host.storage().list(&self.0.id, after, limit).await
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

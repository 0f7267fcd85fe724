//! A tenant's end users: what they spend, and erasing one.

use headstall_config::home::remove_folder;
use headstall_store::Spent;
use headstall_types::{Caps, Error, ErrorCode, Result, UserId};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::Tenant;

/// One of a tenant's end users.
#[derive(Serialize, JsonSchema)]
#[doc(hidden)]
pub struct UserInfo {
    id: UserId,
    /// Their own, and else those for all of the tenant's users.
    caps: Caps,
    spent: Spent,
}

#[doc(hidden)]
impl Tenant {
    /// Up to `limit` of the users who have a session, whose ids sort behind `after`.
    pub async fn users(&self, after: &str, limit: usize) -> Result<Vec<String>> {
        self.host.storage().users(&self.id, after, limit).await
    }

    /// Whether `id` is a user with a session, a token or caps of their own.
    pub async fn has_user(&self, id: UserId) -> Result<bool> {
        self.host.storage().has_user(&self.clone().for_user(id).owner()).await
    }

    /// What this handle's user has spent, or the tenant with all its users.
    pub async fn spent(&self) -> Result<Spent> {
        let since = self.tenant_state().await?.row.map(|row| row.created).unwrap_or_default();
        self.host.storage().spent(&self.owner(), since).await
    }

    pub async fn user_info(&self, id: UserId) -> Result<UserInfo> {
        let user = self.clone().for_user(id.clone());
        let usual = self.host.tenants().get(&self.id).await?.user_caps;
        let caps = self.host.storage().user_caps(&user.owner()).await?.or(usual);
        Ok(UserInfo { id, caps, spent: user.spent().await? })
    }

    /// Replaces a user's own caps on spending.
    pub async fn set_user_caps(&self, id: UserId, caps: Caps) -> Result<()> {
        let (storage, detail) = (self.host.storage(), json!({ "user": id, "caps": caps }));
        caps.check()?;
        self.host.resources.space.require_room(&self.id, 0).await?;
        storage.set_user_caps(&self.clone().for_user(id).owner(), caps).await?;
        storage.audit(&self.id, "user.caps", detail).await;
        Ok(())
    }

    /// Ends a user's tokens and turns, and deletes all of theirs but their rows in the ledger and the
    /// audit log.
    pub async fn erase_user(&self, id: UserId) -> Result<()> {
        const SESSIONS_AT_ONCE: usize = 100;
        let (storage, detail) = (self.host.storage(), json!({ "user": id }));
        let user = self.clone().for_user(id);
        let (owner, sessions) = (user.owner(), user.sessions());
        storage.forget_user(&owner).await?;
        loop {
            let found = storage.list(&owner.clone().into(), None, SESSIONS_AT_ONCE).await?;
            if found.is_empty() {
                break;
            }
            for session in found {
                match sessions.stop_and_delete(&session.id.parse()?).await {
                    Err(error) if *error.code() == ErrorCode::SessionNotFound => {}
                    deleted => deleted?,
                }
            }
        }
        storage.erase_users_rows(&owner).await?;
        let home = self.host.home().clone();
        let folders = tokio::task::spawn_blocking(move || home.folders_of_user(&owner));
        for folder in folders.await.map_err(Error::from)? {
            remove_folder(folder).await?;
        }
        storage.accounts.invalidate_stored(&self.id);
        storage.audit(&self.id, "user.erase", detail).await;
        Ok(())
    }
}

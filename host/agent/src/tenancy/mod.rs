//! The gateway's tenants: who they are, what they may use, and what they have used.

mod admission;
mod caps;
mod files;
mod oidc;
mod records;
mod settings;
mod space;
mod tokens;
mod users;

use std::time::{Duration, Instant};

use headstall_store::{SecretKind, TenantRow};
use headstall_types::{Caps, Error, ErrorCode, Quotas, Result, TenantId, text};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

pub(crate) use self::caps::SpendingCaps;
pub use self::caps::{CapAlert, Spender};
pub use self::files::{FileEntry, Found};
pub(crate) use self::oidc::SigningKeys;
pub use self::records::{Period, Records};
pub use self::settings::{SecretInfo, Settings};
pub(crate) use self::space::{Space, release_ballast_if_full};
pub use self::tokens::{Bearer, Grant, NewToken, Tokens};
use self::tokens::{hash, new_token};
pub use self::users::UserInfo;
use crate::resources::Resources;
use crate::{Host, Plugins};

const MAX_NAME_BYTES: usize = 64;
/// How long erasing waits for a tenant's turns to stop. After that they can write nothing.
const STOPPING: Duration = Duration::from_secs(30);

/// The operator's handle on the gateway's tenants. A change applies at once, in every process.
pub struct Tenants<'a> {
    pub(crate) host: &'a Host,
}

/// One of the gateway's tenants.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TenantInfo {
    /// Its name.
    pub id: String,
    /// False once its token is revoked.
    pub has_token: bool,
    /// It can do nothing, and keeps all that it has.
    pub suspended: bool,
    /// When it was added.
    #[schemars(with = "String")]
    pub created: Timestamp,
    /// Its own, and else the config's.
    pub quotas: Quotas,
    /// Input and output, since midnight in UTC.
    pub tokens_today: u64,
    /// What it may spend: its own caps, and else the config's.
    pub caps: Caps,
    /// What each of its users may spend, unless they have caps of their own.
    pub user_caps: Caps,
}

impl Tenants<'_> {
    /// Adds a tenant and returns its token, of which only a hash is stored.
    pub async fn add(&self, id: &TenantId) -> Result<String> {
        let name = id.as_str();
        let is_plain = text::is_plain_name(&name.replace(['.', '@'], "-"), MAX_NAME_BYTES);
        if !is_plain || !name.starts_with(char::is_alphanumeric) || id.is_local() {
            return Err(Error::invalid_input(format!(
                "a tenant's name must be 1 to {MAX_NAME_BYTES} letters, digits and `_-.@`, start with \
                 a letter or a digit, and not be `local`"
            )));
        }
        let (storage, token) = (self.host.storage(), new_token());
        let is_in_use = storage.stored_bytes(id).await? > 0
            || !storage.secret_names(id, SecretKind::Own).await?.is_empty();
        if is_in_use && storage.tenant_state(id).await?.row.is_none() {
            let message = format!(
                "`--tenant {id}` has left sessions, plugins or secrets, which a token would open; \
                 remove them, or choose another name"
            );
            return Err(Error::new(ErrorCode::Conflict, message));
        }
        if !self.host.storage().add_tenant(id, Some(hash(&token))).await? {
            let message = format!("there is a tenant `{id}` already; for a new token, rotate it");
            return Err(Error::new(ErrorCode::Conflict, message));
        }
        self.host.storage().audit(id, "tenant.add", json!({})).await;
        Ok(token)
    }

    /// All tenants, ordered by name.
    pub async fn list(&self) -> Result<Vec<TenantInfo>> {
        self.host.storage().tenants().await?.iter().map(|row| self.info(row)).collect()
    }

    /// The tenant with this id.
    pub async fn get(&self, id: &TenantId) -> Result<TenantInfo> {
        self.info(&self.row(id).await?)
    }

    /// Returns a new token, and revokes the old one with all that were made from it. The token of `local` is the operator's.
    pub async fn rotate(&self, id: &TenantId) -> Result<String> {
        let (storage, token) = (self.host.storage(), new_token());
        if id.is_local() {
            storage.add_tenant(id, None).await?;
        }
        self.changed(
            id,
            storage.set_token(id, Some(hash(&token))).await?,
            "token.rotate",
            json!({}),
        )
        .await?;
        storage.prune_tokens(id).await.map(|()| token)
    }

    /// Revokes all of the tenant's tokens, and refuses its users' JWTs until it is given another.
    pub async fn revoke(&self, id: &TenantId) -> Result<()> {
        let storage = self.host.storage();
        self.changed(id, storage.set_token(id, None).await?, "token.revoke", json!({})).await?;
        storage.prune_tokens(id).await
    }

    /// Replaces the tenant's own caps on spending, and those for each of its users. `None` leaves
    /// them as they are, and a cap that is absent is the config's.
    pub async fn set_caps(
        &self,
        id: &TenantId,
        own: Option<Caps>,
        for_users: Option<Caps>,
    ) -> Result<()> {
        if own.is_none() && for_users.is_none() {
            return Ok(());
        }
        own.into_iter().chain(for_users).try_for_each(Caps::check)?;
        let was_there = self.host.storage().set_caps(id, own, for_users).await?;
        self.changed(id, was_there, "tenant.caps", json!({ "caps": own, "user_caps": for_users }))
            .await
    }

    /// Suspending also stops its turns.
    pub async fn set_suspended(&self, id: &TenantId, suspended: bool) -> Result<()> {
        self.row(id).await?;
        let action = if suspended { "tenant.suspend" } else { "tenant.resume" };
        self.changed(id, self.host.storage().set_suspended(id, suspended).await?, action, json!({}))
            .await
    }

    /// Sets quotas by their names in the config. `None` resets a quota to the config's value.
    pub async fn set_quotas(
        &self,
        id: &TenantId,
        changes: impl IntoIterator<Item = (String, Option<u64>)>,
    ) -> Result<()> {
        let before = self.row(id).await?.quotas;
        let mut quotas = before.clone();
        for (name, value) in changes {
            Quotas::check_names([&name])?;
            match value {
                Some(value) => quotas.insert(name, value),
                None => quotas.remove(&name),
            };
        }
        if quotas == before {
            return Ok(());
        }
        self.changed(
            id,
            self.host.storage().set_quotas(id, &quotas).await?,
            "tenant.quotas",
            json!(quotas),
        )
        .await
    }

    /// Stops the tenant's turns, and deletes all its data except the ledger and the audit log.
    pub async fn erase(&self, id: &TenantId) -> Result<()> {
        let (Resources { storage, programs, home, space, .. }, start) =
            (&*self.host.resources, Instant::now());
        self.row(id).await?;
        space.prepare_to_delete().await?;
        storage.set_suspended(id, true).await?;
        while storage.is_busy(id).await? && start.elapsed() < STOPPING {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        programs.release_idle(id).await;
        // Delete the files first: if that fails, the tenant is still listed and can be erased
        // again.
        for folder in home.folders_of_tenant(id) {
            headstall_config::home::remove_folder(folder).await?;
        }
        for plugin in storage.installations(id).await? {
            for digest in plugin.digests() {
                Plugins { host: self.host, tenant: id }.forget_code(digest).await;
            }
        }
        storage.erase_tenant(id).await?;
        storage.accounts.forget(id);
        self.host.resources.histories.forget_tenant(id);
        storage.audit(id, "tenant.erase", json!({})).await;
        Ok(())
    }

    /// Re-encrypts every tenant's secrets, and returns how many there are. With a key file, a new
    /// key is made first. With `HEADSTALL_SECRET_KEYS`, put the new key first in that variable.
    pub async fn rotate_secret_key(&self) -> Result<usize> {
        let count = self.host.storage().rotate_key().await?;
        self.host
            .storage()
            .audit(&TenantId::local(), "key.rotate", json!({ "secrets": count }))
            .await;
        Ok(count)
    }

    /// The ledger and the audit log of one tenant, even an erased one, or of all.
    pub fn records(&self, tenant: Option<TenantId>) -> Records {
        Records {
            storage: self.host.storage().clone(),
            tenant,
            user: None,
            since: Timestamp::UNIX_EPOCH,
        }
    }

    pub(crate) async fn row(&self, id: &TenantId) -> Result<TenantRow> {
        self.host.storage().tenant_state(id).await?.row.ok_or_else(|| not_found(id))
    }

    fn info(&self, row: &TenantRow) -> Result<TenantInfo> {
        let TenantRow { has_token, suspended, created, tokens_today, .. } = *row;
        let defaults = &self.host.config().sections.tenants;
        let quotas = defaults.quotas.with(&row.quotas)?;
        Ok(TenantInfo {
            id: row.id.to_string(),
            has_token,
            suspended,
            created,
            quotas,
            tokens_today,
            caps: row.caps.or(defaults.caps),
            user_caps: row.user_caps.or(defaults.user_caps),
        })
    }

    async fn changed(
        &self,
        id: &TenantId,
        was_there: bool,
        action: &str,
        detail: serde_json::Value,
    ) -> Result<()> {
        was_there.then_some(()).ok_or_else(|| not_found(id))?;
        self.host.storage().audit(id, action, detail).await;
        Ok(())
    }
}

pub(crate) fn not_found(id: &TenantId) -> Error {
    Error::new(
        ErrorCode::NotFound,
        format!("there is no tenant `{id}`; `headstall tenant list` shows them all"),
    )
}

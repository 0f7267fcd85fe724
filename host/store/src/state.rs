//! Values that plugins and the host keep beside the history.

use async_trait::async_trait;
use headstall_types::ids::{SessionKey, qualify};
use headstall_types::plugin_store::{PluginStore, StateSpace};
use headstall_types::{Error, Result, SessionId, TenantId};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Storage;
use super::sql::{Batch, Statement, sql};

/// Charged for each key, so that empty values count against the quota too.
const ROW_BYTES: usize = 1_024;

#[async_trait]
impl PluginStore for Storage {
    async fn component(
        &self,
        tenant: &TenantId,
        id: &str,
        digest: &str,
    ) -> Result<Option<Vec<u8>>> {
        let select = "SELECT code FROM components WHERE (tenant, plugin, digest) = (?1, ?2, ?3)";
        self.value(sql!(select, tenant, id, digest)).await
    }

    fn audit_later(&self, tenant: &TenantId, action: &str, detail: Value) {
        drop(self.audit(tenant, action, detail));
    }

    async fn get(&self, space: &StateSpace, key: &str) -> Result<Option<Vec<u8>>> {
        let select =
            "SELECT value FROM state WHERE (tenant, session, owner, key) = (?1, ?2, ?3, ?4)";
        let select = statement(space, select, key);
        // The host's own notes are short, while a plugin's value may not be.
        self.value(Batch { is_quick: space.owner.is_empty(), ..select.into() }).await
    }

    async fn set(
        &self,
        space: &StateSpace,
        key: &str,
        value: Option<Vec<u8>>,
        quota: usize,
    ) -> Result<bool> {
        let Some(value) = value else {
            let delete = "DELETE FROM state WHERE (tenant, session, owner, key) = (?1, ?2, ?3, ?4)";
            return self
                .run_paced(&space.tenant, statement(space, delete, key))
                .await
                .map(|_| true);
        };
        if let Some(account) = self.accounts.find(&space.tenant).filter(|_| !space.owner.is_empty())
        {
            account.stored.check(value.len())?;
        }
        let Some(room) = quota.checked_sub(ROW_BYTES + value.len()) else { return Ok(false) };
        let mut upsert = statement(
            space,
            "INSERT INTO state SELECT ?1, ?2, ?3, ?4, ?5 WHERE ?6 >= (
                 SELECT coalesce(sum(length(value) + ?7), 0) FROM state
                 WHERE (tenant, session, owner) = (?1, ?2, ?3) AND key <> ?4)
             ON CONFLICT (tenant, session, owner, key) DO UPDATE SET value = excluded.value
             RETURNING 1",
            key,
        );
        upsert.values.extend([value.into(), room.into(), ROW_BYTES.into()]);
        self.run_paced(&space.tenant, upsert).await
    }

    async fn keys(&self, space: &StateSpace, prefix: &str) -> Result<Vec<String>> {
        let select = "SELECT key FROM state WHERE (tenant, session, owner) = (?1, ?2, ?3)
                      AND (length(?4) = 0 OR substr(key, 1, length(?4)) = ?4) ORDER BY key";
        self.rows(statement(space, select, prefix), |row| Ok(String::from_utf8(row.take()?)?)).await
    }
}

fn statement(space: &StateSpace, text: &'static str, key: &str) -> Statement {
    let session =
        qualify(space.user.as_ref(), space.session.as_ref().map_or("", SessionId::as_str));
    sql!(text, &space.tenant, session, &space.owner, key.as_bytes())
}

/// The host's own notes on a session.
impl Storage {
    pub async fn get_note<T: DeserializeOwned + Default>(
        &self,
        key: &SessionKey,
        name: &str,
    ) -> Result<T> {
        let json = self.get(&hosts(key), name).await?;
        json.map_or_else(
            || Ok(T::default()),
            |json| serde_json::from_slice(&json).map_err(Error::internal),
        )
    }

    pub async fn set_note(
        &self,
        key: &SessionKey,
        name: &str,
        value: &impl Serialize,
    ) -> Result<()> {
        let json = serde_json::to_vec(value).map_err(Error::internal)?;
        self.set(&hosts(key), name, Some(json), usize::MAX).await.map(drop)
    }

    pub async fn remove_note(&self, key: &SessionKey, name: &str) -> Result<()> {
        self.set(&hosts(key), name, None, usize::MAX).await.map(drop)
    }

    /// Adds an empty note, and says whether this call was the first to.
    pub async fn claim_note(&self, key: &SessionKey, name: &str) -> Result<bool> {
        let insert =
            "INSERT INTO state VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING RETURNING 1";
        let mut insert = statement(&hosts(key), insert, name);
        insert.bind(&b"null"[..]);
        self.run(insert).await
    }
}

fn hosts(key: &SessionKey) -> StateSpace {
    StateSpace {
        tenant: key.tenant.clone(),
        user: key.user.clone(),
        session: Some(key.session.clone()),
        owner: String::new(),
    }
}

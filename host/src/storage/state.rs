//! Values that plugins and the host keep beside the history.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Storage;
use super::sql::{Statement, sql};
use crate::ids::SessionKey;
use crate::{Error, Result, SessionId, TenantId};

/// Counted for each key, so that empty values run out too.
const ROW_BYTES: usize = 1_024;

/// One owner's keys.
#[derive(Clone)]
pub struct StateSpace {
    pub tenant: TenantId,
    /// Absent for what all of the tenant's sessions share.
    pub session: Option<SessionId>,
    /// A plugin's id, or empty for the host.
    pub owner: String,
}

impl Storage {
    pub async fn get(&self, space: &StateSpace, key: &str) -> Result<Option<Vec<u8>>> {
        let select =
            "SELECT value FROM state WHERE (tenant, session, owner, key) = (?1, ?2, ?3, ?4)";
        self.value(space.statement(select, key)).await
    }

    /// `None` removes the key. False, with nothing changed, if the space would outgrow `quota`.
    pub async fn set(
        &self,
        space: &StateSpace,
        key: &str,
        value: Option<Vec<u8>>,
        quota: usize,
    ) -> Result<bool> {
        let Some(value) = value else {
            let delete = "DELETE FROM state WHERE (tenant, session, owner, key) = (?1, ?2, ?3, ?4)";
            return self.run_paced(&space.tenant, space.statement(delete, key)).await.map(|_| true);
        };
        let Some(room) = quota.checked_sub(ROW_BYTES + value.len()) else { return Ok(false) };
        let mut upsert = space.statement(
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

    /// In order.
    pub async fn keys(&self, space: &StateSpace, prefix: &str) -> Result<Vec<String>> {
        let select = "SELECT key FROM state WHERE (tenant, session, owner) = (?1, ?2, ?3)
                      AND (length(?4) = 0 OR substr(key, 1, length(?4)) = ?4) ORDER BY key";
        self.rows(space.statement(select, prefix), |row| Ok(String::from_utf8(row.take()?)?)).await
    }
}

impl StateSpace {
    fn statement(&self, text: &'static str, key: &str) -> Statement {
        let session = self.session.as_ref().map_or("", SessionId::as_str);
        sql!(text, &self.tenant, session, &self.owner, key.as_bytes())
    }
}

/// The host's own notes on a session.
impl Storage {
    pub async fn recall<T: DeserializeOwned + Default>(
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

    pub async fn note(&self, key: &SessionKey, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(value).map_err(Error::internal)?;
        self.set(&hosts(key), name, Some(json), usize::MAX).await.map(drop)
    }
}

fn hosts(key: &SessionKey) -> StateSpace {
    StateSpace {
        tenant: key.tenant.clone(),
        session: Some(key.session.clone()),
        owner: String::new(),
    }
}

//! Values that plugins and the host keep beside the history.

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Storage;
use crate::ids::SessionKey;
use crate::{Error, Result, SessionId, TenantId};

/// One owner's keys.
#[derive(Clone)]
pub struct StateSpace {
    pub tenant: TenantId,
    /// Absent for what all of the tenant's sessions share.
    pub session: Option<SessionId>,
    /// A plugin's id, or empty for the host.
    pub owner: String,
}

#[async_trait]
pub trait State {
    async fn get(&self, space: &StateSpace, key: &str) -> Result<Option<Vec<u8>>>;

    /// `None` removes the key. False, with nothing changed, if the space would outgrow `quota`.
    async fn set(
        &self,
        space: &StateSpace,
        key: &str,
        value: Option<Vec<u8>>,
        quota: usize,
    ) -> Result<bool>;

    /// In order.
    async fn keys(&self, space: &StateSpace, prefix: &str) -> Result<Vec<String>>;
}

/// The host's own notes on a session.
impl dyn Storage {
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

//! The storage interface that the sandbox needs. It is here so that neither crate depends on the
//! other.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Result, SessionId, TenantId, UserId};

#[async_trait]
pub trait PluginStore: Send + Sync {
    /// The code of one build of an installed plugin.
    async fn component(&self, tenant: &TenantId, id: &str, digest: &str)
    -> Result<Option<Vec<u8>>>;

    async fn get(&self, space: &StateSpace, key: &str) -> Result<Option<Vec<u8>>>;

    /// `None` removes the key. Returns false, with nothing changed, if the space would outgrow
    /// `quota`.
    async fn set(
        &self,
        space: &StateSpace,
        key: &str,
        value: Option<Vec<u8>>,
        quota: usize,
    ) -> Result<bool>;

    /// The keys that start with `prefix`, in order.
    async fn keys(&self, space: &StateSpace, prefix: &str) -> Result<Vec<String>>;

    /// Adds to the audit log, without waiting for the write.
    fn audit_later(&self, tenant: &TenantId, action: &str, detail: Value);
}

/// The namespace that holds one owner's keys.
#[derive(Clone)]
pub struct StateSpace {
    pub tenant: TenantId,
    /// Each user has state of their own, so that a plugin's memory of one never reaches another.
    pub user: Option<UserId>,
    /// `None` for state that all sessions of the tenant, or of that user, share.
    pub session: Option<SessionId>,
    /// A plugin's id, or empty for the host.
    pub owner: String,
}

#[derive(Clone)]
pub struct Installation {
    pub id: String,
    pub enabled: bool,
    pub current: Release,
    /// The release that a rollback returns to.
    pub previous: Option<Release>,
}

/// All that is known of one build without reading its code.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub digest: String,
    pub manifest: String,
    pub exports: Vec<String>,
    /// Where `update` looks for a newer build. `None` for a plugin that was uploaded.
    pub source: Option<String>,
    /// The location of this exact build, if `source` may later point to another.
    pub pinned_source: Option<String>,
    /// The trusted public key that signed it.
    pub signer: Option<String>,
    pub installed: Timestamp,
}

impl Installation {
    /// The digests of the current and the previous build.
    pub fn digests(&self) -> impl Iterator<Item = &str> {
        [&self.current].into_iter().chain(&self.previous).map(|release| &*release.digest)
    }
}

/// The name of a tenant's plugin where it must differ from the operator's plugin with that `id`.
pub fn tenants_own(id: &str) -> String {
    format!("{id}:tenant")
}

//! `history` and `state`: what any plugin can reach of the session that it is called for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use headstall_types::ids::SessionKey;
use headstall_types::plugin_store::{PluginStore, StateSpace};
use headstall_types::quota::Account;
use headstall_types::{Entry, Error, ErrorCode, Result};
use serde_json::{Value, json};

use super::{Answer, Grants, Guest};
use crate::contract::imports::state::Lifetime;
use crate::contract::imports::{history, state, types};

const MAX_KEY_BYTES: usize = 512;
/// Far more denials and approvals than a turn has, unless it is trying to fill the log.
const MAX_AUDITED_DENIALS: usize = 200;

/// A session's entries, as they are stored.
#[async_trait]
pub trait SessionHistory: Send + Sync {
    /// Up to `limit` entries, starting at the id `first`.
    async fn page(&self, first: u64, limit: usize) -> Result<Vec<Entry>>;
}

/// What a plugin can reach of the session that it is called for.
pub struct SessionAccess {
    pub key: SessionKey,
    pub scope: types::Scope,
    pub history: Arc<dyn SessionHistory>,
    pub store: Arc<dyn PluginStore>,
    /// Present for one of the gateway's tenants.
    pub account: Option<Arc<Account>>,
    pub denials: AtomicUsize,
}

impl SessionAccess {
    /// Adds to the audit log. `detail` must be a JSON object.
    pub fn audit(&self, action: &str, mut detail: Value) {
        detail["session"] = self.key.session.as_str().into();
        if let Some(user) = &self.key.user {
            detail["user"] = user.as_str().into();
        }
        self.store.audit_later(&self.key.tenant, action, detail);
    }

    /// Returns `error`, and records it in the audit log if it is a denial.
    pub fn audit_denial(&self, plugin: &str, error: Error) -> Error {
        if *error.code() == ErrorCode::Denied {
            let detail = json!({ "plugin": plugin, "reason": error.to_string() });
            // Cap the records, since a plugin can cause any number of denials.
            match self.denials.fetch_add(1, Ordering::Relaxed) {
                ..MAX_AUDITED_DENIALS => self.audit("grant.deny", detail),
                MAX_AUDITED_DENIALS => self.audit("audit.truncated", detail),
                _ => {}
            }
        }
        error
    }
}

impl Guest {
    pub(super) fn access(&self) -> Result<Arc<SessionAccess>> {
        let outside = || Error::new(ErrorCode::Denied, "this call is about no session");
        self.access.clone().ok_or_else(outside)
    }

    pub(super) fn audit_denial(&self, error: Error) -> Error {
        self.access.iter().fold(error, |error, access| access.audit_denial(&self.plugin.id, error))
    }

    fn access_granted(&self, grant: &str, has: fn(&Grants) -> bool) -> Result<Arc<SessionAccess>> {
        if has(&self.plugin.grants) {
            self.access()
        } else {
            Err(self.audit_denial(self.plugin.denial(grant)))
        }
    }

    fn space(&self, lifetime: Lifetime, key: &str) -> Result<(Arc<dyn PluginStore>, StateSpace)> {
        let access = self.access_granted("state", |grants| grants.state)?;
        if key.len() > MAX_KEY_BYTES {
            return Err(Error::invalid_request(format!(
                "a key may have {MAX_KEY_BYTES} bytes at most"
            )));
        }
        let SessionKey { tenant, user, session } = access.key.clone();
        let session = matches!(lifetime, Lifetime::Session).then_some(session);
        Ok((
            access.store.clone(),
            StateSpace { tenant, user, session, owner: self.plugin.state_owner.clone() },
        ))
    }
}

impl history::Host for Guest {
    async fn read(&mut self, first: u64, limit: u32) -> Answer<Vec<types::Entry>> {
        let access = self.access_granted("conversation", |grants| grants.conversation);
        let page = async { access?.history.page(first, limit as usize).await }.await;
        Ok(page.map(|entries| entries.into_iter().map(Into::into).collect()).map_err(Into::into))
    }
}

impl state::Host for Guest {
    async fn get(&mut self, lifetime: Lifetime, key: String) -> Answer<Option<Vec<u8>>> {
        let found = self.space(lifetime, &key);
        let get = async {
            let (store, space) = found?;
            store.get(&space, &key).await
        };
        Ok(get.await.map_err(Into::into))
    }

    async fn set(&mut self, lifetime: Lifetime, key: String, value: Option<Vec<u8>>) -> Answer<()> {
        let (found, limit) = (self.space(lifetime, &key), self.plugin.limits.plugin_state_mib);

        let set = async {
            let (store, space) = found?;

            match store.set(&space, &key, value, limit.bytes()).await? {
                true => Ok(()),
                false => {
                    Err(Error::limit(format!("its state would be over {limit}"), "pluginStateMib"))
                }
            }
        };
        Ok(set.await.map_err(Into::into))
    }

    async fn keys(&mut self, lifetime: Lifetime, prefix: String) -> Answer<Vec<String>> {
        let found = self.space(lifetime, &prefix);
        let keys = async {
            let (store, space) = found?;
            store.keys(&space, &prefix).await
        };
        Ok(keys.await.map_err(Into::into))
    }
}

//! Gives plugins their view of a session.

use std::sync::Arc;

use headstall_sandbox::SessionAccess;
use headstall_sandbox::contract::imports::types::Scope;
use headstall_types::Origin;
use serde_json::json;

use super::history::History;
use crate::services::Services;

/// Only a turn has an `origin`.
pub fn plugin_access(
    services: &Services,
    history: Arc<History>,
    agent: &str,
    runtime: &str,
    origin: Option<&Origin>,
) -> Arc<SessionAccess> {
    let key = history.key().clone();
    let scope = Scope {
        agent: agent.into(),
        session: key.session.to_string(),
        runtime: runtime.into(),
        extra: origin.map(|origin| json!({ "origin": origin }).to_string()),
    };
    let (store, account) = (services.storage.for_plugins(), services.account(&key.tenant));
    Arc::new(SessionAccess { key, scope, history, store, account, denials: 0.into() })
}

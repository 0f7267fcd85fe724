//! Gives plugins their view of a session.

use std::sync::Arc;

use headstall_sandbox::SessionAccess;
use headstall_sandbox::contract::imports::types::Scope;
use headstall_types::Origin;
use serde_json::json;

use super::history::History;
use crate::services::Services;

/// `turn` is the id and the origin of the turn, if there is one.
pub fn plugin_access(
    services: &Services,
    history: Arc<History>,
    agent: &str,
    runtime: &str,
    turn: Option<(&str, &Origin)>,
) -> Arc<SessionAccess> {
    let key = history.key().clone();
    let mut extra = json!({ "tenant": key.tenant });
    if let Some(user) = &key.user {
        extra["user"] = user.as_str().into();
    }
    if let Some((id, origin)) = turn {
        (extra["turn"], extra["origin"]) = (id.into(), json!(origin));
    }
    let scope = Scope {
        agent: agent.into(),
        session: key.session.to_string(),
        runtime: runtime.into(),
        extra: Some(extra.to_string()),
    };
    let (store, account) = (services.storage.for_plugins(), services.account(&key.tenant));
    Arc::new(SessionAccess { key, scope, history, store, account, denials: 0.into() })
}

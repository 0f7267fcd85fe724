//! The tools with which an agent starts, follows and reads other sessions.

mod children;
mod read;
mod send;
mod spawn;

use headstall_config::Visibility;
use headstall_store::SessionSummary;
use headstall_types::{Content, SessionId, text};
use serde::Serialize;

pub use self::spawn::Spawn;
use super::{Registered, Tool, ToolContext, ToolError};
use crate::delegation::Caller;

/// These are of no use until there is a child, so a model is not shown them before.
pub const FOLLOW_UP_TOOLS: [&str; 7] = [
    children::Subagents::NAME,
    children::Yield::NAME,
    read::Agents::NAME,
    read::History::NAME,
    read::List::NAME,
    read::SessionStatus::NAME,
    send::SendToSession::NAME,
];

/// A child talks to nobody but its parent, so no ring of agents can form.
pub const NOT_FOR_A_CHILD: [&str; 6] = [
    "ask_user",
    "cron",
    "message",
    read::Agents::NAME,
    read::SessionStatus::NAME,
    send::SendToSession::NAME,
];

pub fn all() -> [Registered; 8] {
    [
        Registered::new(Spawn),
        Registered::new(children::Yield),
        Registered::new(children::Subagents),
        Registered::new(send::SendToSession),
        Registered::new(read::List),
        Registered::new(read::History),
        Registered::new(read::SessionStatus),
        Registered::new(read::Agents),
    ]
}

/// The sessions that a turn may read and write to. They are always of its own tenant and user.
struct Reach<'a> {
    caller: &'a Caller,
    own: &'a SessionId,
    visibility: Visibility,
    spawned: Vec<SessionId>,
}

impl<'a> Reach<'a> {
    async fn of(context: &'a ToolContext) -> Result<Self, ToolError> {
        let (caller, origin) = (context.caller()?, &context.origin);
        let widest = if origin.may_see_the_set_up() && !origin.is_agent() {
            Visibility::All
        } else {
            Visibility::Tree
        };
        let visibility = caller.services.config.session_visibility(&caller.agent).min(widest);
        let tree = context.told(caller.services.storage.descendants(&context.access.key).await)?;
        let spawned = tree
            .into_iter()
            .filter(|child| child.has_own_session() && visibility != Visibility::Own);
        Ok(Self {
            caller,
            own: context.session(),
            visibility,
            spawned: spawned.map(|child| child.session).collect(),
        })
    }

    fn has(&self, session: &SessionSummary) -> bool {
        let Caller { agent, services, .. } = self.caller;
        [self.own].into_iter().chain(&self.spawned).any(|id| id.as_str() == session.id)
            || self.visibility >= Visibility::Agent && session.agent == agent.id
            || self.visibility == Visibility::All
                && services.config.allows_agent_to_agent(&agent.id, &session.agent)
    }

    /// The error is the same whether or not there is such a session.
    async fn find(&self, id: &str) -> Result<(SessionId, SessionSummary), ToolError> {
        let id: SessionId = if id.trim() == "current" { self.own.clone() } else { id.parse()? };
        match self.caller.family.tenant.sessions().summary(&id).await {
            Ok(session) if self.has(&session) => Ok((id, session)),
            _ => Err(ToolError::new(format!(
                "You can see no session `{}`. `sessions_list` shows those that you can.",
                text::clip(id.as_str(), 100)
            ))),
        }
    }
}

pub fn json_result(value: impl Serialize) -> Result<Vec<Content>, ToolError> {
    Ok(vec![serde_json::to_string(&value)?.into()])
}

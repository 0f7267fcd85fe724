//! Who started a turn.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::SessionId;

/// Who started a turn. The host sets it, so no model or plugin can forge it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schemars(rename = "TurnOrigin")]
#[non_exhaustive]
pub enum Origin {
    /// The session's user, who gets the answer.
    #[default]
    User,
    /// A heartbeat. Only its notification reaches the user, through the outbox.
    Heartbeat,
    /// Someone in a chat app. The answer goes to that chat, through the outbox.
    #[non_exhaustive]
    Chat {
        /// Where they wrote.
        chat: Box<Chat>,
        /// Their id on that platform.
        sender: String,
        /// Whether they may approve calls, and use every command.
        is_owner: bool,
    },
    /// A run of a scheduled job.
    #[non_exhaustive]
    Job {
        /// The job's id.
        id: String,
        /// Those of whoever made the job.
        rights: Box<Rights>,
    },
    /// The agent of another session, which gets the answer.
    #[non_exhaustive]
    Agent {
        /// That session.
        session: SessionId,
        /// Those of that agent's turn.
        rights: Box<Rights>,
    },
    /// An agent that this session has given a task, and that says how it went.
    #[non_exhaustive]
    Report {
        /// The session in which it has worked.
        session: SessionId,
        /// How many messages between agents have led to this one.
        hops: u32,
        /// The origin of the turn that gave the task. This turn goes on for it.
        #[schemars(with = "Value")]
        to: Box<Origin>,
    },
}

/// What a job or another agent inherits from the turn that starts it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "InheritedRights")]
#[non_exhaustive]
pub struct Rights {
    /// The origin at the start of the chain: the user, or someone in a chat.
    #[schemars(with = "Map<String, Value>")]
    pub by: Origin,
    /// The session in which that person talks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<SessionId>,
    /// If present, no other tool may be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// Each command needs approval.
    pub asks_before_commands: bool,
    /// How many agents stand between the person and this one.
    pub depth: u32,
    /// How many messages between agents have led here.
    pub hops: u32,
}

/// A conversation in a chat app, as one bot has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ChatAddress")]
#[non_exhaustive]
pub struct Chat {
    /// The platform, such as `telegram`.
    pub channel: String,
    /// Which of the channel's bots it is.
    pub account: String,
    /// The chat's id on that platform.
    pub id: String,
    /// A thread or a topic of that chat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// Whether only one person and the bot are in it.
    pub is_direct: bool,
}

#[doc(hidden)]
impl Chat {
    pub fn new(channel: &str, account: &str, id: String, is_direct: bool) -> Self {
        Self { channel: channel.into(), account: account.into(), id, thread: None, is_direct }
    }
}

#[doc(hidden)]
impl Origin {
    /// In a chat, only an owner in private may.
    pub fn may_see_the_set_up(&self) -> bool {
        match self.person() {
            Self::Chat { chat, is_owner, .. } => *is_owner && chat.is_direct,
            _ => true,
        }
    }

    pub fn of_chat(chat: Chat, sender: String, is_owner: bool) -> Self {
        Self::Chat { chat: chat.into(), sender, is_owner }
    }

    pub fn of_job(id: String, rights: Rights) -> Self {
        Self::Job { id, rights: rights.into() }
    }

    pub fn of_agent(session: SessionId, rights: Rights) -> Self {
        Self::Agent { session, rights: rights.into() }
    }

    /// The origin of the report on a task that a turn of this origin gives to `session`.
    pub fn of_report_from(&self, session: SessionId) -> Self {
        Self::Report { session, hops: self.hops() + 2, to: self.acting().clone().into() }
    }

    /// Whose rights the turn has, and who gets its answer.
    pub fn acting(&self) -> &Self {
        if let Self::Report { to, .. } = self { to } else { self }
    }

    /// The chat that gets the turn's answer.
    pub fn chat(&self) -> Option<&Chat> {
        if let Self::Chat { chat, .. } = self.acting() { Some(chat) } else { None }
    }

    /// Present if the turn works for a job or for another agent.
    pub fn rights(&self) -> Option<&Rights> {
        match self.acting() {
            Self::Job { rights, .. } | Self::Agent { rights, .. } => Some(rights),
            _ => None,
        }
    }

    pub fn job(&self) -> Option<&str> {
        if let Self::Job { id, .. } = self.acting() { Some(id) } else { None }
    }

    pub fn is_agent(&self) -> bool {
        matches!(self.acting(), Self::Agent { .. })
    }

    pub fn hops(&self) -> u32 {
        match self {
            Self::Report { hops, .. } => *hops,
            _ => self.rights().map_or(0, |rights| rights.hops),
        }
    }
}

impl Origin {
    /// Whether the session's user sent the message, and waits for the answer.
    pub fn is_user(&self) -> bool {
        *self == Self::User
    }

    /// The origin at the start of the chain, if jobs or agents have led to this turn.
    pub fn person(&self) -> &Self {
        self.rights().map_or(self.acting(), |rights| &rights.by)
    }
}

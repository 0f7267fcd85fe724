//! Who started a turn.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
        match self {
            Self::Chat { chat, is_owner, .. } => *is_owner && chat.is_direct,
            _ => true,
        }
    }

    pub fn of_chat(chat: Chat, sender: String, is_owner: bool) -> Self {
        Self::Chat { chat: chat.into(), sender, is_owner }
    }

    pub fn chat(&self) -> Option<&Chat> {
        if let Self::Chat { chat, .. } = self { Some(chat) } else { None }
    }
}

impl Origin {
    /// Whether the session's user sent the message, and waits for the answer.
    pub fn is_user(&self) -> bool {
        *self == Self::User
    }
}

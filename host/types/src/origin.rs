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
}

impl Origin {
    /// Whether a person sent the message.
    pub fn is_user(&self) -> bool {
        *self == Self::User
    }
}

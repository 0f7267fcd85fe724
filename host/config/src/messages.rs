//! The `messages` section.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use headstall_types::Origin;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct MessagesSection {
    pub queue: QueueSection,
    pub visible_replies: VisibleReplies,
    pub group_chat: GroupChatSection,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct GroupChatSection {
    /// In place of `messages.visibleReplies`, in a chat app's groups.
    pub visible_replies: Option<VisibleReplies>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct QueueSection {
    pub mode: QueueMode,
    /// In place of `mode`, by the channel's name.
    pub by_channel: BTreeMap<String, QueueMode>,
    /// How long messages must have been quiet before they are taken together.
    pub debounce_ms: u32,
    /// How many messages may wait for one session.
    pub cap: NonZeroU32,
}

/// What becomes of a message for a session that is in a turn.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum QueueMode {
    /// It joins the running turn.
    Steer,
    /// It gets a turn of its own.
    Followup,
    /// It shares the next turn with the others that wait.
    Collect,
    /// It stops the running turn, and starts the next.
    Interrupt,
}

/// What a user gets to see of a turn.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VisibleReplies {
    /// Its answer, and what the `message` tool sends.
    #[default]
    Automatic,
    /// Only what the `message` tool sends.
    MessageTool,
}

impl MessagesSection {
    pub fn visible_to(&self, origin: &Origin) -> VisibleReplies {
        // The answer of a job or of a child is all that it delivers.
        if origin.rights().is_some() {
            return VisibleReplies::Automatic;
        }
        let is_group = origin.chat().is_some_and(|chat| !chat.is_direct);
        self.group_chat.visible_replies.filter(|_| is_group).unwrap_or(self.visible_replies)
    }
}

impl Default for QueueSection {
    fn default() -> Self {
        let cap = const { NonZeroU32::new(100).unwrap() };
        Self { mode: QueueMode::Steer, by_channel: BTreeMap::new(), debounce_ms: 500, cap }
    }
}

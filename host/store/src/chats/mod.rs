//! What is kept for the bots in chat apps.

mod bots;
mod peers;
mod replies;
mod updates;

use headstall_types::{Chat, Error, Result};
use serde_json::json;

pub use self::bots::BotRow;
pub use self::peers::{Peer, Standing};
pub use self::replies::{ChatItem, PendingItem};
pub(crate) use self::updates::finish as finish_update;
pub use self::updates::{NewUpdate, Stage, StoredUpdate};

/// No session's id starts with this, so a chat's rows of the outbox are never taken for a session's.
const MARK: char = '\x1e';

/// The name of a chat's rows, and of its jobs.
pub fn conversation_of(chat: &Chat) -> String {
    format!("{MARK}{}", json!(chat))
}

pub fn chat_of(conversation: &str) -> Result<Chat> {
    serde_json::from_str(conversation.trim_start_matches(MARK)).map_err(Error::internal)
}

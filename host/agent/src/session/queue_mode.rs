//! What becomes of a message that arrives during a turn.

use std::sync::Arc;

use headstall_config::{Config, QueueMode};
use headstall_store::Storage;
use headstall_types::Result;
use headstall_types::ids::SessionKey;

const NOTE: &str = "queue-mode";

#[derive(Clone)]
pub struct QueueModes {
    config: Arc<Config>,
    storage: Storage,
}

impl QueueModes {
    pub fn new(config: Arc<Config>, storage: Storage) -> Self {
        Self { config, storage }
    }

    /// The session's own mode, else the channel's, else the config's.
    pub async fn effective(&self, key: &SessionKey, channel: &str) -> Result<QueueMode> {
        let queue = &self.config.sections.messages.queue;
        let chosen = self.chosen(key).await?;
        Ok(chosen.or(queue.by_channel.get(channel).copied()).unwrap_or(queue.mode))
    }

    pub async fn chosen(&self, key: &SessionKey) -> Result<Option<QueueMode>> {
        self.storage.get_note(key, NOTE).await
    }

    pub async fn choose(&self, key: &SessionKey, mode: Option<QueueMode>) -> Result<()> {
        self.storage.set_note(key, NOTE, &mode).await
    }
}

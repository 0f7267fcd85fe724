//! Bots in chat apps. A connector plugin translates a platform's protocol, and all else is here.
//!
//! `connection` or `webhook` gets an update from the connector, and `intake` stores it. `inbound`
//! then admits it, and makes it an answer, a command or a message for a session. The turn puts what
//! it has to say in the outbox through `turn`, and `outbound` sends that.

mod answers;
mod bot;
mod connection;
mod help;
mod inbound;
mod intake;
mod items;
mod manage;
mod outbound;
mod pairing;
mod prompt;
pub mod split;
mod status;
mod targets;
mod turn;
mod webhook;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use headstall_config::BotId;
use headstall_net::Refusals;
use headstall_types::TenantId;
use headstall_types::pool::Pool;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use self::bot::Bot;
pub use self::items::{reply_to, say, say_with_files, tell_of_restart};
pub use self::manage::{Channels, ConnectorInfo};
pub use self::pairing::Person;
pub use self::status::{BotState, BotStatus};
pub use self::turn::ChatTurn;
pub use self::webhook::Webhook as BotWebhook;

/// A bot's connection keeps it loaded for longer than this.
const KEPT_FOR: Duration = Duration::from_secs(60);
/// Each holds an instance while it waits for the platform.
const CALLS_AT_ONCE: usize = 8;

/// What all of a host's bots share.
pub struct Connectors {
    loaded: Pool<(TenantId, BotId), bot::Loaded>,
    allowances: Mutex<HashMap<(TenantId, String), Arc<Allowance>>>,
}

/// What one tenant's bots on one platform share.
struct Allowance {
    refusals: Arc<Refusals>,
    /// For all but their connections.
    calls: Semaphore,
}

impl Connectors {
    pub fn new() -> Self {
        Self { loaded: Pool::new(KEPT_FOR), allowances: Mutex::default() }
    }

    fn allowance(&self, tenant: &TenantId, channel: &str) -> Arc<Allowance> {
        let new =
            || Allowance { refusals: Arc::default(), calls: Semaphore::new(CALLS_AT_ONCE) }.into();
        self.allowances.lock().entry((tenant.clone(), channel.into())).or_insert_with(new).clone()
    }
}

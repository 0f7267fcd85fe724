//! Says how each bot is doing, and why one is silent.

use headstall_config::BotId;
use headstall_types::{ErrorCode, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Bot, Channels};
use crate::services::Setup;
use crate::{Area, Finding, Severity};

/// How one bot is doing.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BotStatus {
    /// Its platform, such as `telegram`.
    pub channel: String,
    /// Its name among that channel's bots.
    pub account: String,
    /// Whether it is connected.
    pub state: BotState,
    /// Why it is not, and what to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The gateway's path for the platform's requests, if the bot has the secret for those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_path: Option<String>,
    /// How many people wait to be paired.
    pub pairing_requests: usize,
    /// From whom it last ignored a message that was meant for it, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_ignored: Option<String>,
    /// How many of its messages have not arrived, or may not have. The audit log has each.
    pub undelivered: u64,
    /// The last of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_undelivered: Option<String>,
    /// Its keys in the config that have no effect.
    pub ignored_keys: Vec<String>,
}

/// Whether a bot is connected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum BotState {
    /// It is starting.
    Connecting,
    /// It hears what is said.
    Connected,
    /// It has lost its connection, and will try again.
    Retrying,
    /// It waits for its settings to be mended.
    Stopped,
    /// The config has switched it off.
    Disabled,
    /// No gateway is running.
    NotRunning,
}

/// What the process that holds a bot stores about it.
#[derive(Serialize, Deserialize)]
pub struct Health {
    pub state: BotState,
    pub reason: Option<String>,
}

impl Channels<'_> {
    /// Each bot in the config.
    pub async fn status(&self) -> Result<Vec<BotStatus>> {
        let (setup, mut all) = (self.0.setup_for_bots().await?, Vec::new());
        for id in setup.config.bots() {
            all.push(self.status_of(&setup, id).await?);
        }
        Ok(all)
    }

    pub(super) async fn status_of(&self, setup: &Setup, id: BotId) -> Result<BotStatus> {
        let (storage, tenant, name) = (self.0.host.storage(), &self.0.id, id.to_string());
        let (row, found) =
            (storage.bot(tenant, &name).await?.unwrap_or_default(), Bot::find(self.0, setup, &id));
        let stored = row.health.and_then(|json| serde_json::from_str(&json).ok());
        let Health { state, reason } =
            match (&found, storage.is_bot_held(tenant, &name).await?, stored) {
                (Some(Err(off)), ..) if *off.code() == ErrorCode::Cancelled => {
                    Health { state: BotState::Disabled, reason: None }
                }
                // The gateway may have a variable that this process lacks.
                (_, true, Some(health)) => health,
                (Some(Err(fault)), ..) => {
                    Health { state: BotState::Stopped, reason: Some(fault.to_string()) }
                }
                (_, false, _) if tenant.is_local() => Health {
                    state: BotState::NotRunning,
                    reason: Some("run `headstall serve`".into()),
                },
                _ => Health { state: BotState::Connecting, reason: None },
            };
        let bot = found.and_then(Result::ok);
        let has_secret = |bot: &&std::sync::Arc<Bot>| {
            bot.connector()
                .webhook
                .as_ref()
                .is_some_and(|own| bot.secrets.contains_key(&own.secret))
        };
        let in_path = utf8_percent_encode(
            tenant.as_str(),
            &const { NON_ALPHANUMERIC.remove(b'-').remove(b'_') },
        )
        .to_string();
        Ok(BotStatus {
            webhook_path: bot
                .as_ref()
                .filter(has_secret)
                .map(|_| format!("/hooks/{in_path}/{name}")),
            pairing_requests: storage
                .peers(tenant, &name)
                .await?
                .iter()
                .filter(|one| !one.code.is_empty())
                .count(),
            last_ignored: row.ignored,
            undelivered: row.undelivered,
            last_undelivered: row.failure,
            ignored_keys: bot.map(|bot| bot.ignored.clone()).unwrap_or_default(),
            channel: id.channel,
            account: id.account,
            state,
            reason,
        })
    }

    pub(crate) async fn findings(&self) -> Vec<Finding> {
        let finding = |(severity, message)| Finding { severity, area: Area::Channels, message };
        let all = self.status().await.unwrap_or_default();
        all.iter().flat_map(BotStatus::remarks).map(finding).collect()
    }
}

#[doc(hidden)]
impl BotStatus {
    /// Its state first, and then whatever else could be why it is silent.
    pub fn remarks(&self) -> Vec<(Severity, String)> {
        let Self { channel, account, state, pairing_requests: waiting, undelivered, .. } = self;
        let severity = match state {
            BotState::Connected | BotState::Disabled => Severity::Ok,
            _ => Severity::Warning,
        };
        let reason = String::from_iter(self.reason.iter().map(|reason| format!(": {reason}")));
        let notes = [
            Some((severity, format!("is {}{reason}", state.to_string().replace('_', " ")))),
            self.webhook_path
                .as_ref()
                .map(|path| (Severity::Ok, format!("takes webhooks at {path}"))),
            (*waiting > 0).then(|| {
                (
                    Severity::Warning,
                    format!(
                        "has {waiting} waiting to be paired; see `headstall pairing list {channel}`"
                    ),
                )
            }),
            self.last_ignored
                .as_ref()
                .map(|why| (Severity::Ok, format!("last ignored a message {why}"))),
            self.last_undelivered.as_ref().map(|why| {
                (Severity::Warning, format!("has {undelivered} undelivered, the last {why}"))
            }),
            (!self.ignored_keys.is_empty())
                .then(|| (Severity::Warning, format!("ignores {}", self.ignored_keys.join(", ")))),
        ];
        notes
            .into_iter()
            .flatten()
            .map(|(severity, note)| (severity, format!("{channel}/{account} {note}")))
            .collect()
    }
}

//! The `channels` section: which bots there are, and their settings.
//!
//! A bot's settings are checked only when it is needed. So a wrong one, or one of a platform that has
//! no connector, stops that bot and nothing else.

mod policy;
mod routing;

use std::fmt;

use headstall_types::{Error, Result, text};
use serde_json::{Map, Value};

pub use self::policy::{Admission, ChatPolicy, Speaker};
pub use self::routing::{CommandsSection, Route, Routing, SessionSection};
use crate::{Config, File, KeyPath, Secret, Source};

pub const DEFAULT_ACCOUNT: &str = "default";
/// Each holds a connection.
const MAX_TENANTS_BOTS: usize = 20;
/// OpenClaw's keys under `channels` that name no platform.
const NOT_CHANNELS: [&str; 2] = ["defaults", "modelByChannel"];
const MAX_NAME_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BotId {
    pub channel: String,
    pub account: String,
}

/// One account's settings, with those that it inherits from its channel.
pub struct BotConfig {
    pub policy: ChatPolicy,
    /// Where its own keys go.
    pub path: KeyPath,
    /// The keys that the host does not know.
    pub others: Map<String, Value>,
}

impl BotId {
    pub fn new(channel: &str, account: &str) -> Self {
        Self { channel: channel.into(), account: account.into() }
    }

    /// The reverse of `to_string`.
    pub fn parse(text: &str) -> Self {
        let (channel, account) = text.split_once('/').unwrap_or((text, DEFAULT_ACCOUNT));
        Self::new(channel, account)
    }

    /// Both names go in URLs, and in the ids of sessions.
    pub fn check(&self) -> Result<()> {
        match [&self.channel, &self.account]
            .iter()
            .all(|one| text::is_plain_name(one, MAX_NAME_BYTES))
        {
            true => Ok(()),
            false => Err(Error::invalid_input(
                "the name of a channel or an account may hold letters, digits, `_` and `-`",
            )),
        }
    }
}

impl fmt::Display for BotId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.channel, self.account)
    }
}

/// A gateway's tenant has only the bots of its own config.
#[doc(hidden)]
impl Config {
    pub fn bots(&self) -> Vec<BotId> {
        let channels = self.own().sections.channels.iter();
        let channels =
            channels.filter(|(name, one)| one.is_object() && !NOT_CHANNELS.contains(&&***name));
        let bots = channels.flat_map(|(name, one)| accounts_of(one).map(|id| BotId::new(name, id)));
        bots.collect()
    }

    /// `None` if there is no such bot.
    pub fn bot(&self, id: &BotId) -> Option<Result<BotConfig>> {
        let (own, path) = (self.own(), self.bots().contains(id).then(|| self.path_of(id))?);
        let channel = &own.sections.channels[&id.channel];
        let scopes = [
            own.sections.channels.get("defaults"),
            Some(channel),
            channel["accounts"].get(&id.account),
        ];
        let mut all = Map::from_iter(
            scopes
                .into_iter()
                .flatten()
                .flat_map(Value::as_object)
                .flatten()
                .map(|(key, value)| (key.clone(), value.clone())),
        );
        all.retain(|key, _| key != "accounts" && key != "defaultAccount");
        if channel["enabled"] == false {
            all.insert("enabled".into(), false.into());
        }
        let read = id.check().map_err(|why| own.error_at(&path, why)).and_then(|()| {
            ChatPolicy::read(all)
                .map_err(|(steps, why)| own.error_at(&[&path[..], &steps].concat(), why))
        });
        Some(read.map(|(policy, others)| BotConfig { policy, path, others }))
    }

    /// Where a bot's own keys are, or would go.
    pub fn path_of(&self, id: &BotId) -> KeyPath {
        let (path, channel) = (
            KeyPath::from(["channels", &id.channel]),
            self.own().sections.channels.get(&id.channel),
        );
        let is_on_top = channel.is_none_or(|one| {
            one["accounts"].get(DEFAULT_ACCOUNT).is_none()
                && accounts_of(one).any(|id| id == DEFAULT_ACCOUNT)
        });
        if is_on_top && id.account == DEFAULT_ACCOUNT {
            path
        } else {
            path.join(["accounts", &id.account])
        }
    }

    /// The bot of this channel that is meant where no account is named.
    pub fn default_bot(&self, channel: &str) -> Option<BotId> {
        let named = self.own().sections.channels.get(channel)?["defaultAccount"].as_str();
        let bots = self.bots().into_iter().filter(|bot| bot.channel == channel);
        bots.min_by_key(|bot| bot.account != named.unwrap_or(DEFAULT_ACCOUNT))
    }

    /// A tenant's config `text` with these keys under `path` set, or removed where they are null.
    pub fn edited(text: &str, path: &[String], keys: &Map<String, Value>) -> Result<String> {
        keys.iter().try_fold(text.to_owned(), |text, (key, value)| {
            let source = Source::load(File::unsaved("your config", &text))?;
            let path = [path, std::slice::from_ref(key)].concat();
            let edit = if value.is_null() {
                source.remove(&path)
            } else {
                Some(source.set(&path, value.clone()))
            };
            Ok(source.files[0].with(&edit))
        })
    }

    pub(super) fn check_tenants_bots(&self) -> Result<()> {
        match self.bots().len() <= MAX_TENANTS_BOTS {
            true => Ok(()),
            false => {
                Err(self
                    .error_at(&["channels"], format!("a tenant may have {MAX_TENANTS_BOTS} bots")))
            }
        }
    }

    /// Each bot's settings as secrets, with their keys.
    pub(super) fn settings_of_bots(&self) -> Vec<(&String, Secret)> {
        let channels = self.sections.channels.values();
        let accounts =
            channels.clone().flat_map(|one| one["accounts"].as_object()).flat_map(Map::values);
        let settings = channels.chain(accounts).flat_map(Value::as_object).flatten();
        settings
            .filter_map(|(key, value)| Some((key, serde_json::from_value(value.clone()).ok()?)))
            .collect()
    }
}

fn accounts_of(channel: &Value) -> impl Iterator<Item = &str> {
    let listed = Vec::from_iter(channel["accounts"].as_object().into_iter().flatten());
    // A token beside the accounts is a bot of its own, unless one of them inherits it.
    let mut tokens = channel.as_object().into_iter().flat_map(Map::keys);
    let has_own = tokens.any(|key| {
        key.to_lowercase().ends_with("token")
            && listed.iter().all(|(_, one)| one.get(key).is_some())
    });
    let is_listed = listed.iter().any(|(name, _)| *name == DEFAULT_ACCOUNT);
    let default = (listed.is_empty() || has_own && !is_listed).then_some(DEFAULT_ACCOUNT);
    default.into_iter().chain(listed.into_iter().map(|(name, _)| &**name))
}

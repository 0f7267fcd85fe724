//! A manifest's `[connector]`, and the instance of such a plugin that serves one bot.

use std::collections::BTreeMap;
use std::sync::Arc;

use headstall_config::Config;
use headstall_net::{Clients, Refusals};
use headstall_types::limits::Millis;
use headstall_types::{Result, text};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::identity::identity;
use super::{Manifest, Offer, Plugin};
use crate::Sandbox;

/// Splitting needs room for a fence of code around some text.
pub const LEAST_TEXT_LIMIT: usize = 200;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConnectorSettings {
    /// The most Markdown in one message, in UTF-16 units.
    pub text_limit: usize,
    /// The most buttons on one message.
    #[serde(default)]
    pub buttons: usize,
    /// How often "typing" must be sent again. Absent if the platform has none.
    pub typing_ms: Option<Millis>,
    /// How often a message may be replaced. Absent if it cannot be.
    pub preview_ms: Option<Millis>,
    /// For how long the platform drops a second message with the same key.
    pub repeatable_ms: Option<Millis>,
    /// What may start a command in place of a slash.
    pub command_prefix: Option<char>,
    /// Its keys under `channels.ID`, each with a line of help.
    #[serde(default)]
    pub settings: IndexMap<String, String>,
    #[serde(default)]
    pub required: Vec<String>,
    /// By host, the setting that may name another address for it.
    #[serde(default)]
    pub origins: BTreeMap<String, String>,
    pub webhook: Option<WebhookRecipe>,
}

/// How the host tells that a webhook is the platform's.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookRecipe {
    /// The setting that holds the secret.
    pub secret: String,
    pub header: String,
    /// What the header has the HMAC-SHA256 of, in hex, with `{body}` and perhaps `{timestamp}`.
    /// If this is absent, the header has the secret itself.
    pub signs: Option<String>,
    /// What the header starts with.
    #[serde(default)]
    pub prefix: String,
    /// It has the seconds since 1970.
    pub timestamp_header: Option<String>,
    pub handshake: Option<Handshake>,
}

/// A GET whose query has the secret as `parameter` is answered with its parameter `echo`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handshake {
    pub secret: String,
    pub parameter: String,
    pub echo: String,
}

/// What one bot gives its connector.
#[derive(Default)]
pub struct BotSetup {
    pub settings: Map<String, Value>,
    pub secrets: BTreeMap<String, String>,
    pub origins: BTreeMap<String, Url>,
    pub refusals: Arc<Refusals>,
}

impl ConnectorSettings {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.text_limit < LEAST_TEXT_LIMIT {
            return Err(format!("`text_limit` must be {LEAST_TEXT_LIMIT} at least"));
        }
        let mut named =
            self.required.iter().chain(self.origins.values()).chain(self.webhook_secrets());
        if let Some(name) = named.find(|name| !self.settings.contains_key(*name)) {
            return Err(format!("add `{}` to [connector.settings]", text::clip(name, 100)));
        }
        let signed = self.webhook.as_ref().and_then(|recipe| recipe.signs.as_ref());
        match signed.is_none_or(|template| template.matches("{body}").count() == 1) {
            true => Ok(()),
            false => Err("`signs` must have `{body}` once".into()),
        }
    }

    pub(super) fn permissions(&self) -> Vec<String> {
        let reads = "chats: reads and writes its bots' chats, and says who has sent each message";
        let moved = self.origins.values().map(|key| format!("hosts: can reach a bot's `{key}`"));
        [reads.into()].into_iter().chain(moved).collect()
    }

    fn webhook_secrets(&self) -> impl Iterator<Item = &String> {
        self.webhook.iter().flat_map(|recipe| {
            [&recipe.secret].into_iter().chain(recipe.handshake.as_ref().map(|own| &own.secret))
        })
    }
}

impl Manifest {
    /// Whether a connector's setting is kept from it.
    pub fn is_secret_setting(&self, name: &str) -> bool {
        let mut others = self.connector.iter().flat_map(ConnectorSettings::webhook_secrets);
        self.secrets.contains_key(name) || others.any(|other| other == name)
    }
}

impl Plugin {
    pub fn for_bot(
        offer: &Offer,
        config: &Config,
        setup: BotSetup,
        sandbox: &Arc<Sandbox>,
        clients: &Arc<Clients>,
    ) -> Result<Self> {
        let governing = offer.governed_by(config);
        let entry = governing.sections.plugins.entries.get(offer.id()).cloned().unwrap_or_default();
        let mut identity = identity(offer, &entry, governing, clients)?;
        let (bindings, web) = (offer.package.manifest.secrets.iter(), &mut identity.web);
        let secret = |name| setup.secrets.get(name).cloned().map(Ok);
        web.secrets =
            bindings.filter_map(|(name, one)| Some((one.clone(), secret(name)?))).collect();
        web.refusals = Some(setup.refusals);
        if config.is_confined() { &mut web.public_origins } else { &mut web.origins }
            .extend(setup.origins);
        identity.config = Value::Object(setup.settings).to_string();
        Ok(Self { identity: identity.into(), ..Self::alone(offer, config, sandbox, clients)? })
    }
}

//! A tenant's bots: adding, changing and removing them.

use headstall_config::{BotId, Config};
use headstall_sandbox::plugins::Offer;
use headstall_types::{Error, ErrorCode, Result, text};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Bot, BotStatus};
use crate::Tenant;

/// One tenant's bots in chat apps. They run while a gateway does.
pub struct Channels<'a>(pub(super) &'a Tenant);

/// A platform that a bot can be on.
#[derive(Serialize, JsonSchema)]
#[doc(hidden)]
pub struct ConnectorInfo {
    channel: String,
    settings: Vec<SettingInfo>,
}

#[derive(Serialize, JsonSchema)]
struct SettingInfo {
    name: String,
    help: String,
    is_secret: bool,
    is_required: bool,
}

impl Tenant {
    /// This tenant's bots in chat apps.
    pub fn channels(&self) -> Channels<'_> {
        Channels(self)
    }
}

#[doc(hidden)]
impl Channels<'_> {
    pub async fn connectors(&self) -> Result<Vec<ConnectorInfo>> {
        let setup = self.0.setup_for_bots().await?;
        let mut offers =
            Vec::from_iter(self.0.host.resources.on_demand.connectors_after(&setup.offers)?);
        offers.sort_by_key(|offer| offer.id());
        offers.dedup_by_key(|offer| offer.id());
        offers.retain(|offer| offer.switched_off(&setup.config).is_none());
        Ok(offers.into_iter().map(ConnectorInfo::of).collect())
    }

    /// Merges `keys` into a bot's settings in the tenant's config, where null removes one. Its tokens
    /// become secrets of the tenant's. Fails if the bot could not run so.
    pub async fn change(
        &self,
        channel: &str,
        account: &str,
        mut keys: Map<String, Value>,
    ) -> Result<BotStatus> {
        let (id, settings) = (BotId::new(channel, account), self.0.settings());
        id.check()?;
        let (old, path) =
            (settings.config().await?, self.0.setup_for_bots().await?.config.path_of(&id));
        let trial = self
            .0
            .host
            .loader
            .setup(&self.0.id, Some(&Config::edited(&old, &path, &keys)?))
            .await?;
        match Bot::find(self.0, &trial, &id) {
            None => return Err(Error::invalid_input("give the bot's settings, such as its token")),
            Some(Err(fault)) if *fault.code() != ErrorCode::Cancelled => return Err(fault),
            Some(_) => {}
        }
        let connector = self
            .0
            .host
            .resources
            .on_demand
            .connectors_after(&trial.offers)?
            .find(|one| one.id() == channel);
        let is_secret =
            |key: &str| connector.is_some_and(|one| one.package.manifest.is_secret_setting(key));
        for (key, value) in keys.iter_mut().filter(|(key, _)| is_secret(key)) {
            if let Some(secret) = value.as_str().filter(|text| !text.trim().starts_with("${")) {
                let name = secret_name(&id, key);
                settings.set_secret(&name, secret).await?;
                *value = format!("${{{name}}}").into();
            }
        }
        settings.set_config(&Config::edited(&old, &path, &keys)?).await?;
        self.status_of(&self.0.setup_for_bots().await?, id).await
    }

    /// Takes a bot out of the tenant's config, with the secrets that [`Self::change`] has made for it.
    pub async fn remove(&self, channel: &str, account: &str) -> Result<()> {
        let (id, settings, bots) =
            (BotId::new(channel, account), self.0.settings(), self.bots_of(channel).await?);
        if !bots.contains(&id) {
            return Err(Error::new(ErrorCode::NotFound, "that channel has no such account"));
        }
        let config = self.0.setup_for_bots().await?.config;
        let (path, written) = (config.path_of(&id), &config.own().sections.channels[channel]);
        let own = path.iter().skip(2).fold(written, |value, key| &value[key]);
        let own = Vec::from_iter(own.as_object().into_iter().flat_map(Map::keys).cloned());
        let (parent, keys) = match path.split_last() {
            _ if bots.len() == 1 => (&path[..1], vec![channel.into()]),
            Some((last, parent)) if path.len() > 2 => (parent, vec![last.clone()]),
            // The other accounts inherit the rest.
            _ => (
                &path[..],
                own.iter().filter(|key| key.to_lowercase().ends_with("token")).cloned().collect(),
            ),
        };
        let removals = keys.into_iter().map(|key| (key, Value::Null)).collect();
        let text = Config::edited(&settings.config().await?, parent, &removals)?;
        settings.set_config(&text).await?;
        for name in own.iter().map(|key| secret_name(&id, key)) {
            if config.own().has_secret(&name) && !text.contains(&name) {
                settings.remove_secret(&name).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn bots_of(&self, channel: &str) -> Result<Vec<BotId>> {
        let (mut bots, channel) = (self.0.setup_for_bots().await?.config.bots(), channel.trim());
        let known = text::list(std::collections::BTreeSet::from_iter(
            bots.iter().map(|bot| bot.channel.clone()),
        ));
        bots.retain(|bot| bot.channel.eq_ignore_ascii_case(channel));
        if bots.is_empty() {
            let others = if known.is_empty() { "none".into() } else { known };
            let why = format!(
                "the config has no channel `{}`; it has {others}",
                text::clip(channel, 100)
            );
            return Err(Error::new(ErrorCode::NotFound, why));
        }
        Ok(bots)
    }
}

impl ConnectorInfo {
    fn of(offer: &Offer) -> Self {
        let manifest = &offer.package.manifest;
        let settings = manifest.connector.iter().flat_map(|own| {
            own.settings.iter().map(|(name, help)| SettingInfo {
                name: name.clone(),
                help: help.clone(),
                is_secret: manifest.is_secret_setting(name),
                is_required: own.required.contains(name),
            })
        });
        Self { channel: offer.id().into(), settings: settings.collect() }
    }
}

fn secret_name(BotId { channel, account }: &BotId, key: &str) -> String {
    format!("{channel}_{account}_{key}")
}
